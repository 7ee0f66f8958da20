"""Gitea and PostgreSQL, at an address that pods can reach."""

import secrets

import gitea
from stage import free_port, unprivileged


def start_gitea(stage, address):
    gitea.SETTINGS = (
        gitea.SETTINGS.replace("HTTP_ADDR = 127.0.0.1", "HTTP_ADDR = 0.0.0.0")
        .replace("ROOT_URL = http://127.0.0.1", f"ROOT_URL = http://{address}")
        .replace("ALLOWED_HOST_LIST = loopback", "ALLOWED_HOST_LIST = private")
    )
    server = gitea.Gitea(stage)
    server.url = server.url.replace("127.0.0.1", address)
    server.api("POST", "/orgs", {"username": "acme"})
    return server


class Postgres:
    def __init__(self, stage, address, databases):
        port = free_port()
        # furrow refuses to give a run the password of its own database.
        passwords = {name: secrets.token_hex(12) for name in databases}
        self.urls = {
            name: f"postgres://{name}:{password}@{address}:{port}/{name}?sslmode=disable"
            for name, password in passwords.items()
        }
        home = stage.room("postgres")
        (home / "hba.conf").write_text("host all all all scram-sha-256\n")
        setup = "CREATE USER {0} PASSWORD '{1}'\nCREATE DATABASE {0} OWNER {0}\n"
        (home / "setup.sql").write_text("".join(setup.format(*login) for login in passwords.items()))
        options = unprivileged(home)
        stage.run(["initdb", "-D", "data", "-E", "UTF8", "--no-sync"], home, **options)
        stage.run(["sh", "-c", "postgres --single -D data postgres <setup.sql"], home, **options)
        settings = ["-h", address, "-p", str(port), "-k", "", "-F", "-c", f"hba_file={home}/hba.conf"]
        stage.serve("PostgreSQL", ["postgres", "-D", "data", *settings], home, **options)
        status = home / "data/postmaster.pid"
        stage.until("PostgreSQL to start", lambda: status.exists() and "ready" in status.read_text())
