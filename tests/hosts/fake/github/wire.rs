//! The model's objects, as GitHub writes them.

use serde_json::{Value, json};

use super::super::super::site::Place;
use super::super::model::Model;
use super::super::records::{Comment, FORK_ID, Issue, LabelEvent, Pull, REPO_ID, Review, user_id};

pub fn state(open: bool) -> &'static str {
    if open { "open" } else { "closed" }
}

pub fn user(login: &str) -> Value {
    json!({ "id": user_id(login).unwrap(), "login": login })
}

pub fn repo(model: &Model) -> Value {
    json!({
        "id": REPO_ID,
        "full_name": model.repo_path(),
        "default_branch": "main",
        "has_issues": model.has_issues,
        "private": !model.is_public,
    })
}

/// As in a list or a webhook.
pub fn pull(model: &Model, pull: &Pull) -> Value {
    let (owner, head_repo) = match pull.place {
        Place::Origin => ("acme", repo(model)),
        Place::Fork if model.git.has_fork() => ("reader", json!({ "id": FORK_ID })),
        Place::Fork => ("unknown", Value::Null),
    };
    let test_merge = "7e57".repeat(10);
    json!({
        "id": 9000 + pull.number,
        "number": pull.number,
        "state": state(pull.open),
        "draft": pull.draft,
        "labels": Vec::from_iter(pull.labels().into_iter().map(|name| json!({ "name": name }))),
        "user": user(&pull.author),
        "html_url": format!("{}/{}/pull/{}", model.origin, model.repo_path(), pull.number),
        "head": {
            "label": format!("{owner}:{}", pull.branch),
            "ref": pull.branch,
            "sha": pull.head(),
            "repo": head_repo,
        },
        "base": { "ref": pull.base, "repo": repo(model) },
        "merged_at": pull.merge.as_ref().map(|_| pull.updated_at),
        "merge_commit_sha": pull.merge.as_ref().map_or(&test_merge, |(_, commit)| commit),
        "updated_at": pull.updated_at,
    })
}

pub fn pull_in_full(model: &Model, it: &Pull) -> Value {
    let state = mergeable_state(model, it);
    let mut full = pull(model, it);
    full["merged"] = json!(it.merge.is_some());
    full["mergeable"] = json!((state != "unknown").then_some(state != "dirty"));
    full["mergeable_state"] = json!(state);
    full
}

pub fn mergeable_state(model: &Model, pull: &Pull) -> &'static str {
    let statuses = model.latest_statuses(pull.head());
    let passed = |name: &String| model.has_passed(pull.head(), name);
    if !model.is_checked(pull) || !pull.open {
        "unknown"
    } else if model.has_conflicts(pull) {
        "dirty"
    } else if pull.draft {
        "draft"
    } else if model.approvals_left(pull) > 0
        || !model.required_checks.iter().all(passed)
        || model.github.rules.iter().any(|rule| !is_about_methods(rule))
    {
        "blocked"
    } else if statuses.iter().all(|it| it.state == "success") {
        "clean"
    } else {
        "unstable"
    }
}

fn is_about_methods(rule: &Value) -> bool {
    rule["type"] == "required_linear_history" || rule["parameters"]["allowed_merge_methods"].is_array()
}

pub fn label_event(event: &LabelEvent) -> Value {
    let kind = if event.is_on { "labeled" } else { "unlabeled" };
    json!({ "id": event.id, "event": kind, "actor": user(&event.user), "label": { "name": event.label } })
}

pub fn review(review: &Review) -> Value {
    let state = if review.approves { "APPROVED" } else { "CHANGES_REQUESTED" };
    json!({
        "id": review.id,
        "node_id": format!("node-{}", review.id),
        "user": user(&review.user),
        "body": review.body,
        "state": state,
        "commit_id": review.commit,
        "submitted_at": review.at,
    })
}

pub fn comment(comment: &Comment) -> Value {
    json!({
        "id": comment.id,
        "node_id": format!("node-{}", comment.id),
        "user": user(&comment.author),
        "body": comment.body,
        "created_at": comment.created_at,
        "updated_at": comment.updated_at,
    })
}

pub fn issue(issue: &Issue) -> Value {
    json!({
        "number": issue.number,
        "user": user(&issue.author),
        "title": issue.title,
        "body": (!issue.body.is_empty()).then_some(&issue.body),
        "state": state(issue.open),
        "updated_at": issue.updated_at,
    })
}
