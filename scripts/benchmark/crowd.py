"""Memory over 1,000 pull requests, and then a sweep of the 500 that stay open."""

import time
from collections import Counter

from gitea import AUTHOR
from lab import PLAN_PATIENCE, Furrow, Lab, Repository, roots

PULLS = 1_000
OPEN = 500
BATCH = 50
MOST_GROWTH = 1.1
# furrow looks again at what was updated in the minute before its last sweep.
OVERLAP_SECONDS = 65
SWEEP_SECONDS = 10


def run(lab: Lab) -> None:
    furrow, repository = Furrow(lab, server=f'sweep_interval = "{SWEEP_SECONDS}s"'), Repository(lab, roots(1, "base"))
    samples = []
    for first in range(0, PULLS, BATCH):
        heads = {f"pull{n}": repository.branch(f"pull{n}", roots(1, n)) for n in range(first, first + BATCH)}
        repository.push(*heads)
        numbers = []
        for branch in heads:
            numbers.append(repository.open_pull(branch))
            _forward(furrow)
        for head in heads.values():
            lab.stage.until("a plan", lambda: _forward(furrow) or lab.tap.finished(head, 0), PLAN_PATIENCE)
        for number in numbers[: max(0, PULLS - OPEN - first)]:
            lab.gitea.api("PATCH", f"{repository.path}/pulls/{number}", {"state": "closed"}, AUTHOR)
        samples.append(furrow.megabytes("VmRSS"))
    early, late = max(samples[:4]), max(samples[-4:])
    measured = f"{early:.1f} MB by the 200th, {late:.1f} MB by the last, peak {furrow.megabytes('VmHWM'):.1f} MB"
    lab.row(f"Memory over {PULLS:,} pull requests", measured, "flat: within a tenth", late <= early * MOST_GROWTH)

    quiet_from = time.perf_counter() + OVERLAP_SECONDS + 2 * SWEEP_SECONDS
    lab.stage.until(
        "the last updates to age", lambda: _forward(furrow) or time.perf_counter() > quiet_from, PLAN_PATIENCE
    )
    furrow.kill()
    start, log = time.perf_counter(), lab.stage.folder / f"{furrow.home.name}.log"
    furrow.start()
    lab.stage.until("a sweep", lambda: any("/pulls?" in call.path for call in lab.calls_since(start)))
    lab.settle(furrow.pid)
    furrow.kill()
    kinds = Counter(_kind(call.path) for call in lab.calls_since(start))
    runs = log.read_text().count("finished")
    measured = ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items()) if kind) + f"; {runs} engine runs"
    target = "list pages and one read for each base; no engine"
    is_met = runs == 0 and kinds["git fetch"] <= 1 and not kinds["other calls"]
    lab.row(f"A sweep of {OPEN} unchanged open pull requests", measured, target, is_met)


def _forward(furrow: Furrow) -> None:
    for delivery in furrow.lab.mailbox.take():
        furrow.deliver(delivery)


def _kind(path: str) -> str:
    if "/git-upload-pack" in path:
        return ""
    signs = {"/pulls?": "list page", "/info/refs": "git fetch", "/repositories/": "read of the repository"}
    return next((kind for sign, kind in signs.items() if sign in path), "" if path.endswith("/user") else "other calls")
