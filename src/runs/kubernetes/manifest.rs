//! The Job and the Secret of one run. No I/O.
//!
//! A pod is furrow's defaults, then the operator's template, then what a run cannot do without.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use crate::config::Kubernetes;
use crate::identity::Phase;
use crate::pod::protocol::{NAME_VARIABLE, SECRET_DIR, TOKEN_FILE, URL_VARIABLE};
use crate::runner::GRACE;

/// The image's user.
const USER: u32 = 10001;
/// How long a pod that has ended its run waits for any replica to take the result.
const LONGEST_OUTAGE: Duration = Duration::from_secs(24 * 3600);
/// furrow deletes a Job itself. This is for one whose store is gone.
const KEPT_AFTER_END: Duration = Duration::from_secs(24 * 3600);
/// The time to send a result, after the engine has stopped.
const TIME_TO_REPORT: Duration = Duration::from_secs(60);

pub struct JobSpec<'a> {
    pub name: &'a str,
    pub run: &'a str,
    pub repository: &'a str,
    pub project: &'a str,
    pub phase: Phase,
    /// Whether it may change a state.
    pub writes: bool,
    pub time_limit: Duration,
    pub service_account: Option<&'a str>,
    /// A pod has the service's path, since a plan applies only where it was made.
    pub data_dir: &'a Path,
}

pub fn job(settings: &Kubernetes, run: &JobSpec) -> Value {
    let metadata = json!({
        "labels": {
            "app.kubernetes.io/name": "furrow",
            "app.kubernetes.io/component": "run",
            "furrow/run": run.run,
            "furrow/phase": run.phase.to_string(),
        },
        "annotations": { "furrow/repository": run.repository, "furrow/project": run.project },
    });
    let mut pod = default_pod(run);
    merge(&mut pod, &Value::Object(settings.pod_template.clone()));
    merge(&mut pod, &json!({ "metadata": metadata, "spec": { "restartPolicy": "Never" } }));
    for generated in ["name", "namespace"] {
        merge(&mut pod["metadata"], &json!({ generated: null }));
    }
    complete(&mut pod["spec"], settings, run);

    let deadline = settings.start_timeout.duration() + run.time_limit + LONGEST_OUTAGE;
    let mut job = json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata,
        "spec": {
            "backoffLimit": 0,
            "activeDeadlineSeconds": deadline.as_secs(),
            "ttlSecondsAfterFinished": KEPT_AFTER_END.as_secs(),
            "template": pod,
        },
    });
    job["metadata"]["name"] = json!(run.name);
    job
}

/// It meets the `restricted` Pod Security Standard.
fn default_pod(run: &JobSpec) -> Value {
    let grace = if run.writes { GRACE + TIME_TO_REPORT } else { TIME_TO_REPORT };
    json!({
        "metadata": {
            "annotations": { "cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true" },
        },
        "spec": {
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": grace.as_secs(),
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": USER,
                "fsGroup": USER,
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": { "type": "RuntimeDefault" },
            },
        },
    })
}

fn complete(pod: &mut Value, settings: &Kubernetes, run: &JobSpec) {
    if let Some(account) = run.service_account {
        pod["serviceAccountName"] = json!(account);
    }
    if pod["serviceAccountName"].is_null() && pod["automountServiceAccountToken"].is_null() {
        pod["automountServiceAccountToken"] = json!(false);
    }
    let mut containers = pod["containers"].as_array().cloned().unwrap_or_default();
    let given = containers.extract_if(.., |container| container["name"] == Kubernetes::CONTAINER).next();
    let mut own = json!({
        "name": Kubernetes::CONTAINER,
        "image": settings.image,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": { "drop": ["ALL"] },
        },
    });
    given.iter().for_each(|given| merge(&mut own, given));
    if own["resources"].is_null() {
        // A node that is short of disk first evicts the pods that use more than they have asked for.
        own["resources"] = json!({ "requests": { "cpu": "250m", "memory": "512Mi", "ephemeral-storage": "2Gi" }, "limits": { "memory": "2Gi" } });
    }
    own["args"] = json!(["pod"]);
    push(&mut own["env"], json!({ "name": URL_VARIABLE, "value": format!("{}/pods/{}", settings.url, run.name) }));
    push(
        &mut own["env"],
        json!({ "name": NAME_VARIABLE, "valueFrom": { "fieldRef": { "fieldPath": "metadata.name" } } }),
    );
    for (name, path, kind, source) in [
        ("furrow-data", json!(run.data_dir), "emptyDir", json!({})),
        ("furrow-tmp", json!("/tmp"), "emptyDir", json!({})),
        ("furrow-token", json!(SECRET_DIR), "secret", json!({ "secretName": run.name })),
    ] {
        // The template may bring a volume of its own for that place.
        if !own["volumeMounts"].as_array().into_iter().flatten().any(|mount| mount["mountPath"] == path) {
            push(&mut own["volumeMounts"], json!({ "name": name, "mountPath": path }));
            push(&mut pod["volumes"], json!({ "name": name, kind: source }));
        }
    }
    containers.insert(0, own);
    pod["containers"] = json!(containers);
}

/// Kubernetes deletes it with the Job, whose `uid` is `owner`.
pub fn secret(name: &str, owner: &str, token: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {
            "name": name,
            "labels": { "app.kubernetes.io/name": "furrow", "app.kubernetes.io/component": "run" },
            "ownerReferences": [{ "apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": owner }],
        },
        "immutable": true,
        "stringData": { TOKEN_FILE: token },
    })
}

/// As a JSON merge patch: tables are merged, `null` removes a key, and anything else replaces.
fn merge(base: &mut Value, patch: &Value) {
    match (base.as_object_mut(), patch.as_object()) {
        (Some(base), Some(patch)) => patch.iter().for_each(|(key, value)| match value {
            Value::Null => drop(base.remove(key)),
            _ => merge(base.entry(key).or_insert(Value::Null), value),
        }),
        _ => base.clone_from(patch),
    }
}

fn push(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Period;

    fn pod(template: Value, service_account: Option<&str>) -> Value {
        let settings = Kubernetes {
            namespace: "runs".into(),
            image: "furrow:1".into(),
            url: "http://furrow".into(),
            pod_template: template.as_object().unwrap().clone(),
            start_timeout: Period::seconds(60),
        };
        let (data_dir, time_limit, phase) = (Path::new("/data"), Duration::from_secs(60), Phase::Apply);
        let run = JobSpec {
            name: "j",
            run: "r",
            repository: "a/b",
            project: "p",
            phase,
            writes: true,
            time_limit,
            service_account,
            data_dir,
        };
        let job = job(&settings, &run);
        assert_eq!(job["spec"]["backoffLimit"], 0);
        job["spec"]["template"].clone()
    }

    #[test]
    fn a_template_changes_the_defaults_but_not_what_keeps_a_run_single_and_confined() {
        let template = json!({
            "metadata": { "name": "mine", "labels": { "team": "a", "app.kubernetes.io/component": "other" } },
            "spec": {
                "restartPolicy": "OnFailure",
                "securityContext": { "runAsUser": null },
                "containers": [
                    { "name": "proxy", "image": "proxy:1" },
                    { "name": "run", "args": ["serve"], "resources": {}, "volumeMounts": [{ "name": "big", "mountPath": "/tmp" }] },
                ],
            },
        });
        let (plain, own) = (pod(json!({}), None), pod(template, Some("apply")));
        for (pointer, by_default, with_template) in [
            ("/metadata/name", json!(null), json!(null)),
            ("/metadata/labels/team", json!(null), json!("a")),
            ("/metadata/labels/app.kubernetes.io~1component", json!("run"), json!("run")),
            ("/spec/restartPolicy", json!("Never"), json!("Never")),
            ("/spec/automountServiceAccountToken", json!(false), json!(null)),
            ("/spec/serviceAccountName", json!(null), json!("apply")),
            ("/spec/securityContext/runAsUser", json!(10001), json!(null)),
            ("/spec/securityContext/runAsNonRoot", json!(true), json!(true)),
            ("/spec/containers/0/args", json!(["pod"]), json!(["pod"])),
            ("/spec/containers/0/image", json!("furrow:1"), json!("furrow:1")),
            ("/spec/containers/0/resources/limits/memory", json!("2Gi"), json!(null)),
            ("/spec/containers/1", json!(null), json!({ "name": "proxy", "image": "proxy:1" })),
            ("/spec/volumes/1/name", json!("furrow-tmp"), json!("furrow-token")),
        ] {
            let at = |pod: &Value| pod.pointer(pointer).cloned().unwrap_or_default();
            assert_eq!((at(&plain), at(&own)), (by_default, with_template), "{pointer}");
        }
    }
}
