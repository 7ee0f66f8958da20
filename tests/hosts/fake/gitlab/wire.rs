//! The model's objects, as GitLab writes them.

use serde_json::{Value, json};

use super::super::super::Merge;
use super::super::super::site::Place;
use super::super::model::Model;
use super::super::records::{Comment, FORK_ID, Issue, LabelEvent, Pull, REPO_ID, Status, user_id};
use super::pipelines::{Ci, Pipeline};

pub fn state(open: bool) -> &'static str {
    if open { "opened" } else { "closed" }
}

pub fn request_state(pull: &Pull) -> &'static str {
    if pull.merge.is_some() { "merged" } else { state(pull.open) }
}

pub fn user(login: &str) -> Value {
    json!({ "id": user_id(login).unwrap(), "username": login })
}

pub fn project(model: &Model) -> Value {
    json!({
        "id": REPO_ID,
        "path_with_namespace": model.repo_path(),
        "default_branch": "main",
        "visibility": if model.is_public { "public" } else { "private" },
        "repository_access_level": "enabled",
        "issues_access_level": if model.has_issues { "enabled" } else { "disabled" },
        "allow_merge_on_skipped_pipeline": model.gitlab.merges_if_skipped,
        "merge_method": if model.merge_method == Some(Merge::Rebase) { "ff" } else { "merge" },
        "squash_option": match model.merge_method {
            None => "default_off",
            Some(Merge::Squash) => "always",
            Some(_) => "never",
        },
        "merge_pipelines_enabled": model.has_queue,
        "merge_trains_enabled": model.has_queue,
    })
}

/// As in a list.
pub fn request(model: &Model, pull: &Pull) -> Value {
    // A fast-forward leaves neither kind of commit.
    let made_by = |wanted| pull.merge.as_ref().filter(|(how, _)| *how == wanted).map(|(_, sha)| sha);
    json!({
        "id": 9000 + pull.number,
        "iid": pull.number,
        "state": request_state(pull),
        "draft": pull.draft,
        "labels": pull.labels(),
        "squash_on_merge": model.merge_method.map_or(model.gitlab.squashes, |how| how == Merge::Squash),
        "author": user(&pull.author),
        "web_url": format!("{}/gitlab/{}/-/merge_requests/{}", model.origin, model.repo_path(), pull.number),
        "sha": pull.head(),
        "source_branch": pull.branch,
        "target_branch": pull.base,
        "source_project_id": match pull.place {
            Place::Origin => Some(REPO_ID),
            Place::Fork => model.git.has_fork().then_some(FORK_ID),
        },
        "target_project_id": REPO_ID,
        "merge_commit_sha": made_by(Merge::Commit),
        "squash_commit_sha": made_by(Merge::Squash),
        "updated_at": pull.updated_at,
    })
}

pub fn request_in_full(model: &Model, pull: &Pull) -> Value {
    let conflicts = model.has_conflicts(pull);
    let mut full = request(model, pull);
    full["has_conflicts"] = json!(conflicts);
    full["blocking_discussions_resolved"] = json!(true);
    full["detailed_merge_status"] = json!(merge_status(model, pull, conflicts));
    full["head_pipeline"] = json!(model.head_pipeline(pull).map(|it| pipeline(model, it)));
    full
}

pub fn pipeline(model: &Model, pipeline: &Pipeline) -> Value {
    let is_of_request = pipeline.git_ref.starts_with("refs/");
    json!({
        "id": pipeline.id,
        "sha": pipeline.sha,
        "project_id": pipeline.project,
        "ref": pipeline.git_ref,
        "source": if pipeline.ci.is_none() { "external" } else if is_of_request { "merge_request_event" } else { "web" },
        "status": model.state_of(pipeline),
        "yaml_errors": (pipeline.ci == Some(Ci::Invalid)).then_some("jobs config should contain at least one job"),
        "created_at": pipeline.created_at,
    })
}

impl Model {
    /// Whether GitLab would let someone merge it now.
    pub fn lets_merge(&self, number: u64) -> bool {
        merge_status(self, self.pull(number), false) == "mergeable"
    }
}

/// Only the first obstacle is named. Requiring any check means that the pipeline must succeed.
fn merge_status(model: &Model, pull: &Pull, conflicts: bool) -> &'static str {
    let pipeline_passed = model.head_pipeline(pull).map(|pipeline| model.state_of(pipeline));
    let pipeline_passed =
        pipeline_passed.is_some_and(|it| it == "success" || (it == "skipped" && model.gitlab.merges_if_skipped));
    if !pull.open {
        "not_open"
    } else if !model.is_checked(pull) {
        "checking"
    } else if pull.draft {
        "draft_status"
    } else if !model.required_checks.is_empty() && !pipeline_passed {
        if model.gitlab.has_security_policy { "security_policy_pipeline_check" } else { "ci_must_pass" }
    } else if model.approvals_left(pull) > 0 {
        "not_approved"
    } else if conflicts {
        "conflict"
    } else {
        "mergeable"
    }
}

pub fn label_event(event: &LabelEvent) -> Value {
    let action = if event.is_on { "add" } else { "remove" };
    json!({ "id": event.id, "action": action, "user": user(&event.user), "label": { "name": event.label } })
}

pub fn note(note: &Comment) -> Value {
    json!({
        "id": note.id,
        "author": user(&note.author),
        "body": note.body,
        "system": note.system,
        "created_at": note.created_at,
        "updated_at": note.updated_at,
    })
}

pub fn issue(issue: &Issue) -> Value {
    json!({
        "id": 8000 + issue.number,
        "iid": issue.number,
        "title": issue.title,
        "description": issue.body,
        "state": state(issue.open),
        "updated_at": issue.updated_at,
    })
}

pub fn status(status: &Status) -> Value {
    json!({
        "id": status.id,
        "name": status.context,
        "status": status.state,
        "description": status.description,
        "target_url": status.target_url,
        "pipeline_id": status.pipeline,
        "allow_failure": false,
    })
}
