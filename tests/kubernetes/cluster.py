"""kubectl and helm, on the cluster that scripts/cluster has started."""

import json
import subprocess
from pathlib import Path

from stage import Failure

CHART = Path(__file__).resolve().parents[2] / "charts/furrow"
NAMESPACE = "furrow"
RUNS = "furrow-runs"


def attempt(*command, stdin=""):
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)


def output(done):
    if done.returncode != 0:
        raise Failure(f"{' '.join(map(str, done.args))} ended with status {done.returncode}:\n{done.stderr}")
    return done.stdout


def kubectl(namespace, *arguments, stdin=""):
    return output(attempt("kubectl", "--namespace", namespace, *arguments, stdin=stdin))


def objects(namespace, kinds, *arguments):
    return json.loads(kubectl(namespace, "get", kinds, "--output=json", *arguments))["items"]


def apply(namespace, kind, name, **body):
    manifest = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **body}
    kubectl(namespace, "apply", "--filename=-", stdin=json.dumps(manifest))


def helm(values, *command):
    return attempt("helm", *command, "furrow", CHART, "--namespace", NAMESPACE, "--values=-", stdin=json.dumps(values))


def account():
    """What helps to explain a failure."""
    commands = [
        ["get", "pods,jobs", "--all-namespaces"],
        ["get", "events", "--all-namespaces", "--field-selector=type=Warning"],
        *(
            ["logs", "--namespace", namespace, "--selector=app.kubernetes.io/name=furrow", "--prefix", "--tail=40"]
            for namespace in (NAMESPACE, RUNS)
        ),
    ]
    return "\n".join(attempt("kubectl", *command).stdout for command in commands)
