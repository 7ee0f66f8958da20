"""One pull request: what people do on it, and what furrow says there."""

import re
import time
from collections.abc import Callable
from typing import Any, Optional, TypeVar

from gitea import BOT, REVIEWER, Gitea
from stage import Failure, Stage
from terminal import show_comment

T = TypeVar("T")


class Pull:
    def __init__(self, stage: Stage, gitea: Gitea, repository_path: str, opened: dict[str, Any]) -> None:
        self._stage, self._gitea, self._path = stage, gitea, repository_path
        self.number: int = opened["number"]
        self.url: str = opened["html_url"]
        self._head: str = opened["head"]["sha"]
        self._bodies: dict[int, str] = {}
        self._bot_comments: list[str] = []
        self.is_shown = True

    @property
    def report(self) -> str:
        return self._bot_comments[0] if self._bot_comments else ""

    def until(self, what: str, probe: Callable[[], Optional[T]]) -> T:
        """Waits, and meanwhile prints each comment that appears or changes."""

        def look() -> Optional[T]:
            self._read_comments()
            return probe()

        return self._stage.until(f"{what} on pull request #{self.number}", look)

    def follow(self) -> None:
        """Prints comments until the process is stopped."""
        while True:
            self._stage.check_servers()
            self._read_comments()
            time.sleep(1)

    def follow_head(self) -> None:
        """Waits for Gitea to show a commit that someone else has pushed."""

        def moved() -> Optional[str]:
            head = self._gitea.api("GET", f"{self._path}/pulls/{self.number}")["head"]["sha"]
            return head if head != self._head else None

        self._head = self.until("a new head", moved)

    def plan_id(self) -> str:
        self.expect_status("furrow/plan", "success")
        return self.until("a plan to approve", lambda: re.search(r"furrow apply ([0-9a-f]{8,})", self.report))[1]

    def command(self, user: str, text: str) -> str:
        """Comments, and returns furrow's reply."""
        self._read_comments()
        known = len(self._bot_comments)
        self._gitea.api("POST", f"{self._path}/issues/{self.number}/comments", {"body": text}, user)
        return self.until(f"a reply to `{text}`", lambda: self._bot_comments[known:])[0]

    def status(self, context: str) -> Optional[str]:
        statuses = self._gitea.api("GET", f"{self._path}/commits/{self._head}/status")["statuses"] or []
        return next((status["status"] for status in statuses if status["context"] == context), None)

    def expect_status(self, context: str, wanted: str) -> None:
        def reached() -> bool:
            status = self.status(context)
            if status in ("failure", "error"):
                self.is_shown = True
                self._bodies.clear()
                self._read_comments()
                raise Failure(f"{context} failed on pull request #{self.number}")
            return status == wanted

        self.until(f"the status {wanted} of {context}", reached)
        self._read_comments()

    def merge(self) -> None:
        # Gitea refuses until its check for conflicts has run.
        path = f"{self._path}/pulls/{self.number}/merge"
        self.until("the merge", lambda: self._gitea.attempt("POST", path, {"Do": "squash"}, REVIEWER)[0] == 200)

    def _read_comments(self) -> None:
        comments = self._gitea.api("GET", f"{self._path}/issues/{self.number}/comments")
        for comment in comments:
            before = self._bodies.get(comment["id"])
            if self.is_shown and comment["body"] != before:
                show_comment(comment["user"]["login"], comment["body"], before)
            self._bodies[comment["id"]] = comment["body"]
        self._bot_comments = [comment["body"] for comment in comments if comment["user"]["login"] == BOT]
