"""Roots on real providers, from a filesystem mirror."""

import platform
import shutil
import zipfile
from collections.abc import Callable
from pathlib import Path

from floor import floor
from lab import Furrow, Lab, Repository
from plans import Series, compare

ROUNDS = 5
PASS_ENV = 'pass_env = ["AWS_*", "TF_CLI_CONFIG_FILE"]'
AWS_ROOT = Path(__file__).parent / "aws"
# The releases that scripts/tools installs.
VERSIONS = {"aws": "6.46.0", "random": "3.9.0"}
PLATFORM = f"linux_{'arm64' if platform.machine() == 'aarch64' else 'amd64'}"
RANDOM_ROOT = """\
terraform {
  required_providers {
    random = { source = "example.com/demo/random" }
  }
}

resource "random_pet" "name" {
  count = 10
}
"""


def run_random(lab: Lab) -> None:
    """The mirror holds an archive, which the bare engine unpacks for every root, as it would a download."""
    files = {f"root{n}/main.tf": RANDOM_ROOT for n in range(20)}
    series, data_dir = _measure(lab, files, _mirror(lab, "random", _pack))
    compare(lab, "20 roots on the `random` provider, new", series.new, series.floors, 1.2, "their floor")
    compare(lab, "A later push to all 20", series.pushes, series.floors, 0.9, "their floor")
    copies = len(list((data_dir / "providers").rglob("terraform-provider-random*")))
    lab.row("Copies of that provider in the cache", str(copies), "1", copies == 1)


def aws_root(lab: Lab) -> tuple[dict[str, str], dict[str, str]]:
    """Its files and its variables. With no state, its plan calls no cloud."""
    files = {f"root/{path.name}": path.read_text() for path in AWS_ROOT.iterdir()}
    env = {
        # Should it make a call after all, that stays on this machine.
        "AWS_ENDPOINT_URL": lab.mailbox.url,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
    }
    return files, {**env, **_mirror(lab, "aws", _lay_out)}


def run_aws(lab: Lab) -> None:
    series, _ = _measure(lab, *aws_root(lab))
    compare(lab, "1 root on the AWS provider, until the outline", series.outlines, series.floors, 0.65, "its floor")
    compare(lab, "1 root on the AWS provider, new", series.new, series.floors, 1.05, "its floor")
    compare(lab, "1 root on the AWS provider, a later push", series.pushes, series.floors, 0.9, "its floor")


def _measure(lab: Lab, files: dict[str, str], env: dict[str, str]) -> tuple[Series, Path]:
    """Each pull request and each push changes every root. Also returns furrow's data_dir."""
    furrow = Furrow(lab, repo=PASS_ENV, env=env)
    repository, series = Repository(lab, files), Series()

    def change(label: object) -> dict[str, str]:
        return {f"{Path(path).parent}/label.tf": f'output "label" {{\n  value = "{label}"\n}}\n' for path in files}

    furrow.time_plan(repository.propose("first", change("first")))
    for round in range(ROUNDS):
        series.floors.append(floor(lab, {**files, **change(round)}, env))
        comments = lab.tap.expect(rb"furrow:report.*(aws_|random_)")
        series.new.append(furrow.time_plan(repository.propose(f"round{round}", change(round)))[0])
        series.outlines.append(comments[0] - furrow.acknowledged)
        series.pushes.append(furrow.time_plan(repository.amend(f"round{round}", change(f"{round}b")))[0])
    furrow.kill()
    return series, furrow.home / "data"


def _mirror(lab: Lab, name: str, fill: Callable[[Path, str, Path], None]) -> dict[str, str]:
    """Makes a mirror of one provider, and returns the variable that points the engine at it."""
    home, program = lab.room(name), f"terraform-provider-{name}"
    folder = home / "mirror" / "example.com" / "demo" / name
    folder.mkdir(parents=True)
    fill(Path(shutil.which(program) or program), VERSIONS[name], folder)
    (home / "cli.tfrc").write_text(
        f'provider_installation {{\n  filesystem_mirror {{\n    path = "{home}/mirror"\n  }}\n}}\n'
    )
    return {"TF_CLI_CONFIG_FILE": str(home / "cli.tfrc")}


def _pack(program: Path, version: str, folder: Path) -> None:
    with zipfile.ZipFile(folder / f"{program.name}_{version}_{PLATFORM}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(program, program.name)


def _lay_out(program: Path, version: str, folder: Path) -> None:
    (folder / version / PLATFORM).mkdir(parents=True)
    shutil.copy(program, folder / version / PLATFORM)
