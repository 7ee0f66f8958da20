"""One root on the real AWS provider, with no state, so that its plan calls no cloud."""

import platform
import shutil
from pathlib import Path

from floor import floor
from lab import Furrow, Lab, Repository
from plans import compare

ROUNDS = 5
SOURCE = Path(__file__).parent / "aws"
# The release that scripts/tools installs.
PROVIDER = "example.com/demo/aws/6.46.0"


def run(lab: Lab) -> None:
    env = _mirror(lab)
    files = {f"root/{path.name}": path.read_text() for path in SOURCE.iterdir()}
    furrow = Furrow(lab, repo='pass_env = ["AWS_*", "TF_CLI_CONFIG_FILE"]', env=env)
    repository = Repository(lab, files)

    def change(label: object) -> dict[str, str]:
        return {"root/label.tf": f'output "label" {{\n  value = "{label}"\n}}\n'}

    furrow.time_plan(repository.propose("first", change("first")))
    floors, new, pushes = [], [], []
    for round in range(ROUNDS):
        floors.append(floor(lab, {**files, **change(round)}, env))
        new.append(furrow.time_plan(repository.propose(f"round{round}", change(round)))[0])
        pushes.append(furrow.time_plan(repository.amend(f"round{round}", change(f"{round}b")))[0])
    furrow.kill()
    compare(lab, "1 root on the AWS provider, new", new, floors, 1.05, "its floor")
    compare(lab, "1 root on the AWS provider, a later push", pushes, floors, 0.9, "its floor")


def _mirror(lab: Lab) -> dict[str, str]:
    """Makes a provider mirror, and returns the engine's variables."""
    home = lab.room("aws")
    folder = home / "mirror" / PROVIDER / f"linux_{'arm64' if platform.machine() == 'aarch64' else 'amd64'}"
    folder.mkdir(parents=True)
    shutil.copy(shutil.which("terraform-provider-aws") or "terraform-provider-aws", folder)
    (home / "cli.tfrc").write_text(
        f'provider_installation {{\n  filesystem_mirror {{\n    path = "{home}/mirror"\n  }}\n}}\n'
    )
    return {
        "TF_CLI_CONFIG_FILE": str(home / "cli.tfrc"),
        # Should it make a call after all, that stays on this machine.
        "AWS_ENDPOINT_URL": lab.mailbox.url,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
    }
