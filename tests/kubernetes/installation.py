"""Two replicas of furrow from the chart, with a forge, a database and a cloud around them."""

import os
import secrets

import loopback
from cloud import Cloud
from cluster import NAMESPACE, RUNS, apply, helm, kubectl, objects, output
from servers import Postgres, start_gitea

SERVER_FILE = """\
database_url = {{ env = "DATABASE_URL" }}
encryption_key = {{ env = "FURROW_KEY" }}
workers = 2

[[forge]]
name = "gitea"
kind = "gitea"
url = "{gitea}"
token = {{ env = "GITEA_TOKEN" }}
webhook_secret = {{ env = "WEBHOOK_SECRET" }}

[[repo]]
match = "gitea/acme/*"

[[repo.credentials]]
ephemeral = true
env = {{ PG_CONN_STR = {{ env = "STATES_URL" }} }}

[[repo.credentials]]
env = {{ PG_CONN_STR = {{ env = "STATES_URL" }} }}
"""


class Installation:
    def __init__(self, stage):
        address = os.environ["FURROW_TEST_NODE_IP"]
        self.stage = stage
        self.cloud = Cloud(address)
        self.gitea = start_gitea(stage, address)
        self.webhook_secret = secrets.token_hex(16)
        postgres = Postgres(stage, address, ["furrow", "states"])
        variables = {
            "DATABASE_URL": postgres.urls["furrow"],
            "STATES_URL": postgres.urls["states"],
            "FURROW_KEY": secrets.token_hex(32),
            "GITEA_TOKEN": self.gitea.bot_token(),
            "WEBHOOK_SECRET": self.webhook_secret,
        }
        kubectl(NAMESPACE, "create", "namespace", NAMESPACE)
        kubectl(NAMESPACE, "label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted")
        apply(NAMESPACE, "Secret", "settings", stringData=variables)

    def values(self, jobs=True):
        repository, tag = os.environ["FURROW_TEST_IMAGE"].rsplit(":", 1)
        accounts = 'apply_service_account = "applier"\n' if jobs else ""
        return {
            "image": {"repository": repository, "tag": tag, "pullPolicy": "Never"},
            "replicas": 2,
            "config": SERVER_FILE.format(gitea=self.gitea.url) + accounts,
            "existingSecret": "settings",
            "files": {"notes/hello.txt": "hello\n"},
            "runs": {
                "enabled": jobs,
                "serviceAccounts": [{"name": "applier"}],
                "providerCache": {"existingClaim": "providers"},
            },
        }

    def install(self, jobs=True):
        """Or upgrades, which changes nothing if the values are the same."""
        output(helm(self.values(jobs), "upgrade", "--install"))
        if jobs:
            claim = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
            apply(RUNS, "PersistentVolumeClaim", "providers", spec=claim)
        self.await_rollout()

    def await_rollout(self):
        def rolled_out():
            for pod in objects(NAMESPACE, "pods"):
                for container in pod["status"].get("containerStatuses", []):
                    assert not container["restartCount"], f"{pod['metadata']['name']} has crashed"
            return "complete" in kubectl(NAMESPACE, "rollout", "status", "statefulset/furrow", "--watch=false")

        self.stage.until("the rollout", rolled_out, patience=180)
        url = self.url()
        self.stage.until("the Service to answer", lambda: loopback.answers(f"{url}/readyz"))

    def url(self):
        (service,) = objects(NAMESPACE, "services")
        return f"http://{service['spec']['clusterIP']}:{service['spec']['ports'][0]['port']}"
