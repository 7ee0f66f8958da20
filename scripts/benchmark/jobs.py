"""Runs as Kubernetes Jobs against local ones, with an engine that waits. It needs scripts/cluster around it."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path
from statistics import median
from typing import Any

from lab import RUNS, Furrow, Lab, Repository, roots
from replicas import BACKEND

AT_ONCE = 50
MOST_ADDED = 5
NAMESPACE = "runs"
# Every pod mounts it, and so may the service.
ENGINE = Path("/run/engine")
# It notes itself, and then waits for the others.
GATHER = """\
touch {0}/begun/$FURROW_RUN
until [ "$(ls {0}/begun | wc -l)" -ge "$(cat {0}/wanted)" ]; do sleep 1; done"""


def run(lab: Lab) -> None:
    subprocess.run(["kubectl", "create", "namespace", NAMESPACE], check=True, capture_output=True)
    _install_engine()
    backends = {f"root{n}/backend.tf": BACKEND.format(n) for n in range(AT_ONCE)}
    server = f'write_paths = ["{ENGINE}"]\nengines = {{ tofu = "{ENGINE}/tofu" }}\n'
    local = Furrow(lab, server=server)
    before = median(_time_plans(lab, local, Repository(lab, backends), 1, RUNS))
    local.kill()

    furrow, repository = _with_jobs(lab, server), Repository(lab, backends)
    times = _time_plans(lab, furrow, repository, 1, RUNS)
    added = median(times) - before
    measured = f"{added:.1f} s ({min(times) - before:.1f} to {max(times) - before:.1f}), on a local run's {before:.1f} s"
    lab.row("What a Job adds to a run", measured, f"at most {MOST_ADDED} s", added <= MOST_ADDED)

    cpu = _cpu_seconds(furrow.pid)
    [seconds] = _time_plans(lab, furrow, repository, AT_ONCE, 1)
    together = len(list((ENGINE / "begun").iterdir()))
    cost = f"{_cpu_seconds(furrow.pid) - cpu:.1f} s of CPU and {furrow.megabytes('VmHWM'):.0f} MB"
    measured = f"{together} at once, all planned in {seconds:.0f} s; the service takes {cost}"
    lab.row(f"{AT_ONCE} projects, from one replica", measured, f"{AT_ONCE} at once", together == AT_ONCE)


def _time_plans(lab: Lab, furrow: Furrow, repository: Repository, count: int, rounds: int) -> list[float]:
    """No plan of a round ends before all `count` of them have begun."""
    (ENGINE / "wanted").write_text(str(count))
    times = []
    for version in range(rounds):
        for note in (ENGINE / "begun").iterdir():
            note.unlink()
        head = repository.propose(f"round{count}-{version}", roots(count, version))
        lab.stage.until("the last round's pods to go", lambda: not _pods())
        start = time.perf_counter()
        for delivery in lab.mailbox.take():
            furrow.deliver(delivery)
        times.append(furrow.await_plan(head) - start)
    return times


def _pods() -> str:
    command = ["kubectl", "get", "pods", "--namespace", NAMESPACE, "--output", "name"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def _install_engine() -> None:
    here = Path(__file__).resolve().parent
    (ENGINE / "begun").mkdir(parents=True)
    (ENGINE / "begun").chmod(0o777)
    shutil.copy(here.parents[1] / "tests" / "plans" / "create.tofu.json", ENGINE / "plan.json")
    (ENGINE / "tofu").write_text((here / "waiting-engine").read_text().replace("sleep 2", GATHER.format(ENGINE)))
    (ENGINE / "tofu").chmod(0o755)


def _with_jobs(lab: Lab, server: str) -> Furrow:
    """Its pods have addresses of their own, as in a real cluster."""
    container: dict[str, Any] = {"name": "run", "imagePullPolicy": "Never", "resources": {}}
    container["volumeMounts"] = [{"name": "engine", "mountPath": str(ENGINE)}]
    pod = {"containers": [container], "volumes": [{"name": "engine", "hostPath": {"path": str(ENGINE)}}]}
    furrow = Furrow(lab, server=server, env={"KUBECONFIG": os.environ["KUBECONFIG"]})
    furrow.kill()
    (furrow.home / "pod.yaml").write_text(json.dumps({"spec": pod}))
    file, url = furrow.home / "furrow.toml", f"http://{os.environ['FURROW_TEST_NODE_IP']}:{furrow.port}"
    file.write_text(
        file.read_text().replace('listen = "127.0.0.1', 'listen = "0.0.0.0')
        + f'[kubernetes]\nnamespace = "{NAMESPACE}"\nimage = "{os.environ["FURROW_TEST_IMAGE"]}"\n'
        + f'url = "{url}"\npod_template = "pod.yaml"\n'
    )
    furrow.start()
    return furrow


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    return sum(map(int, fields[11:13])) / os.sysconf("SC_CLK_TCK")
