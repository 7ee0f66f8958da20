"""Ten roots on the AWS provider, with the default number of workers, under a memory limit."""

from lab import Furrow, Lab, Repository
from memory import Sampler
from providers import PASS_ENV, aws_root

ROOTS = 10
# Shows the service a cgroup with this limit, in a mount namespace of its own. Nothing enforces it, so the runs' memory
# is measured against it.
IN_A_CGROUP = 'mount -t tmpfs none /sys/fs/cgroup && echo "$0" >/sys/fs/cgroup/memory.max && exec "$@"'


def peak(lab: Lab, root: dict[str, str], env: dict[str, str], count: int, limit: str) -> int:
    around = ["unshare", "--map-root-user", "--mount", "sh", "-c", IN_A_CGROUP, limit]
    furrow, repository = Furrow(lab, repo=PASS_ENV, env=env, around=around), Repository(lab, {"README.md": ""})
    files = {f"{n}-{path}": text for n in range(count) for path, text in root.items()}
    with Sampler(furrow.pid) as sampler:
        furrow.time_plan(repository.propose("all", files))
    furrow.kill()
    return sampler.anonymous


def run(lab: Lab) -> None:
    root, env = aws_root(lab)
    one = peak(lab, root, env, 1, "max")
    for room in (3, 1):
        limit = int(one * (room + 0.5))
        used = peak(lab, root, env, ROOTS, str(limit))
        work = f"{ROOTS} roots on the AWS provider, with room for {room}"
        measured = f"{used / 1e6:,.0f} MB; one takes {one / 1e6:,.0f} MB"
        lab.row(work, measured, f"under {limit / 1e6:,.0f} MB", used < limit)
