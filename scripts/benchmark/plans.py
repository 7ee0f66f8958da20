"""From a pull request's webhook to its finished `furrow/plan` status."""

from dataclasses import dataclass, field
from statistics import median

from floor import floor
from lab import RUNS, Furrow, Lab, Repository, roots
from wires import Call

MOST_MEGABYTES = 40
MOST_CALLS = 12


@dataclass
class Series:
    """Each round measures the floor and then furrow, so that a slow minute slows both."""

    floors: list[float] = field(default_factory=list)
    new: list[float] = field(default_factory=list)
    pushes: list[float] = field(default_factory=list)
    outlines: list[float] = field(default_factory=list)
    calls: list[list[Call]] = field(default_factory=list)
    megabytes: float = 0


def measure(lab: Lab, files: dict[str, str], changed: int, rounds: int, against_floor: bool = True) -> Series:
    furrow, repository, series = Furrow(lab), Repository(lab, files), Series()
    # The first pull request also makes the mirror.
    furrow.time_plan(repository.propose("first", roots(1, "first")))
    for round in range(rounds):
        if against_floor:
            series.floors.append(floor(lab, roots(changed, round)))
        seconds, calls = furrow.time_plan(repository.propose(f"round{round}", roots(changed, round)))
        series.new.append(seconds)
        series.calls.append(calls)
        if against_floor and changed > 1:
            series.pushes.append(furrow.time_plan(repository.amend(f"round{round}", roots(1, f"{round}b")))[0])
    series.megabytes = furrow.megabytes("VmHWM")
    furrow.kill()
    return series


def measure_cold(lab: Lab, changed: int) -> Series:
    """Each round is the first pull request of another repository, so it makes the mirror."""
    furrow, series = Furrow(lab), Series()
    for round in range(RUNS):
        series.floors.append(floor(lab, roots(changed, round)))
        repository = Repository(lab, roots(changed, "base"))
        series.new.append(furrow.time_plan(repository.propose("first", roots(changed, round)))[0])
    furrow.kill()
    return series


def compare(lab: Lab, work: str, times: list[float], others: list[float], limit: float, name: str) -> None:
    own, other = median(times), median(others)
    measured = f"{own:.2f} s ({min(times):.2f} to {max(times):.2f}), {own / other:.2f} × {other:.2f} s"
    lab.row(work, measured, f"at most {limit:g} × {name}", own <= limit * other)


def count_calls(lab: Lab, what: str, series: Series) -> None:
    def is_counted(call: Call) -> bool:
        return call.path.startswith("/api/") and call.method != "PATCH"

    most = max(sum(map(is_counted, calls)) for calls in series.calls)
    fetches = max(sum("/info/refs" in call.path for call in calls) for calls in series.calls)
    lab.row(
        f"Forge calls for one plan, {what}",
        f"{most}, and {fetches} git fetch",
        f"at most {MOST_CALLS}",
        most <= MOST_CALLS,
    )


def run(lab: Lab) -> None:
    twenty, one = measure(lab, roots(20, "base"), 20, RUNS), measure(lab, roots(1, "base"), 1, RUNS)
    cold_twenty, cold_one = measure_cold(lab, 20), measure_cold(lab, 1)
    compare(lab, "A repository's first pull request, 1 root", cold_one.new, cold_one.floors, 2, "the floor")
    compare(lab, "A later one, 1 root", one.new, one.floors, 1.5, "the floor")
    compare(lab, "A repository's first pull request, 20 roots", cold_twenty.new, cold_twenty.floors, 1.1, "the floor")
    compare(lab, "A later one, 20 roots", twenty.new, twenty.floors, 1, "the floor")
    compare(lab, "A push that touches 1 of those 20", twenty.pushes, twenty.floors, 0.15, "the 20-root floor")
    peak = twenty.megabytes
    lab.row("Peak memory, 20 roots", f"{peak:.1f} MB", f"at most {MOST_MEGABYTES} MB", peak <= MOST_MEGABYTES)
    count_calls(lab, "1 root", one)
    count_calls(lab, "20 roots", twenty)


def run_at_scale(lab: Lab) -> None:
    large = roots(1_000, "base")
    large.update({f"root{n}/files/{file}.txt": f"{n} {file}\n" for n in range(1_000) for file in range(19)})
    among_many, alone = (measure(lab, files, 1, RUNS, against_floor=False) for files in (large, roots(1, "base")))
    compare(lab, "1 root changed among 1,000, in 20,000 files", among_many.new, alone.new, 1.5, "a repository of one")
    pattern = {"furrow.yaml": 'projects:\n- dir: "root*"\n'}
    among_many, alone = (
        measure(lab, {**roots(count, "base"), **pattern}, 1, RUNS, against_floor=False) for count in (1_500, 1)
    )
    compare(lab, "1 root changed among 1,500 of a pattern", among_many.new, alone.new, 1.3, "a repository of one")
    many, twenty = (measure(lab, roots(count, "base"), count, 5, against_floor=False) for count in (200, 20))
    compare(lab, "200 roots changed", many.new, twenty.new, 11, "the time for 20")
