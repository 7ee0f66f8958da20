"""The sample repository. Each folder of sample/ is one commit, laid over what is on main."""

import shutil
from pathlib import Path
from typing import Any

from furrow import Furrow
from gitea import ACCESS, AUTHOR, Gitea
from pull import Pull
from stage import Stage

SAMPLE = Path(__file__).parent / "sample"
PATH = "/repos/acme/shop"


class Repository:
    def __init__(self, stage: Stage, gitea: Gitea, furrow: Furrow) -> None:
        self._stage, self._gitea = stage, gitea
        gitea.api("POST", "/orgs", {"username": "acme"})
        gitea.api("POST", "/orgs/acme/repos", {"name": "shop", "default_branch": "main"})
        for user, permission in ACCESS.items():
            gitea.api("PUT", f"{PATH}/collaborators/{user}", {"permission": permission})

        self._clone = stage.room("clone")
        self._git("init", "--initial-branch=main")
        self._git(
            "remote", "add", "origin", gitea.url.replace("//", f"//{AUTHOR}:{gitea.password}@") + "/acme/shop.git"
        )
        self._push("main", SAMPLE / "start", "Add the shop and its preview")

        hook: dict[str, Any] = {"url": furrow.webhook_url, "secret": furrow.webhook_secret, "content_type": "json"}
        events = ["push", "delete", "pull_request", "issue_comment"]
        gitea.api("POST", f"{PATH}/hooks", {"type": "gitea", "active": True, "events": events, "config": hook})

    def open_pull(self, branch: str, title: str) -> Pull:
        self._git("fetch", "origin", "main")
        self._git("switch", "--create", branch, "FETCH_HEAD")
        self._push(branch, SAMPLE / branch, title)
        opened = self._gitea.api("POST", f"{PATH}/pulls", {"head": branch, "base": "main", "title": title}, AUTHOR)
        return Pull(self._stage, self._gitea, PATH, opened)

    def _push(self, branch: str, files: Path, message: str) -> None:
        shutil.copytree(files, self._clone, dirs_exist_ok=True, copy_function=shutil.copyfile)
        self._git("add", "--all")
        self._git("commit", "--message", message)
        self._git("push", "origin", branch)
        self._stage.until(
            f"Gitea to see the branch {branch}",
            lambda: (
                not self._gitea.api("GET", PATH)["empty"]
                and self._gitea.attempt("GET", f"{PATH}/branches/{branch}", None, AUTHOR)[0] == 200
            ),
        )

    def _git(self, *arguments: str) -> None:
        identity = ["-c", f"user.name={AUTHOR}", "-c", f"user.email={AUTHOR}@example.test"]
        self._stage.run(["git", *identity, *arguments], self._clone)
