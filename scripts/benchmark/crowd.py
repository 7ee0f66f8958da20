"""Many pull requests: what they do to the service's memory, and what a sweep of them costs."""

import time
from collections import Counter

from gitea import AUTHOR
from lab import PLAN_PATIENCE, Furrow, Lab, Repository, roots
from wires import Call

PULLS = 1_000
OPEN = 500
BATCH = 50
MOST_GROWTH = 1.1
# furrow looks again at what was updated in the minute before its last sweep.
OVERLAP_SECONDS = 65
SWEEP_SECONDS = 10


def run_memory(lab: Lab) -> None:
    furrow, repository = Furrow(lab, server=f'sweep_interval = "{SWEEP_SECONDS}s"'), Repository(lab, roots(1, "base"))
    samples = []
    for first in range(0, PULLS, BATCH):
        heads = {f"pull{n}": repository.branch(f"pull{n}", roots(1, n)) for n in range(first, first + BATCH)}
        repository.push(*heads)
        numbers = []
        for branch in heads:
            numbers.append(repository.open_pull(branch))
            furrow.forward()
        for head in heads.values():
            lab.stage.until("a plan", lambda: furrow.forward() or lab.tap.finished(head, 0), PLAN_PATIENCE)
        for number in numbers[: max(0, PULLS - OPEN - first)]:
            lab.gitea.api("PATCH", f"{repository.path}/pulls/{number}", {"state": "closed"}, AUTHOR)
        samples.append(furrow.megabytes("VmRSS"))
    early, late = max(samples[:4]), max(samples[-4:])
    measured = f"{early:.1f} MB by the 200th, {late:.1f} MB by the last, peak {furrow.megabytes('VmHWM'):.1f} MB"
    lab.row(f"Memory over {PULLS:,} pull requests", measured, "flat: within a tenth", late <= early * MOST_GROWTH)


def run_sweep(lab: Lab) -> None:
    repository = Repository(lab, roots(1, "base"))
    # One in ten has a plan. A visit to any of them would show in the calls.
    changes = [roots(1, n) if n % 10 == 0 else {"notes.txt": str(n)} for n in range(OPEN)]
    heads = {f"pull{n}": repository.branch(f"pull{n}", files) for n, files in enumerate(changes)}
    repository.push(*heads)
    for branch in heads:
        repository.open_pull(branch)

    # One webhook makes the repository known, and the first sweep finds the rest.
    furrow = Furrow(lab, server=f'sweep_interval = "{SWEEP_SECONDS}s"')
    furrow.deliver(lab.mailbox.take()[-1])
    for head in heads.values():
        furrow.await_plan(head)
    _wait_out_the_overlap(lab)

    _calls_of_the_next_sweep(furrow)
    log = lab.stage.folder / f"{furrow.home.name}.log"
    logged = len(log.read_text())
    kinds = Counter(_kind(call.path) for call in _calls_of_the_next_sweep(furrow))
    furrow.kill()
    runs = log.read_text()[logged:].count("finished")
    measured = ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items()) if kind) + f"; {runs} engine runs"
    target = "list pages and one read for each base; no engine"
    is_met = runs == 0 and kinds["git fetch"] <= 1 and not kinds["other calls"]
    lab.row(f"A sweep of {OPEN} unchanged open pull requests", measured, target, is_met)


def _wait_out_the_overlap(lab: Lab) -> None:
    end = time.perf_counter() + OVERLAP_SECONDS + 2 * SWEEP_SECONDS
    lab.stage.until("the last updates to age", lambda: time.perf_counter() > end, PLAN_PATIENCE)


def _calls_of_the_next_sweep(furrow: Furrow) -> list[Call]:
    lab, start = furrow.lab, time.perf_counter()
    lab.stage.until("a sweep", lambda: any("/git-upload-pack" in call.path for call in lab.calls_since(start)))
    lab.settle(furrow.pid)
    return lab.calls_since(start)


def _kind(path: str) -> str:
    if "/git-upload-pack" in path:
        return ""
    signs = {"/pulls?": "list page", "/info/refs": "git fetch", "/repositories/": "read of the repository"}
    return next((kind for sign, kind in signs.items() if sign in path), "other calls")
