"""Four replicas against one, with an engine that waits instead of computing."""

import itertools
import os
import secrets
import shutil
import subprocess
import time
from pathlib import Path
from statistics import median

from lab import Furrow, Lab, Repository, roots
from stage import free_port, unprivileged

ROOTS = 8
PULLS_EACH = 2
ROUNDS = 5
LEAST_GAIN = 3.5
BACKEND = 'terraform {{\n  backend "http" {{\n    address = "http://127.0.0.1:1/{}"\n  }}\n}}\n'


def run(lab: Lab) -> None:
    port, engine = _start_postgres(lab), _waiting_engine(lab)
    one, four = (_plans_a_minute(lab, count, port, engine) for count in (1, 4))
    measured = f"{four:.0f} plans a minute, {four / one:.2f} × {one:.0f}"
    lab.row(
        "4 replicas, with an engine that waits",
        measured,
        f"at least {LEAST_GAIN} × one replica",
        four >= LEAST_GAIN * one,
    )


def _plans_a_minute(lab: Lab, count: int, port: int, engine: Path) -> float:
    database = f"replicas{count}"
    subprocess.run([_program("createdb"), "-h", "127.0.0.1", "-p", str(port), "-U", "furrow", database], check=True)
    env = {"DATABASE": f"postgres://furrow@127.0.0.1:{port}/{database}", "KEY": secrets.token_hex(32)}
    server = (
        'workers = 2\ndatabase_url = { env = "DATABASE" }\nencryption_key = { env = "KEY" }\n'
        f'read_paths = ["{engine.parent}"]\nengines = {{ tofu = "{engine}" }}'
    )
    replicas = [Furrow(lab, server=server, env=env) for _ in range(count)]
    repository = Repository(lab, {f"root{n}/backend.tf": BACKEND.format(n) for n in range(ROOTS)})
    rates = []
    for round in range(ROUNDS):
        # The work grows with the replicas, so that a round takes as long either way.
        heads = [repository.propose(f"pull{round}-{n}", roots(ROOTS, (round, n))) for n in range(count * PULLS_EACH)]
        lab.settle(*(replica.pid for replica in replicas))
        start = time.perf_counter()
        for delivery, replica in zip(lab.mailbox.take(), itertools.cycle(replicas)):
            replica.deliver(delivery)
        rates.append(len(heads) * ROOTS * 60 / (max(map(replicas[0].await_plan, heads)) - start))
    for replica in replicas:
        replica.kill()
    return median(rates)


def _waiting_engine(lab: Lab) -> Path:
    home = lab.room("engine")
    here = Path(__file__).resolve().parent
    shutil.copy(here.parents[1] / "tests" / "plans" / "create.tofu.json", home / "plan.json")
    return Path(shutil.copy(here / "waiting-engine", home / "tofu"))


def _program(name: str) -> str:
    return str(Path(os.path.realpath(shutil.which("postgres") or "postgres")).with_name(name))


def _start_postgres(lab: Lab) -> int:
    home, port = lab.room("postgres"), free_port()
    options = unprivileged(home)
    lab.stage.run([_program("initdb"), "--username=furrow", "--auth=trust", "data"], home, **options)
    command = [_program("postgres"), "-D", "data", "-p", str(port), "-h", "127.0.0.1", "-k", ""]
    lab.stage.serve("PostgreSQL", command, home, **options)
    is_ready = [_program("pg_isready"), "--quiet", "-h", "127.0.0.1", "-p", str(port)]
    lab.stage.until("PostgreSQL to start", lambda: subprocess.run(is_ready).returncode == 0)
    return port
