"""A merge that makes the plans of many open pull requests stale."""

import time

from gitea import REVIEWER
from lab import WORKERS, Furrow, Lab, Repository, roots

PULLS = 100
MOST_CALLS = 8
# Those that are being made when the person's turn comes, and those that the other workers make meanwhile.
MOST_AHEAD = 4 * WORKERS


def _output(name: str, value: object) -> dict[str, str]:
    return {f"root0/{name}.tf": f'output "{name}" {{\n  value = "{value}"\n}}\n'}


def run(lab: Lab) -> None:
    furrow, repository = Furrow(lab, server='sweep_interval = "1h"'), Repository(lab, roots(1, "base"))
    heads = {f"pull{n}": repository.branch(f"pull{n}", _output(f"pull{n}", 1)) for n in range(PULLS + 2)}
    repository.push(*heads)
    for branch in heads:
        repository.open_pull(branch)
        furrow.forward()
    furrow.serve_until("the first plans", lambda: all(lab.tap.finished(head, 0) for head in heads.values()))

    def merge(number: int) -> None:
        """Its webhooks are held until Gitea has checked the other pull requests."""
        repository.merge(number)
        lab.settle(furrow.pid)

    def rest(plans: int) -> None:
        furrow.serve_until("the plans", lambda: furrow.plans_made() >= plans)
        lab.settle(furrow.pid)

    rest(len(heads))
    merge(1)
    start, plans, others = time.perf_counter(), furrow.plans_made(), len(heads) - 1
    rest(plans + others)
    calls = len(lab.calls_since(start))
    work = f"A merge under {others} open pull requests"
    measured = f"{furrow.plans_made() - plans} plans, {calls} calls: {calls / others:.1f} each"
    lab.row(f"{work}: forge calls, git's too", measured, f"at most {MOST_CALLS} each", calls <= MOST_CALLS * others)

    merge(2)
    rest_at = furrow.plans_made() + others - 1
    furrow.serve_until("a few plans", lambda: furrow.plans_made() > rest_at - others + WORKERS)
    last = len(heads)

    def overtake(what: str, number: int) -> None:
        mark = f'"number": {number},'.encode()
        lab.stage.until("its webhook", lambda: any(mark in it.body for it in lab.mailbox.held))
        furrow.forward()
        seen = len(furrow.runs("plan"))
        furrow.serve_until("its plan", lambda: number in furrow.runs("plan")[seen:])
        ahead = furrow.runs("plan")[seen:].index(number)
        behind = rest_at - seen - ahead
        measured = f"{ahead} plans end before it, and {behind} after"
        lab.row(f"The same: a person's {what}", measured, f"at most {MOST_AHEAD} before", ahead <= MOST_AHEAD < behind)

    lab.gitea.api("POST", f"{repository.path}/issues/{last - 1}/comments", {"body": "furrow plan"}, REVIEWER)
    overtake("command", last - 1)
    repository.amend(f"pull{last - 1}", _output(f"pull{last - 1}", 2))
    overtake("push", last)
    furrow.kill()
