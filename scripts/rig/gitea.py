"""A throwaway Gitea, its accounts and its API."""

import base64
import json
import os
import secrets
import shutil
from typing import Any

import loopback
from stage import Failure, Stage, free_port, unprivileged

ADMIN = "site-admin"
BOT = "furrow-bot"
AUTHOR = "author"
REVIEWER = "reviewer"
READER = "reader"
ACCESS = {BOT: "write", AUTHOR: "write", REVIEWER: "write", READER: "read"}

SETTINGS = """\
WORK_PATH = {home}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
; Every API call checks a password, and the default hash is slow.
PASSWORD_HASH_ALGO = pbkdf2_v1
[service]
DISABLE_REGISTRATION = true
[webhook]
ALLOWED_HOST_LIST = loopback
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[queue]
TYPE = channel
[log]
LEVEL = warn
"""


class Gitea:
    def __init__(self, stage: Stage) -> None:
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.password = secrets.token_hex(6)
        self._start(stage, port)
        for user in ACCESS:
            account = {"username": user, "email": f"{user}@example.test", "password": self.password}
            self.api("POST", "/admin/users", {**account, "must_change_password": False})

    def api(self, method: str, path: str, body: Any = None, user: str = ADMIN) -> Any:
        status, text = self.attempt(method, path, body, user)
        if status // 100 != 2:
            raise Failure(f"{method} {path} on Gitea failed with status {status}: {text}")
        return json.loads(text) if text else None

    def attempt(self, method: str, path: str, body: Any, user: str) -> tuple[int, str]:
        login = base64.b64encode(f"{user}:{self.password}".encode()).decode()
        headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
        payload = None if body is None else json.dumps(body).encode()
        return loopback.request(f"{self.url}/api/v1{path}", method, payload, headers)

    def bot_token(self) -> str:
        scopes = ["write:repository", "write:issue", "read:user", "read:organization"]
        return str(self.api("POST", f"/users/{BOT}/tokens", {"name": "furrow", "scopes": scopes}, BOT)["sha1"])

    def _start(self, stage: Stage, port: int) -> None:
        home = stage.room("gitea")
        (home / "app.ini").write_text(SETTINGS.format(home=home, port=port))
        program = shutil.which("gitea") or "gitea"
        # `nobody` may be unable to read the checkout.
        if os.geteuid() == 0:
            program = str(shutil.copy(program, home / "gitea"))
        options = unprivileged(home)

        gitea = [program, "--config", str(home / "app.ini")]
        admin = ["--username", ADMIN, "--password", self.password, "--email", f"{ADMIN}@example.test"]
        stage.run([*gitea, "migrate"], home, **options)
        stage.run(
            [*gitea, "admin", "user", "create", "--admin", "--must-change-password=false", *admin], home, **options
        )
        self.pid = stage.serve("Gitea", [*gitea, "web"], home, **options)
        stage.until("Gitea to start", lambda: loopback.answers(f"{self.url}/api/healthz"))
