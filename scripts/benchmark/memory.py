"""How much memory a service and its runs take."""

import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Self

SAMPLE_SECONDS = 0.05


class Sampler:
    """Keeps the highest reading, in bytes, of a process and all that it has started."""

    def __init__(self, pid: int) -> None:
        self._pid, self._stop = pid, threading.Event()
        self._thread = threading.Thread(target=self._sample)
        # What the kernel cannot take back under a limit, unlike the pages of programs and other files.
        self.anonymous = 0

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def _sample(self) -> None:
        while not self._stop.wait(SAMPLE_SECONDS):
            family = [self._pid, *_descendants(self._pid)]
            self.anonymous = max(self.anonymous, sum(_field(pid, "RssAnon") for pid in family))


def _read(path: Path) -> str:
    """Nothing, for a process that has just ended."""
    try:
        return path.read_text()
    except OSError:
        return ""


def _descendants(pid: int) -> Iterator[int]:
    try:
        threads = list(Path(f"/proc/{pid}/task").iterdir())
    except OSError:
        return
    for child in (int(word) for thread in threads for word in _read(thread / "children").split()):
        yield child
        yield from _descendants(child)


def _field(pid: int, name: str) -> int:
    lines = _read(Path(f"/proc/{pid}/status")).splitlines()
    return next((int(line.split()[1]) * 1024 for line in lines if line.startswith(name)), 0)
