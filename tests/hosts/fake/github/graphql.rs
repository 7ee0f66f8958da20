//! The answers to furrow's GraphQL queries, each of which is known by one of its fields.

use serde_json::{Value, json};

use super::super::http::{Answer, Call};
use super::super::model::Model;
use super::{merge, queue};

pub fn answer(model: &mut Model, call: &Call) -> Answer {
    let (query, variables) = (call.text("query"), &call.json["variables"]);
    let data = match () {
        _ if query.contains("enqueuePullRequest") => return merge::enqueue(model, variables),
        _ if query.contains("mergeCommitAllowed") => {
            json!({ "repository": merge::settings(model, variables["number"].as_u64().unwrap()) })
        }
        _ if query.contains("mergeQueue") => return queue::answer(model, call),
        _ if query.contains("lastEditedAt") => json!({ "node": text(model, variables["id"].as_str().unwrap()) }),
        _ if query.contains("checkSuites") => {
            json!({ "repository": { "object": { "checkSuites": { "nodes": model.github.suites } } } })
        }
        _ => json!({ "repository": { "pullRequest": reviews(model, variables["number"].as_u64().unwrap()) } }),
    };
    Answer::ok(json!({ "data": data }))
}

fn text(model: &Model, node: &str) -> Option<Value> {
    let reviews = model.pulls.iter().flat_map(|pull| &pull.reviews).map(|it| (it.id, it.is_edited));
    let mut all = model.comments.iter().map(|it| (it.id, it.is_edited)).chain(reviews);
    let (_, is_edited) = all.find(|(id, _)| node == format!("node-{id}"))?;
    Some(json!({ "lastEditedAt": is_edited.then(|| model.now()) }))
}

fn reviews(model: &Model, number: u64) -> Value {
    let pull = model.pull(number);
    let decision = match (model.required_approvals, model.approvals_left(pull)) {
        _ if model.github.rulesets => None,
        (0, _) => None,
        (_, 0) => Some("APPROVED"),
        _ => Some("REVIEW_REQUIRED"),
    };
    let by_writers = pull.approvers().into_iter().filter(|user| *user != "reader");
    let threads = vec![json!({ "isResolved": false }); model.github.unresolved_threads];
    json!({
        "reviewDecision": decision,
        "latestOpinionatedReviews": { "nodes": Vec::from_iter(by_writers.map(|_| json!({ "state": "APPROVED" }))) },
        "reviewThreads": { "pageInfo": { "hasNextPage": false }, "nodes": threads },
    })
}
