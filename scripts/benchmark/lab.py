"""One Gitea, and the repositories and installations of furrow that the parts measure on it."""

import os
import re
import secrets
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Optional, Union

import loopback
from gitea import ACCESS, AUTHOR, Gitea
from stage import Failure, Stage, free_port
from wires import Call, Delivery, Mailbox, Tap

RUNS = 7
WORKERS = len(os.sched_getaffinity(0))
PLAN_PATIENCE = 600
SETTINGS = """\
listen = "127.0.0.1:{port}"
data_dir = "data"
{server}
[[forge]]
name = "gitea"
kind = "gitea"
url = "{url}"
token = {{ env = "TOKEN" }}
webhook_secret = {{ env = "SECRET" }}

[[repo]]
match = "gitea/acme/*"
{repo}
"""


class Lab:
    def __init__(self, stage: Stage, binary: Path) -> None:
        self.stage, self.binary = stage, binary
        self.gitea = Gitea(stage)
        self.token, self.secret = self.gitea.bot_token(), secrets.token_hex(16)
        self.tap = Tap(int(self.gitea.url.rsplit(":", 1)[1]))
        self.mailbox = Mailbox()
        self.misses: list[str] = []
        self._rooms = 0
        self.gitea.api("POST", "/orgs", {"username": "acme"})

    def room(self, name: str) -> Path:
        self._rooms += 1
        return self.stage.room(f"{name}-{self._rooms}")

    def row(self, work: str, measured: str, target: str, is_met: bool) -> None:
        print(f"| {work} | {measured} | {target} | {'met' if is_met else 'missed'} |", flush=True)
        if not is_met:
            self.misses.append(work)

    def calls_since(self, start: float) -> list[Call]:
        return [call for call in self.tap.calls if call.at >= start]

    def settle(self, *others: int) -> None:
        """Waits until Gitea and these processes, with their children, have stopped computing."""
        last = [-1]

        def is_idle() -> bool:
            before, last[0] = last[0], sum(_ticks(pid) for pid in (self.gitea.pid, *others))
            return before == last[0] and not any(_children(pid) for pid in others)

        self.stage.until("the machine to be idle", is_idle, PLAN_PATIENCE)


class Furrow:
    """One process, with a data_dir of its own."""

    def __init__(
        self,
        lab: Lab,
        server: str = "",
        repo: str = "",
        env: Optional[Mapping[str, str]] = None,
        around: Sequence[str] = (),
    ) -> None:
        self.lab, self.port, self.home, self._around = lab, free_port(), lab.room("furrow"), around
        (self.home / "furrow.toml").write_text(
            SETTINGS.format(port=self.port, url=lab.tap.url, server=server, repo=repo)
        )
        self._env = {"TOKEN": lab.token, "SECRET": lab.secret, **(env or {})}
        self.start()

    def start(self) -> None:
        command = [*self._around, str(self.lab.binary), "serve"]
        self.pid = self.lab.stage.serve(self.home.name, command, self.home, env=self._env)
        self.lab.stage.until("furrow to start", lambda: loopback.answers(f"http://127.0.0.1:{self.port}/healthz"))

    def kill(self) -> None:
        self.lab.stage.kill(self.home.name)

    def megabytes(self, field: str) -> float:
        """`VmHWM` is its peak resident memory, and `VmRSS` the present."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6

    def cpu_seconds(self) -> tuple[float, float]:
        """With the children that have ended, and without."""
        fields = Path(f"/proc/{self.pid}/stat").read_bytes().rpartition(b")")[2].split()
        ticks = [int(field) / os.sysconf("SC_CLK_TCK") for field in fields[11:15]]
        return sum(ticks), sum(ticks[:2])

    def runs(self, task: str) -> list[int]:
        """The pull request of each such run that has succeeded, in order."""
        log = (self.lab.stage.folder / f"{self.home.name}.log").read_text()
        return [int(number) for number in re.findall(rf'/pull/(\d+).*finished task="{task}" verdict=Succeeded', log)]

    def plans_made(self) -> int:
        return len(self.runs("plan"))

    def forward(self) -> None:
        for delivery in self.lab.mailbox.take():
            self.deliver(delivery)

    def serve_until(self, what: str, is_done: Callable[[], object], patience: float = PLAN_PATIENCE) -> None:
        """Passes on each webhook meanwhile."""

        def step() -> object:
            self.forward()
            return is_done()

        self.lab.stage.until(what, step, patience)

    def deliver(self, delivery: Delivery) -> float:
        """Returns when it was acknowledged."""
        url = f"http://127.0.0.1:{self.port}/webhooks/gitea"
        status, text = loopback.request(url, "POST", delivery.body, delivery.headers)
        if status // 100 != 2:
            raise Failure(f"furrow answered a webhook with {status}: {text}")
        return time.perf_counter()

    def time_plan(self, commit: str) -> tuple[float, list[Call]]:
        """The seconds from the first held webhook's acknowledgement to the finished status, and all calls that followed."""
        lab = self.lab
        lab.settle(self.pid)
        start = time.perf_counter()
        acknowledged = [self.deliver(delivery) for delivery in lab.mailbox.take()][0]
        seconds, self.acknowledged = self.await_plan(commit) - acknowledged, acknowledged
        lab.settle(self.pid)
        for echo in lab.mailbox.take():
            self.deliver(echo)
        lab.settle(self.pid)
        return seconds, lab.calls_since(start)

    def await_plan(self, commit: str) -> float:
        at, state = self.lab.tap.finished(commit, PLAN_PATIENCE) or (0.0, "nothing")
        if state != "success":
            raise Failure(f"the plan of {commit} ended with {state}")
        return at


class Repository:
    def __init__(self, lab: Lab, files: Mapping[str, Union[str, bytes]]) -> None:
        self.lab, self._clone = lab, lab.room("repo")
        gitea, name = lab.gitea, self._clone.name
        self.path = f"/repos/acme/{name}"
        gitea.api("POST", "/orgs/acme/repos", {"name": name, "default_branch": "main", "private": True})
        for user, permission in ACCESS.items():
            gitea.api("PUT", f"{self.path}/collaborators/{user}", {"permission": permission})
        self._remote = gitea.url.replace("//", f"//{AUTHOR}:{gitea.password}@") + f"/acme/{name}.git"
        self._git("init", "--initial-branch=main")
        self.commit(files)
        self.push("main")
        lab.stage.until("Gitea to see the push", lambda: not gitea.api("GET", self.path)["empty"])
        hook = {"url": lab.mailbox.url, "secret": lab.secret, "content_type": "json"}
        events = ["push", "delete", "pull_request", "issue_comment"]
        gitea.api("POST", f"{self.path}/hooks", {"type": "gitea", "active": True, "events": events, "config": hook})

    def branch(self, name: str, files: Mapping[str, str]) -> str:
        self._git("switch", "--create", name, "main")
        return self.commit(files)

    def commit(self, files: Mapping[str, Union[str, bytes]]) -> str:
        for path, text in files.items():
            (self._clone / path).parent.mkdir(parents=True, exist_ok=True)
            (self._clone / path).write_bytes(text.encode() if isinstance(text, str) else text)
        self._git("add", "--all")
        self._git("commit", "--message", "Change")
        return self._git("rev-parse", "HEAD")

    def push(self, *branches: str) -> None:
        self._git("push", self._remote, *branches)

    def open_pull(self, branch: str) -> int:
        pull = {"head": branch, "base": "main", "title": branch}

        def opened() -> Optional[int]:
            status, _ = self.lab.gitea.attempt("GET", f"{self.path}/branches/{branch}", None, AUTHOR)
            return self.lab.gitea.api("POST", f"{self.path}/pulls", pull, AUTHOR)["number"] if status == 200 else None

        return self.lab.stage.until(f"Gitea to see {branch}", opened)

    def merge(self, number: int) -> None:
        path, gitea = f"{self.path}/pulls/{number}/merge", self.lab.gitea
        self.lab.stage.until("a merge", lambda: gitea.attempt("POST", path, {"Do": "merge"}, AUTHOR)[0] == 200)

    def propose(self, branch: str, files: Mapping[str, str]) -> str:
        """Opens a pull request, and drops the webhook of the push that came before. Returns its head."""
        head = self.branch(branch, files)
        self.push(branch)
        self.open_pull(branch)
        self._hold_until(head)
        self.lab.mailbox.held[:] = [one for one in self.lab.mailbox.held if _is_about_a_pull(one, "")]
        return head

    def amend(self, branch: str, files: Mapping[str, str]) -> str:
        """Pushes to the pull request that was opened last."""
        head = self.commit(files)
        self.push(branch)
        self._hold_until(head)
        return head

    def _hold_until(self, head: str) -> None:
        held = self.lab.mailbox.held
        self.lab.stage.until("Gitea's webhook", lambda: any(_is_about_a_pull(one, head) for one in held))

    def _git(self, *arguments: str) -> str:
        identity = ["-c", f"user.name={AUTHOR}", "-c", f"user.email={AUTHOR}@example.test", "-c", "gc.auto=0"]
        env = {"PATH": os.environ["PATH"], "HOME": str(self._clone)}
        done = subprocess.run(["git", *identity, *arguments], cwd=self._clone, env=env, capture_output=True, text=True)
        if done.returncode != 0:
            raise Failure(f"git {arguments[0]} failed: {done.stderr}")
        return done.stdout.strip()


def roots(count: int, version: object) -> dict[str, str]:
    """Roots of ten resources each."""
    resource = 'resource "terraform_data" "r{}" {{\n  input = "{}-{}"\n}}\n'
    return {f"root{n}/main.tf": "".join(resource.format(r, n, version) for r in range(10)) for n in range(count)}


def _is_about_a_pull(delivery: Delivery, head: str) -> bool:
    return delivery.headers.get("X-Gitea-Event") == "pull_request" and head.encode() in delivery.body


def _ticks(pid: int) -> int:
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    return sum(map(int, fields[11:15]))


def _children(pid: int) -> bool:
    try:
        return any(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    except OSError:
        return True
