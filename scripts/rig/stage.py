"""The temporary folder and the processes of one run, none of which outlives it."""

import ctypes
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Optional, TypeVar

T = TypeVar("T")

PATIENCE_SECONDS = 90
POLL_SECONDS = 0.2
LOG_LINES = 60
PR_SET_CHILD_SUBREAPER = 36
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Failure(Exception):
    """A step did not happen."""


class Stage:
    def __enter__(self) -> "Stage":
        # furrow's runs outlive it on purpose. This makes them our children once it has gone.
        if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
            sys.exit("This system does not let a script keep track of the processes that it starts")
        for number in STOP_SIGNALS:
            signal.signal(number, _stop)
        self._servers: dict[str, subprocess.Popen[bytes]] = {}
        self.folder = Path(tempfile.mkdtemp(prefix="furrow-stage-"))
        # Gitea may run as another user, who has to pass through.
        self.folder.chmod(0o711)
        return self

    def __exit__(self, *_: object) -> None:
        _ignore_stop_signals()
        while children := _children():
            for pid in children:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
        shutil.rmtree(self.folder)

    def room(self, name: str) -> Path:
        path = self.folder / name
        path.mkdir(mode=0o700)
        return path

    def run(self, command: list[str], home: Path, **options: Any) -> None:
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, **_isolated(home, **options))
        if done.returncode != 0:
            raise Failure(f"{command[0]} ended with status {done.returncode}:\n{done.stdout}")

    def serve(self, name: str, command: list[str], home: Path, **options: Any) -> int:
        """Returns its process id."""
        with open(self.folder / f"{name}.log", "wb") as log:
            self._servers[name] = subprocess.Popen(command, stdout=log, **_isolated(home, **options))
        return self._servers[name].pid

    def kill(self, name: str) -> None:
        server = self._servers.pop(name)
        server.kill()
        server.wait()

    def check_servers(self) -> None:
        for name, server in self._servers.items():
            if server.poll() is not None:
                raise Failure(f"{name} ended with status {server.returncode}")

    def until(self, what: str, probe: Callable[[], Optional[T]], patience: float = PATIENCE_SECONDS) -> T:
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline:
            self.check_servers()
            if found := probe():
                return found
            time.sleep(POLL_SECONDS)
        raise Failure(f"waited {patience:g} seconds for {what}")

    def logs(self) -> str:
        text = ""
        for name in self._servers:
            lines = (self.folder / f"{name}.log").read_text(errors="replace").splitlines(keepends=True)
            text += f"The end of {name}'s log:\n{''.join(lines[-LOG_LINES:])}\n"
        return text


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def unprivileged(home: Path) -> dict[str, Any]:
    """Options for a server that refuses to run as root. Under root it gets `home`, and runs as `nobody`."""
    if os.geteuid() != 0:
        return {"env": {"USER": pwd.getpwuid(os.geteuid()).pw_name}}
    nobody = pwd.getpwnam("nobody")
    for path in (home, *home.iterdir()):
        os.chown(path, nobody.pw_uid, nobody.pw_gid)
    return {"env": {"USER": "nobody"}, "user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _isolated(home: Path, env: Optional[dict[str, str]] = None, **options: Any) -> dict[str, Any]:
    """Keeps the user's proxies, git settings and cloud credentials, and Ctrl-C, away from a child."""
    return dict(
        cwd=home,
        env={"PATH": os.environ["PATH"], "HOME": str(home), **(env or {})},
        stdin=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        **options,
    )


def _stop(number: int, _frame: object) -> None:
    _ignore_stop_signals()
    sys.exit(128 + number)


def _ignore_stop_signals() -> None:
    """A second Ctrl-C must not cut the clearing up short."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _children() -> list[int]:
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            _state, parent, *_ = Path("/proc", pid, "stat").read_bytes().rpartition(b")")[2].split()
        except OSError:
            continue
        if int(parent) == os.getpid():
            found.append(int(pid))
    return found
