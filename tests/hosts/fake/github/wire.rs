//! The model's objects, as GitHub writes them.

use serde_json::{Value, json};

use super::super::super::site::Place;
use super::super::model::Model;
use super::super::records::{Comment, FORK_ID, Issue, Pull, REPO_ID, Review, user_id};

pub fn state(open: bool) -> &'static str {
    if open { "open" } else { "closed" }
}

pub fn user(login: &str) -> Value {
    json!({ "id": user_id(login).unwrap(), "login": login })
}

pub fn repo(model: &Model) -> Value {
    json!({ "id": REPO_ID, "full_name": model.repo_path(), "default_branch": "main" })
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
        "user": user(pull.place.author()),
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

fn mergeable_state(model: &Model, pull: &Pull) -> &'static str {
    let statuses = model.latest_statuses(pull.head());
    let passed = |name: &String| {
        let mut runs = model.github.check_runs.iter();
        statuses.iter().any(|it| it.context == *name && it.state == "success")
            || runs.any(|run| *run == (name, Some("success")))
    };
    if !pull.checked || !pull.open {
        "unknown"
    } else if model.has_conflicts(pull) {
        "dirty"
    } else if pull.draft {
        "draft"
    } else if model.approvals_left(pull) > 0 || !model.required_checks.iter().all(passed) {
        "blocked"
    } else if statuses.iter().all(|it| it.state == "success") {
        "clean"
    } else {
        "unstable"
    }
}

pub fn review(review: &Review) -> Value {
    let state = if review.approves { "APPROVED" } else { "CHANGES_REQUESTED" };
    json!({ "user": user(&review.user), "state": state, "commit_id": review.commit })
}

pub fn comment(comment: &Comment) -> Value {
    json!({
        "id": comment.id,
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
