// @ts-check
// Keeps a page up to date, and says so when it cannot. Everything works without it, by reloading.

const PATIENCE_MS = 20000;
const banner = /** @type {HTMLElement} */ (document.getElementById("stale"));
let freshAt = new Date();

/**
 * Repeats `step` while the page is visible. It returns why the page was left as it was, if it was.
 * @param {number} milliseconds
 * @param {() => Promise<string | void>} step
 * @returns {void}
 */
function every(milliseconds, step) {
  setTimeout(async () => {
    if (!document.hidden) announce(await step().catch(() => "furrow cannot be reached. This page keeps trying."));
    every(milliseconds, step);
  }, milliseconds);
}

/**
 * @param {string | void} why
 * @returns {void}
 */
function announce(why) {
  if (!why) freshAt = new Date();
  const text = why ? `Not updated since ${freshAt.toLocaleTimeString()}: ${why}` : "";
  // A screen reader would say it again.
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidden = !why;
}

/**
 * An answer that refuses the page replaces it, since the session has ended or the thing has gone.
 * @param {string} url
 * @returns {Promise<Response>}
 */
async function get(url) {
  const reply = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
  // A proxy's own error page is no such answer.
  const isFurrows = reply.headers.has("content-security-policy");
  if (isFurrows && [401, 404].includes(reply.status)) location.reload();
  if (!isFurrows || reply.status >= 429) throw new Error(`status ${reply.status}`);
  return reply;
}

/**
 * @param {Element} part
 * @returns {boolean}
 */
function hasSelection(part) {
  const selection = getSelection();
  return selection?.type === "Range" && selection.containsNode(part, true);
}

/**
 * Puts the focus back on the same link, or else on the part, so that the keyboard keeps its place.
 * @param {Element} part
 * @param {HTMLElement} successor
 * @returns {void}
 */
function replace(part, successor) {
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  /** @type {(inside: Element) => HTMLElement[]} */
  const alike = (inside) =>
    [...inside.querySelectorAll(/** @type {"a"} */ (focused?.localName))].filter(
      (other) => other.getAttribute("href") === focused?.getAttribute("href"),
    );
  const position = focused ? alike(part).findIndex((other) => other === focused) : -1;
  const scrolled = [...part.querySelectorAll(".graph, .scrolls")].map((box) => box.scrollLeft);
  part.replaceWith(successor);
  successor.querySelectorAll(".graph, .scrolls").forEach((box, at) => (box.scrollLeft = scrolled[at] ?? 0));
  if (!focused) return;
  const heir = alike(successor)[position] ?? Object.assign(successor, { tabIndex: -1 });
  heir.focus({ preventScroll: true });
}

/**
 * @param {HTMLElement} log
 * @returns {Promise<string | void>}
 */
async function follow(log) {
  const reply = await get(log.dataset.follow ?? "");
  if (reply.headers.get("furrow-run-status") !== log.dataset.status) return location.reload();
  const text = await reply.text();
  if (text === log.textContent) return;
  if (hasSelection(log)) return "text is selected.";
  const wasAtEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 8;
  log.textContent = text;
  if (wasAtEnd) log.scrollTop = log.scrollHeight;
}

/** @returns {Promise<string | void>} */
async function refresh() {
  const fresh = new DOMParser().parseFromString(await (await get(location.href)).text(), "text/html");
  let why;
  for (const part of document.querySelectorAll("[data-live]")) {
    const successor = fresh.getElementById(part.id);
    if (!successor) return location.reload();
    if (successor.isEqualNode(part)) continue;
    if (hasSelection(part)) why = "text is selected.";
    else replace(part, successor);
  }
  return why;
}

const log = document.getElementById("log");
if (log?.dataset.follow) {
  log.scrollTop = log.scrollHeight;
  every(1000, () => follow(log));
}
if (document.querySelector("[data-live]")) every(5000, refresh);
