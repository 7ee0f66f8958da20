"""Runs the parts that scripts/bench names, and prints a table for each."""

import sys
from collections.abc import Callable
from pathlib import Path

import crowd
import dependants
import jobs
import large_file
import merges
import plans
import providers
import render
import replicas
import room
import units
import webhooks
from lab import Lab
from stage import Failure, Stage

SERVICE_PARTS: dict[str, Callable[[Lab], None]] = {
    "plans": plans.run,
    "scale": plans.run_at_scale,
    "order": dependants.run,
    "large": large_file.run,
    "merge": merges.run,
    "units": units.run,
    "webhooks": webhooks.run,
    "replicas": replicas.run,
    "jobs": jobs.run,
    "crowd": crowd.run_memory,
    "sweep": crowd.run_sweep,
    "random": providers.run_random,
    "aws": providers.run_aws,
    "room": room.run,
}


def main(binary: Path, parts: list[str]) -> int:
    misses: list[str] = []
    with Stage() as stage:
        try:
            if "render" in parts:
                misses += render.run(binary, stage.room("render"))
            if others := [SERVICE_PARTS[part] for part in parts if part != "render"]:
                lab = Lab(stage, binary)
                print("\n| Work | Measured | Target | |\n|---|---|---|---|", flush=True)
                for part in others:
                    part(lab)
                misses += lab.misses
        except Failure as failure:
            print(f"\n{stage.logs()}\nscripts/bench: {failure}", file=sys.stderr)
            return 2
    print("\n" + ("\n".join(f"Missed: {miss}" for miss in misses) or "Every target was met."))
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
