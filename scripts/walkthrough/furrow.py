"""furrow itself, set up as an operator would: one file, a token and a webhook secret."""

import secrets
from pathlib import Path

import loopback
from gitea import Gitea
from hosting import Hosting
from stage import Failure, Stage, free_port
from terminal import narrate

SETTINGS = """\
listen = "127.0.0.1:{port}"
public_url = "http://127.0.0.1:{port}"
data_dir = "data"
admin_token = {{ env = "ADMIN_TOKEN" }}
sweep_interval = "10s"

[[forge]]
name = "gitea"
kind = "gitea"
url = "{gitea.url}"
token = {{ env = "GITEA_TOKEN" }}
webhook_secret = {{ env = "WEBHOOK_SECRET" }}

[[repo]]
match = "gitea/acme/*"
engine = "tofu"
write_paths = ["{hosting.folder}"]

[[repo.credentials]]
ephemeral = true
env = {{ TF_VAR_hosting_folder = "{hosting.folder}", TF_VAR_hosting_url = "{hosting.url}" }}
"""


class Furrow:
    def __init__(self, stage: Stage, binary: Path, gitea: Gitea, hosting: Hosting) -> None:
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.webhook_url = f"{self.url}/webhooks/gitea"
        self.webhook_secret, self.admin_token = secrets.token_hex(16), secrets.token_hex(16)
        home = stage.room("furrow")
        (home / "furrow.toml").write_text(SETTINGS.format(port=port, gitea=gitea, hosting=hosting))
        env = {"GITEA_TOKEN": gitea.bot_token(), "WEBHOOK_SECRET": self.webhook_secret, "ADMIN_TOKEN": self.admin_token}
        try:
            stage.run([str(binary), "doctor", "--config", "furrow.toml"], home, env=env)
        except Failure as checkup:
            if "FAIL  sandbox" in str(checkup):
                narrate(
                    "This machine lacks the Landlock that furrow needs (Linux 6.2), so the demo runs unconfined, with "
                    'sandbox = "off". Code that you push to it can read and change all that you can.'
                )
                (home / "furrow.toml").write_text('sandbox = "off"\n' + (home / "furrow.toml").read_text())
        stage.serve("furrow", [str(binary), "serve", "--config", "furrow.toml"], home, env=env)
        stage.until("furrow to start", lambda: loopback.answers(f"{self.url}/healthz"))

    def get(self, path: str) -> tuple[int, str]:
        return loopback.request(self.url + path, headers={"Authorization": f"Bearer {self.admin_token}"})
