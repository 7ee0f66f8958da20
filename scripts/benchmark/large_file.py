"""A root that needs the whole checkout, in a repository with a large file that it never reads."""

import random
from pathlib import Path

from lab import Furrow, Lab, Repository
from memory import Sampler

FILE_BYTES = 200_000_000
MOST_MEGABYTES = 100
# With SQLite's write-ahead log.
MOST_COPIES = 1.25
ROOT = """\
resource "terraform_data" "it" {{
  input = {}
  provisioner "local-exec" {{
    command = "true"
  }}
}}
"""


def run(lab: Lab) -> None:
    # Random bytes, which no compression makes smaller.
    files: dict[str, str | bytes] = {"root/main.tf": ROOT.format(0), "video.bin": random.Random(1).randbytes(FILE_BYTES)}
    furrow, repository = Furrow(lab), Repository(lab, files)
    with Sampler(furrow.pid) as sampler:
        furrow.time_plan(repository.propose("work", {"root/main.tf": ROOT.format(1)}))
        times = [furrow.time_plan(repository.amend("work", {"root/main.tf": ROOT.format(n)}))[0] for n in (2, 3)]
    own, all_private = furrow.megabytes("VmHWM"), sampler.anonymous / 1e6
    furrow.kill()
    work = f"Three commits beside a file of {FILE_BYTES / 1e6:.0f} MB"
    measured = f"{own:.0f} MB; {all_private:.0f} MB of private memory with git and the engine"
    lab.row(f"{work}: the service's peak memory", measured, f"under {MOST_MEGABYTES} MB", own < MOST_MEGABYTES)
    stored = sum(map(_size, (furrow.home / "data").glob("furrow.db*")))
    measured = f"{stored / 1e6:.0f} MB; a push takes {max(times):.1f} s"
    lab.row("The same: the store", measured, "the file once", stored <= MOST_COPIES * FILE_BYTES)


def _size(path: Path) -> int:
    return path.stat().st_size
