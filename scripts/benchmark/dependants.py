"""Many projects that must be applied one after another, for one `furrow apply` or by their rule."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from gitea import REVIEWER
from lab import Furrow, Lab, Repository

FEW, MANY = 20, 200
MOST_GROWTH = 12
ROOT = 'resource "terraform_data" "it" {{\n  input = {}\n}}\n'
# furrow cannot name this file, so it must assume that any apply may change it.
READER = 'variable "path" {\n  default = "main.tf"\n}\n' + ROOT.format("fileexists(var.path)")


def in_a_chain(count: int) -> dict[str, str]:
    entries = (f"- {{dir: p{n}, depends_on: [{f'p{n - 1}' if n else ''}]}}\n" for n in range(count))
    return {"furrow.yaml": "projects:\n" + "".join(entries)}


def in_a_chain_by_rule(count: int) -> dict[str, str]:
    return {path: text.replace("]}", "], approve: auto}") for path, text in in_a_chain(count).items()}


def in_groups(count: int) -> dict[str, str]:
    entries = (f"- {{name: p{n}, dir: p{n}, execution_order_group: {n}}}\n" for n in range(count))
    return {"atlantis.yaml": "version: 3\nprojects:\n" + "".join(entries)}


@dataclass(frozen=True)
class Cost:
    replans: int
    cpu_seconds: float
    own_cpu_seconds: float
    calls: int
    megabytes: float


def apply_all(lab: Lab, projects_file: dict[str, str], count: int, root: str) -> Cost:
    """From the approval, or from the merge, until the last apply is reported."""
    # A reader's runs check out everything, so the repository is as large for few projects as for many.
    padding = {f"other{n}/main.txt": root for n in range(count, MANY) if root == READER}
    furrow, repository = Furrow(lab), Repository(lab, projects_file | padding)
    furrow.time_plan(repository.propose("all", {f"p{n}/main.tf": root for n in range(count)}))
    thread = f"{repository.path}/issues/1/comments"
    report = lab.gitea.api("GET", thread)[0]["body"]

    def spent() -> tuple[int, float, float, int, int]:
        return furrow.plans_made(), *furrow.cpu_seconds(), len(lab.tap.calls), lab.tap.bytes

    before = spent()
    if "approve: auto" in "".join(projects_file.values()):
        repository.merge(1)
    else:
        lab.gitea.api("POST", thread, {"body": re.findall(r"`(furrow apply \w+)`", report)[-1]}, REVIEWER)
    furrow.serve_until("the applies", lambda: len(furrow.runs("apply")) == count)
    lab.settle(furrow.pid)
    replans, cpu, own, calls, size = (now - then for now, then in zip(spent(), before))
    furrow.kill()
    return Cost(int(replans), cpu, own, int(calls), size / 1e6)


def compare(lab: Lab, what: str, order: Callable[[int], dict[str, str]], root: str, expected: int) -> None:
    few, many = (apply_all(lab, order(count), count, root) for count in (FEW, MANY))
    lab.row(f"{MANY} projects {what}: plans made again", str(many.replans), str(expected), many.replans == expected)
    own = f"; the service alone {many.own_cpu_seconds:.1f} s, {many.own_cpu_seconds / few.own_cpu_seconds:.1f} ×"
    for name, unit, small, large, note in [
        ("CPU", " s", few.cpu_seconds, many.cpu_seconds, own),
        ("forge calls", "", few.calls, many.calls, ""),
        ("forge traffic", " MB", few.megabytes, many.megabytes, ""),
    ]:
        measured = f"{round(large, 1):,}{unit}, {large / small:.1f} × {round(small, 2):,}{unit}{note}"
        lab.row(f"The same: {name}", measured, f"at most {MOST_GROWTH} × {FEW} projects", large <= MOST_GROWTH * small)


def run(lab: Lab) -> None:
    compare(lab, "in a chain", in_a_chain, ROOT.format(1), 0)
    # A merge has each project planned once more, from its branch.
    compare(lab, "in a chain that a merge applies", in_a_chain_by_rule, ROOT.format(1), MANY)
    compare(lab, "in order groups", in_groups, ROOT.format(1), 0)
    compare(lab, "in order groups, that may read each other", in_groups, READER, MANY - 1)
