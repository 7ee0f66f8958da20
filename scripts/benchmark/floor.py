"""The floor: the engine's own init, plan and show for each root, as many at a time as furrow has workers."""

import os
import subprocess
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Optional

from lab import WORKERS, Lab

COMMANDS = [
    ["init", "-input=false", "-no-color"],
    ["plan", "-input=false", "-json", "-lock=false", "-out=plan.bin"],
    ["show", "-json", "plan.bin"],
]


def floor(lab: Lab, files: Mapping[str, str], env: Optional[Mapping[str, str]] = None) -> float:
    home = lab.room("floor")
    for path, text in files.items():
        (home / path).parent.mkdir(exist_ok=True)
        (home / path).write_text(text)
    quiet = {"TF_IN_AUTOMATION": "1", "CHECKPOINT_DISABLE": "1"}
    variables = {"PATH": os.environ["PATH"], "HOME": str(home), **quiet, **(env or {})}

    def plan(root: Path) -> None:
        for arguments in COMMANDS:
            subprocess.run(["tofu", *arguments], cwd=root, env=variables, stdout=subprocess.DEVNULL, check=True)

    directories = list(home.iterdir())
    lab.settle()
    start = time.perf_counter()
    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(plan, directories))
    return time.perf_counter() - start
