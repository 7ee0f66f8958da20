"""Terragrunt's units, against Terragrunt's own plan and show of them."""

import os
import subprocess
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab import RUNS, WORKERS, Furrow, Lab, Repository
from plans import compare

SHARED = {
    "root.hcl": """\
remote_state {
  backend  = "local"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config   = { path = "${get_parent_terragrunt_dir()}/.state/${path_relative_to_include()}.json" }
}
""",
    "modules/app/main.tf": 'variable "label" {}\n'
    + "".join(f'resource "terraform_data" "r{n}" {{\n  input = var.label\n}}\n' for n in range(10)),
}
UNIT = """\
include "root" {{
  path = find_in_parent_folders("root.hcl")
}}
terraform {{
  source = "../../modules//app"
}}
inputs = {{ label = "{}" }}
"""


def units(count: int, version: object) -> dict[str, str]:
    return {f"live/unit{n}/terragrunt.hcl": UNIT.format(f"{n}-{version}") for n in range(count)}


def floor(lab: Lab, files: Mapping[str, str]) -> float:
    home = lab.room("floor")
    for path, text in {**SHARED, **files}.items():
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_text(text)
    quiet = {"TG_NON_INTERACTIVE": "true", "TG_LOG_LEVEL": "error", "CHECKPOINT_DISABLE": "1"}
    variables = {"PATH": os.environ["PATH"], "HOME": str(home), "TG_TF_PATH": "tofu", **quiet}

    def plan(unit: Path) -> None:
        for arguments in (["plan", "-json", "-lock=false", "-out=plan.bin"], ["show", "-json", "plan.bin"]):
            command = ["terragrunt", "run", "--", *arguments]
            subprocess.run(command, cwd=unit, env=variables, capture_output=True, check=True)

    lab.settle()
    start = time.perf_counter()
    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(plan, (home / "live").iterdir()))
    return time.perf_counter() - start


def measure(lab: Lab, total: int, changed: int) -> tuple[list[float], list[float]]:
    """furrow's times, and for several changed units the floor's."""
    furrow, repository = Furrow(lab), Repository(lab, {**SHARED, **units(total, "base")})
    furrow.time_plan(repository.propose("first", units(1, "first")))
    times: list[float] = []
    floors: list[float] = []
    for version in range(RUNS):
        if changed > 1:
            floors.append(floor(lab, units(changed, version)))
        times.append(furrow.time_plan(repository.propose(f"round{version}", units(changed, version)))[0])
    furrow.kill()
    return times, floors


def run(lab: Lab) -> None:
    compare(lab, "20 units changed", *measure(lab, 20, 20), 1.1, "Terragrunt's own plan and show")
    compare(lab, "1 unit changed among 200", measure(lab, 200, 1)[0], measure(lab, 2, 1)[0], 2, "one among two")
