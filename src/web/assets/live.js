// @ts-check
// Keeps a page up to date. Everything works without it, by reloading.

/**
 * Repeats `step` while the page is visible. Failures are ignored, so polling survives a restart of the server.
 * @param {number} milliseconds
 * @param {() => Promise<void>} step
 * @returns {void}
 */
function every(milliseconds, step) {
  setTimeout(async () => {
    if (!document.hidden) await step().catch(() => {});
    every(milliseconds, step);
  }, milliseconds);
}

/**
 * @param {Element} part
 * @returns {boolean}
 */
function isInUse(part) {
  const selection = getSelection();
  return part.contains(document.activeElement) || (selection?.type === "Range" && selection.containsNode(part, true));
}

/**
 * @param {HTMLElement} log
 * @returns {Promise<void>}
 */
async function follow(log) {
  const reply = await fetch(log.dataset.follow ?? "");
  if (reply.status >= 500) return;
  if (reply.headers.get("furrow-run-status") !== log.dataset.status) return location.reload();
  const text = await reply.text();
  if (text === log.textContent) return;
  const wasAtEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 8;
  log.textContent = text;
  if (wasAtEnd) log.scrollTop = log.scrollHeight;
}

/** @returns {Promise<void>} */
async function refresh() {
  const reply = await fetch(location.href);
  if (reply.status === 401) return location.reload();
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const successor = fresh.getElementById(part.id);
    if (successor && !isInUse(part) && !successor.isEqualNode(part)) part.replaceWith(successor);
  }
}

const log = document.getElementById("log");
if (log?.dataset.follow) {
  log.scrollTop = log.scrollHeight;
  every(1000, () => follow(log));
}
if (document.querySelector("[data-live]")) every(5000, refresh);
