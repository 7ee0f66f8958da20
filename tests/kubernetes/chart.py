"""Installs the Helm chart on a real cluster, and uses it.

    scripts/cluster python3 tests/kubernetes/chart.py [CHECK...]
"""

import json
import os
import sys
import time
import traceback
from pathlib import Path

sys.dont_write_bytecode = True
SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"
sys.path[1:1] = [str(SCRIPTS / "rig"), str(SCRIPTS / "walkthrough")]

from cluster import NAMESPACE, RUNS, account, attempt, helm, kubectl, objects, output
from installation import Installation
from repository import Repository
from stage import Failure, Stage

ACCOUNT = f"system:serviceaccount:{NAMESPACE}:furrow"


def values(furrow):
    """Every template gives what the API server accepts, and mistakes are refused by name."""
    good = furrow.values()
    egress = {"to": [{"ipBlock": {"cidr": "10.1.0.0/16"}}], "ports": [{"port": 443}]}
    mount = {"name": "extra", "mountPath": "/extra"}
    pod = {"nodeSelector": {"pool": "runs"}, "containers": [{"name": "run", "volumeMounts": [mount]}]}
    everything = {
        **good,
        "image": {**good["image"], "pullSecrets": ["registry"]},
        "extraEnv": [{"name": "FURROW_LOG", "value": "debug"}],
        "extraVolumes": [{"name": "extra", "emptyDir": {}}],
        "extraVolumeMounts": [mount],
        "podLabels": {"team": "platform"},
        "podAnnotations": {"team": "platform"},
        "tolerations": [{"operator": "Exists"}],
        "persistence": {"storageClass": "fast"},
        "ingress": {"enabled": True, "className": "edge", "host": "furrow.example.test", "tlsSecret": "tls"},
        "runs": {
            **good["runs"],
            # A dry run needs a namespace that exists.
            "namespace": "default",
            "podTemplate": {"spec": pod},
            "networkPolicy": {"extraEgress": [egress]},
        },
    }
    manifests = output(helm(everything, "template"))
    dry_run = ["--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-", "--output=name"]
    made = output(attempt("kubectl", "apply", *dry_run, stdin=manifests))
    assert len(made.split()) == 11, made
    for text in ("10.1.0.0/16", "pool: runs", "memory: 2Gi", "claimName: providers"):
        assert text in manifests, text

    mistakes = [
        ({"replica": 2}, "replica"),
        ({"runs": {"networkPolicy": {"egress": []}}}, "egress"),
        ({"image": {}}, "set image.repository"),
        ({"config": ""}, "set config"),
        ({"config": '# database_url = "x"\n[[forge]]'}, "needs PostgreSQL"),
        ({"config": 'listen = "0.0.0.0:80"\n' + good["config"]}, "remove listen"),
        ({"config": good["config"] + "[kubernetes]"}, "remove [kubernetes]"),
        ({"files": {"pod.yaml": ""}}, "remove pod.yaml"),
        ({"runs": {"namespace": NAMESPACE}}, "must differ"),
        ({"ingress": {"enabled": True}}, "set ingress.host"),
    ]
    for mistake, words in mistakes:
        done = helm({**good, **mistake}, "template")
        assert done.returncode != 0 and words in done.stderr, (mistake, done.stderr)
    output(helm({**good, "replicas": 1, "config": "[[forge]]"}, "template"))


def conversation(furrow):
    """A plan, an apply and a preview's life, as Jobs that leave nothing behind."""
    furrow.install()
    converse(furrow, "conversation")
    await_no_runs(furrow)
    assert objects(RUNS, "events", "--field-selector=involvedObject.kind=Job"), "no Job was made"
    assert_conversation_calls(furrow, "conversation")


def permissions(furrow):
    """furrow's account can do what it needs, and no more."""
    furrow.install()
    jobs = {(verb, "batch/jobs") for verb in ("create", "get", "delete")}
    assert rights(RUNS) == jobs | {("create", "/secrets"), ("list", "/pods"), ("list", "/events")}, rights(RUNS)
    assert rights(NAMESPACE) == rights("default") == set()
    assert can(RUNS, "create", "secrets")
    for namespace in (NAMESPACE, RUNS):
        for verb in ("get", "list", "watch"):
            assert not can(namespace, verb, "secrets"), (namespace, verb)


def deleted_pod(furrow):
    """An apply whose pod is deleted is reported, and not made again."""
    furrow.install()
    with furrow.cloud.holding("/deleted/prod/create"):
        repository, pull, pod = begin_apply(furrow, "deleted")
        kubectl(RUNS, "delete", "pod", pod["metadata"]["name"], "--wait=false")
        repository.await_words(pull, "The run's pod was deleted")
    await_no_runs(furrow)
    assert "**Applied**" not in repository.said(pull), repository.said(pull)
    assert furrow.cloud.calls["/deleted/prod/create"] == 1, furrow.cloud.calls


def restart(furrow):
    """An apply outlives every replica."""
    furrow.install()
    with furrow.cloud.holding("/restart/prod/create"):
        repository, pull, pod = begin_apply(furrow, "restart")
        before = pod_ids(NAMESPACE)
        kubectl(NAMESPACE, "rollout", "restart", "statefulset/furrow")
        furrow.await_rollout()
        assert len(before) == 2 and not before & pod_ids(NAMESPACE)
        assert pod["metadata"]["uid"] in pod_ids(RUNS, "--field-selector=status.phase=Running")
    repository.await_words(pull, "**Applied**")
    await_no_runs(furrow)
    assert furrow.cloud.calls["/restart/prod/create"] == 1, furrow.cloud.calls


def without_jobs(furrow):
    """With runs.enabled off, the same conversation needs no token and no Role."""
    furrow.install(jobs=False)
    converse(furrow, "local")
    assert_conversation_calls(furrow, "local")
    assert not objects(NAMESPACE, "roles", "--all-namespaces", "--selector=app.kubernetes.io/name=furrow")
    look = "test ! -e /var/run/secrets/kubernetes.io && cat /etc/furrow/notes/hello.txt"
    assert kubectl(NAMESPACE, "exec", "furrow-0", "--", "sh", "-c", look) == "hello\n"


def converse(furrow, name):
    repository = Repository(furrow, name)
    pull = repository.propose_server("prod")
    plan = pull.plan_id()
    assert "terraform_data.server" in pull.report, pull.report
    assert not furrow.cloud.calls[f"/{name}/prod/create"]
    repository.comment(pull, f"furrow apply {plan}")
    repository.await_words(pull, "**Applied**")
    pull.expect_status("furrow/apply", "success")

    preview = repository.propose_server("preview")
    repository.await_words(preview, "was applied automatically")
    assert not furrow.cloud.calls[f"/{name}/preview/destroy"]
    repository.close(preview)
    repository.await_words(preview, "The environment is destroyed")


def assert_conversation_calls(furrow, name):
    calls = {path: count for path, count in furrow.cloud.calls.items() if path.startswith(f"/{name}/")}
    assert calls == {f"/{name}/{call}": 1 for call in ("prod/create", "preview/create", "preview/destroy")}, calls


def begin_apply(furrow, name):
    """Returns once the cloud has the call."""
    repository = Repository(furrow, name)
    pull = repository.propose_server("prod")
    repository.comment(pull, f"furrow apply {pull.plan_id()}")
    pull.until("the call to the cloud", lambda: furrow.cloud.calls[f"/{name}/prod/create"])
    # The kubelet may report the pod only after it has made the call.
    running = ["--selector=furrow/phase=apply", "--field-selector=status.phase=Running"]
    (pod,) = furrow.stage.until("the apply's pod", lambda: objects(RUNS, "pods", *running))
    assert pod["spec"]["serviceAccountName"] == "applier", pod["spec"]
    # Otherwise the NetworkPolicy would pass it by.
    (policy,) = objects(RUNS, "networkpolicies")
    assert policy["spec"]["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    return repository, pull, pod


def await_no_runs(furrow):
    furrow.stage.until("the runs' Jobs, pods and Secrets to go", lambda: not objects(RUNS, "jobs,pods,secrets"))


def pod_ids(namespace, *arguments):
    return {pod["metadata"]["uid"] for pod in objects(namespace, "pods", *arguments)}


def can(namespace, verb, resource):
    answer = attempt("kubectl", "auth", "can-i", verb, resource, "--namespace", namespace, "--as", ACCOUNT).stdout
    return {"yes": True, "no": False}[answer.strip()]


def rights(namespace):
    """What furrow's account may do beyond what any account may."""

    def of(user):
        review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview"}
        create = ["create", "--filename=-", "--output=json", "--validate=false", "--as", user]
        answer = kubectl(namespace, *create, stdin=json.dumps({**review, "spec": {"namespace": namespace}}))
        return {
            (verb, f"{group}/{resource}")
            for rule in json.loads(answer)["status"]["resourceRules"]
            for verb in rule["verbs"]
            for group in rule["apiGroups"]
            for resource in rule["resources"]
        }

    return of(ACCOUNT) - of(f"system:serviceaccount:{NAMESPACE}:default")


# The first needs a cluster without the release, and the last removes the runs' namespace.
CHECKS = [values, conversation, permissions, deleted_pod, restart, without_jobs]


def main(wanted):
    names = [check.__name__ for check in CHECKS]
    if "FURROW_TEST_NODE_IP" not in os.environ or not set(wanted) <= set(names):
        sys.exit(f"{__doc__}\nThe checks: {', '.join(names)}")
    failed = False
    with Stage() as stage:
        furrow = Installation(stage)
        for check in CHECKS:
            if wanted and check.__name__ not in wanted:
                continue
            start, verdict = time.monotonic(), "ok"
            try:
                check(furrow)
            except (AssertionError, Failure):
                failed, verdict = True, "FAILED"
                print(traceback.format_exc(), account(), stage.logs(), sep="\n")
            print(f"{check.__name__}: {verdict} in {time.monotonic() - start:.0f} s", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
