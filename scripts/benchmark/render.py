"""How long `furrow render` takes on large plans, and in how much memory."""

import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import shapes

ROOT = Path(__file__).resolve().parents[2]
RUNS = 5

TARGET_RESOURCES = 10_000
MOST_SECONDS = 1.0
MOST_MEMORY_PER_FILE_BYTE = 5.0
MOST_COST_OF_TEN_TIMES = 12.0

# Recorded plans, and the numbers of changed resources that each is grown to.
RENDER_CASES = {
    "create": [1_000, 10_000, 100_000],
    "mixed": [1_000, 10_000, 100_000],
    "sensitive": [1_000, 10_000, 100_000],
    "aws": [1_000, 10_000],
}


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int


def measure(command: list[str]) -> Cost:
    """The median time and the highest resident memory of several runs."""
    costs = []
    for _ in range(RUNS):
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status != 0:
            sys.exit(f"{' '.join(command)} failed")
        costs.append(Cost(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)))
    return Cost(statistics.median(c.seconds for c in costs), max(c.peak_bytes for c in costs))


def compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def grow_plan(name: str, resources: int, path: Path) -> None:
    """Writes a recorded plan as if its root were a module with a large `count`.

    Each copy has its own secrets and, as in a real plan, its own state and planned values. The file
    is written piece by piece, because a child's peak memory starts from that of this process.
    """
    plan = json.loads((ROOT / "tests" / "plans" / f"{name}.tofu.json").read_text())
    changed = sum(entry["change"]["actions"] != ["no-op"] for entry in plan["resource_changes"])
    copies = -(-resources // changed)

    snapshots = [plan["planned_values"], plan.get("prior_state", {}).get("values", {})]
    lists = [(plan, "resource_changes")] + [(s["root_module"], "resources") for s in snapshots if s]
    repeated = []
    for holder, key in lists:
        entries = [{**entry, "address": f"module.copy[<N>].{entry['address']}"} for entry in holder[key]]
        repeated.append(compact(entries)[1:-1].replace("CANARY", "CANARY-<N>"))
        holder[key] = [f"<CUT>{len(repeated) - 1}<CUT>"]
    root = plan["configuration"]["root_module"]
    plan["configuration"]["root_module"] = {"module_calls": {"copy": {"module": root}}}

    pieces = compact(plan).replace('"<CUT>', "<CUT>").replace('<CUT>"', "<CUT>").split("<CUT>")
    with path.open("w") as file:
        for position, piece in enumerate(pieces):
            if position % 2 == 0:
                file.write(piece)
                continue
            for copy in range(copies):
                file.write(("," if copy else "") + repeated[int(piece)].replace("<N>", str(copy)))


def run(furrow: Path, scratch: Path) -> list[str]:
    """Prints the table for `furrow render`, and returns the targets that it missed."""
    print("| Plan | Changed resources | File | Time | Peak memory | Memory / file | Time / row above |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    misses = []
    path = scratch / "plan.json"
    for name, sizes in (RENDER_CASES | dict.fromkeys(shapes.CASES, shapes.SIZES)).items():
        write = grow_plan if name in RENDER_CASES else shapes.write_plan
        most_seconds = MOST_SECONDS if name in RENDER_CASES else shapes.MOST_SECONDS
        smaller: Cost | None = None
        for resources in sizes:
            write(name, resources, path)
            size = path.stat().st_size
            cost = measure([str(furrow), "render", str(path)])
            case = f"render, {name}, {resources:,} resources"

            # In a smaller run, the peak is mostly the program itself.
            memory = "| "
            if resources >= TARGET_RESOURCES:
                memory = f"{cost.peak_bytes / 1e6:.0f} MB | {cost.peak_bytes / size:.1f}"
                if cost.peak_bytes > MOST_MEMORY_PER_FILE_BYTE * size:
                    misses.append(f"{case}: over {MOST_MEMORY_PER_FILE_BYTE:g} times the file in memory")
            if resources == TARGET_RESOURCES and cost.seconds >= most_seconds:
                misses.append(f"{case}: not under {most_seconds:g} s")
            growth = ""
            if smaller:
                growth = f"{cost.seconds / smaller.seconds:.1f}"
                worst = max(cost.seconds / smaller.seconds, cost.peak_bytes / smaller.peak_bytes)
                if worst > MOST_COST_OF_TEN_TIMES:
                    misses.append(f"{case}: over {MOST_COST_OF_TEN_TIMES:g} times the cost of a tenth")
            row = f"{name} | {resources:,} | {size / 1e6:.1f} MB | {cost.seconds * 1000:,.0f} ms | {memory} | {growth}"
            print(f"| {row} |", flush=True)
            smaller = cost
    return misses
