//! Merging through GitHub's API, where an admin passes the branch's rules without asking to.

use serde_json::{Value, json};

use super::super::super::{Merge, Role};
use super::super::http::{Answer, Call, Outcome, not_found};
use super::super::model::Model;
use super::{require, wire};

fn allows(model: &Model, how: Merge) -> bool {
    model.merge_method.is_none_or(|only| only == how)
}

fn is_ready(model: &Model, number: u64) -> bool {
    ["clean", "unstable"].contains(&wire::mergeable_state(model, model.pull(number)))
}

pub fn settings(model: &Model, number: u64) -> Value {
    json!({
        "mergeCommitAllowed": allows(model, Merge::Commit),
        "squashMergeAllowed": allows(model, Merge::Squash),
        "rebaseMergeAllowed": allows(model, Merge::Rebase),
        "pullRequest": {
            "id": format!("pull-{number}"),
            "isMergeQueueEnabled": model.has_queue,
            "isInMergeQueue": model.is_queued(number),
            "baseRef": { "refUpdateRule": null },
        },
    })
}

pub fn merge(model: &mut Model, call: &Call, caller: &str, number: u64) -> Outcome {
    let how = match call.text("merge_method") {
        "squash" => Merge::Squash,
        "rebase" => Merge::Rebase,
        _ => Merge::Commit,
    };
    let pull = model.pull(number);
    let bypasses = model.bot_role == Role::Admin && pull.open && !pull.draft && !model.has_conflicts(pull);
    if model.bot_role < Role::Writer {
        Err(not_found())
    } else if !["", pull.head()].contains(&call.text("sha")) {
        Err(Answer::error(409, "Head branch was modified. Review and try the merge again."))
    } else if !allows(model, how) {
        Err(Answer::error(405, "Merges of this kind are not allowed on this repository."))
    } else if !bypasses && (model.has_queue || !is_ready(model, number)) {
        Err(Answer::error(405, "Pull Request is not mergeable"))
    } else {
        model.merge(number, how, caller);
        Ok(Answer::ok(json!({ "merged": true })))
    }
}

pub fn enqueue(model: &mut Model, variables: &Value) -> Answer {
    let number = variables["id"].as_str().unwrap().strip_prefix("pull-").unwrap().parse().unwrap();
    let refusal = |kind, message| Answer::ok(json!({ "errors": [{ "type": kind, "message": message }] }));
    if model.bot_role < Role::Writer {
        refusal("FORBIDDEN", "Resource not accessible by integration")
    } else if variables["head"] != model.pull(number).head() || model.is_queued(number) || !is_ready(model, number) {
        refusal("UNPROCESSABLE", "Pull request cannot be added to the queue")
    } else {
        model.enqueue(number);
        Answer::ok(json!({ "data": { "enqueuePullRequest": { "clientMutationId": null } } }))
    }
}

pub fn delete_branch(model: &mut Model, name: &str) -> Outcome {
    require(model.branches.contains_key(name), "Reference does not exist")?;
    model.delete_branch(name);
    Ok(Answer::new(204, Value::Null))
}
