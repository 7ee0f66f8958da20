//! Decides from what the cluster says of a silent pod whether to go on waiting, and words why not. No I/O.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use crate::config::Kubernetes;
use crate::plan::Diagnostic;

/// A registry may fail once. The kubelet has tried several times when it has had a pod for this long.
const PULL_PATIENCE: Duration = Duration::from_secs(120);
/// From here on, the live log says that a pod is silent.
const NOTICED: Duration = Duration::from_secs(30);
/// A pod that was deleted by force may still be sending its result.
const LAST_WORDS: Duration = Duration::from_secs(10);
/// A node that answers removes a pod well within this of its time.
const NODE_PATIENCE: Duration = Duration::from_secs(60);
const PULL_FAILURES: [&str; 3] = ["ErrImagePull", "ImagePullBackOff", "RegistryUnavailable"];
const BAD_IMAGES: [&str; 2] = ["InvalidImageName", "ErrImageNeverPull"];
const MESSAGE_LIMIT: usize = 1_000;

pub enum PodState {
    Exists(Value),
    /// With why the Job's controller cannot make it, if it has said so.
    NoPodYet(Option<String>),
    Gone,
}

pub struct Wait {
    /// Whether a pod has taken the work.
    pub is_taken: bool,
    /// Since the Job was made or its pod was last heard from, while furrow was there to hear it.
    pub silence: Duration,
    /// The longest silence to put up with.
    pub limit: Duration,
    pub now: Timestamp,
}

#[derive(Debug, PartialEq)]
pub enum Outlook {
    /// With what it waits for, if that is known.
    KeepWaiting(Option<String>),
    Lost(Diagnostic),
}

pub fn diagnose(state: &PodState, wait: &Wait) -> Outlook {
    let is_overdue = wait.silence >= wait.limit;
    let stuck = |summary: &str, said: String, remedy: &str, is_hopeless: bool| match is_overdue || is_hopeless {
        true => Outlook::Lost(cause(summary, &said, remedy)),
        false => Outlook::KeepWaiting(Some(format!("{summary} yet: {said}"))),
    };
    let pod = match state {
        PodState::Gone if wait.is_taken && wait.silence < LAST_WORDS => return Outlook::KeepWaiting(None),
        PodState::Gone => return Outlook::Lost(why_stopped(&Value::Null)),
        PodState::NoPodYet(Some(why)) => {
            let remedy = "The operator can check the pod template, the service account and the namespace's quota.";
            return stuck("The run's pod could not be created", why.clone(), remedy, !may_pass(why));
        }
        PodState::NoPodYet(None) => &Value::Null,
        PodState::Exists(pod) => pod,
    };
    let status = &pod["status"];
    if matches!(status["phase"].as_str(), Some("Failed" | "Succeeded")) || own_ending(pod).is_object() {
        return Outlook::Lost(why_stopped(pod));
    }
    let time = |value: &Value| value.as_str()?.parse::<Timestamp>().ok();
    let due = time(&pod["metadata"]["deletionTimestamp"]);
    if wait.is_taken {
        return match due.is_some_and(|due| due + NODE_PATIENCE < wait.now && wait.silence >= NODE_PATIENCE)
            || is_overdue
        {
            true => Outlook::Lost(cause(
                "The run's pod stopped answering",
                "",
                "Its node or the network may be down. If it is still running, it stops when it next reaches furrow.",
            )),
            false => Outlook::KeepWaiting((wait.silence >= NOTICED).then(|| {
                format!(
                    "furrow does not hear from the run's pod. Its log may say why: {}",
                    text(&pod["metadata"]["name"])
                )
            })),
        };
    }
    if due.is_some() {
        return Outlook::Lost(why_stopped(pod));
    }
    if let Some(scheduled) = condition(pod, "PodScheduled", "False") {
        let remedy = "The operator can add nodes, or change the pod template's requests.";
        return stuck("The run's pod could not be scheduled", text(&scheduled["message"]), remedy, false);
    }
    let has_had_time = time(&status["startTime"]).is_some_and(|start| start + PULL_PATIENCE <= wait.now);
    for waiting in containers(pod).map(|container| &container["state"]["waiting"]) {
        let (reason, said) = (waiting["reason"].as_str().unwrap_or_default(), text(&waiting["message"]));
        if PULL_FAILURES.contains(&reason) || BAD_IMAGES.contains(&reason) {
            let is_hopeless = BAD_IMAGES.contains(&reason) || has_had_time;
            let remedy =
                "The operator can check `image` under [kubernetes], and the pod template's `imagePullSecrets`.";
            return stuck("The run's pod could not pull its image", said, remedy, is_hopeless);
        }
        if !said.is_empty() {
            let remedy = "The operator can check the pod template.";
            return stuck("The run's pod could not start", said, remedy, has_had_time);
        }
    }
    let remedy = "The operator can check the pod template's volumes, or raise `start_timeout` under [kubernetes].";
    if is_overdue {
        Outlook::Lost(cause("The run's pod did not start in time", "", remedy))
    } else {
        Outlook::KeepWaiting(None)
    }
}

/// Whether a pod that was refused may be allowed later.
fn may_pass(why: &str) -> bool {
    !["violates PodSecurity", "is invalid", "must specify"].iter().any(|sign| why.contains(sign))
}

/// Why a pod has ended, or has been told to. `Null` is one that is gone.
pub fn why_stopped(pod: &Value) -> Diagnostic {
    let (status, ending) = (&pod["status"], own_ending(pod));
    let disruption = condition(pod, "DisruptionTarget", "True").or(Some(status).filter(|it| it["reason"].is_string()));
    if containers(pod).any(|container| container["state"]["terminated"]["reason"] == "OOMKilled") {
        let own = list(&pod["spec"]["containers"]).find(|container| container["name"] == Kubernetes::CONTAINER);
        let limit = own.and_then(|own| own["resources"]["limits"]["memory"].as_str());
        let remedy = match limit {
            Some(limit) => format!("Its limit is {limit}. The operator can raise it in the pod template."),
            None => "Its node ran out. The operator can raise the pod template's memory request.".to_owned(),
        };
        cause("The run's pod was killed for using too much memory", "", &remedy)
    } else if let Some(disruption) = disruption {
        let summary = match disruption["reason"].as_str() {
            Some(reason) if reason.starts_with("OutOf") || reason == "DeadlineExceeded" => {
                "The run's pod was ended by its node"
            }
            _ => "The run's pod was evicted",
        };
        cause(summary, &format!("{}: {}", text(&disruption["reason"]), text(&disruption["message"])), "")
    } else if pod.is_null() || pod["metadata"]["deletionTimestamp"].is_string() {
        cause("The run's pod was deleted", "", "")
    } else {
        let failed = containers(pod).map(|it| &it["state"]["terminated"]).find(|it| it["exitCode"].as_i64() > Some(0));
        let ending = Some(ending).filter(|it| it.is_object()).or(failed).unwrap_or(ending);
        let summary = match ending["exitCode"].as_i64() {
            Some(code) => format!("The run's pod ended without a result, with exit code {code}"),
            None => "The run's pod was told to stop".to_owned(),
        };
        // Without a termination message this is the end of the container's log, whose last line says why.
        cause(&summary, text(&ending["message"]).lines().last().unwrap_or_default(), "")
    }
}

fn cause(summary: &str, said: &str, remedy: &str) -> Diagnostic {
    Diagnostic::error(summary, format!("{}\n\n{remedy}", &said[..said.floor_char_boundary(MESSAGE_LIMIT)]).trim())
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().trim().to_owned()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    list(&pod["status"]["initContainerStatuses"]).chain(list(&pod["status"]["containerStatuses"]))
}

fn own_ending(pod: &Value) -> &Value {
    containers(pod)
        .find(|it| it["name"] == Kubernetes::CONTAINER)
        .map_or(&Value::Null, |own| &own["state"]["terminated"])
}

fn condition<'a>(pod: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    list(&pod["status"]["conditions"]).find(|condition| condition["type"] == kind && condition["status"] == status)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_fate_of_a_pod_is_told_with_its_cause_and_none_too_early() {
        let pod = |status: Value| {
            PodState::Exists(json!({
                "spec": { "containers": [{ "name": "run", "resources": { "limits": { "memory": "2Gi" } } }] },
                "status": status,
            }))
        };
        let own = |state: Value| pod(json!({ "containerStatuses": [{ "name": "run", "state": state }] }));
        let deleted = |at: &str| PodState::Exists(json!({ "metadata": { "deletionTimestamp": at } }));
        let unscheduled =
            || pod(json!({ "conditions": [{ "type": "PodScheduled", "status": "False", "message": "0/3 nodes" }] }));
        let unpulled = |on_node_since: &str| {
            let waiting = json!({ "waiting": { "reason": "ImagePullBackOff", "message": "not found" } });
            pod(json!({ "startTime": on_node_since, "containerStatuses": [{ "name": "run", "state": waiting }] }))
        };
        let preempted = json!({ "type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler", "message": "priority" });
        let refused = |why: &str| PodState::NoPodYet(Some(why.into()));
        for (state, is_taken, seconds, expected) in [
            (PodState::NoPodYet(None), false, 5, "waits"),
            (PodState::NoPodYet(None), false, 900, "did not start in time"),
            (refused("exceeded quota"), false, 5, "waits: The run's pod could not be created yet: exceeded quota"),
            (refused("violates PodSecurity"), false, 5, "could not be created|violates"),
            (unscheduled(), false, 800, "waits: The run's pod could not be scheduled yet: 0/3 nodes"),
            (unscheduled(), false, 900, "could not be scheduled|0/3 nodes"),
            (unpulled("1970-01-01T00:59:00Z"), false, 800, "waits: The run's pod could not pull"),
            (unpulled("1970-01-01T00:58:00Z"), false, 120, "could not pull its image|not found"),
            (own(json!({ "waiting": { "reason": "ContainerCreating" } })), false, 800, "waits"),
            (
                own(json!({ "terminated": { "exitCode": 1, "message": "waiting\nfurrow: no route\n" } })),
                false,
                5,
                "exit code 1|furrow: no route",
            ),
            (
                own(json!({ "terminated": { "exitCode": 137, "reason": "OOMKilled" } })),
                true,
                5,
                "too much memory|Its limit is 2Gi.",
            ),
            (
                pod(json!({ "phase": "Failed", "reason": "Evicted", "message": "low on memory" })),
                true,
                5,
                "was evicted|Evicted: low on memory",
            ),
            (
                pod(json!({ "phase": "Failed", "conditions": [preempted] })),
                true,
                5,
                "was evicted|PreemptionByScheduler: priority",
            ),
            (own(json!({ "running": {} })), true, 800, "waits: furrow does not hear"),
            (own(json!({ "running": {} })), true, 900, "stopped answering"),
            (deleted("1970-01-01T01:00:00Z"), true, 800, "waits"),
            (deleted("1970-01-01T00:50:00Z"), true, 800, "stopped answering"),
            (deleted("1970-01-01T01:00:00Z"), false, 5, "was deleted"),
            (PodState::Gone, true, 5, "waits"),
            (PodState::Gone, true, 10, "was deleted"),
        ] {
            let (silence, limit) = (Duration::from_secs(seconds), Duration::from_secs(900));
            let said = match diagnose(
                &state,
                &Wait { is_taken, silence, limit, now: Timestamp::from_second(3600).unwrap() },
            ) {
                Outlook::KeepWaiting(why) => format!("waits: {}", why.unwrap_or_default()),
                Outlook::Lost(cause) => format!("{}|{}", cause.summary, cause.detail),
            };
            assert!(
                said.contains(expected) && said.starts_with("waits") == expected.starts_with("waits"),
                "{expected}: {said}"
            );
        }
    }
}
