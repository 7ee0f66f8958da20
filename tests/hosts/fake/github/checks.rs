//! The statuses and check runs that a commit has, and those that a branch requires.

use serde_json::{Value, json};

use super::super::http::{Answer, Call, Outcome, not_found};
use super::super::model::Model;
use super::super::records::{APP_BOT, Status};
use super::{App, require, webhooks, wire};

#[derive(Clone)]
pub struct CheckRun {
    pub id: u64,
    pub app: u64,
    /// What it was created with.
    pub fields: Value,
}

impl Model {
    pub fn add_check_run(&mut self, app: u64, sha: &str, name: &str, conclusion: Option<&str>) {
        let (id, fields) = (self.next_id(), json!({ "name": name, "head_sha": sha, "conclusion": conclusion }));
        self.store_run(CheckRun { id, app, fields });
    }

    fn store_run(&mut self, run: CheckRun) {
        if self.announces_checks {
            let action = if run.fields["conclusion"].is_null() { "created" } else { "completed" };
            webhooks::deliver(self, "check_run", json!({ "action": action, "check_run": run.fields }));
        }
        self.github.check_runs.push(run);
    }

    pub fn add_status(&mut self, status: Status) {
        if self.announces_checks {
            let event = json!({ "sha": status.sha, "context": status.context, "state": status.state });
            webhooks::deliver(self, "status", event);
        }
        self.statuses.push(status);
    }

    /// The one that GitHub shows.
    pub fn check_run(&self, sha: &str, name: &str) -> Option<&CheckRun> {
        self.github.check_runs.iter().rfind(|run| run.fields["head_sha"] == sha && run.fields["name"] == name)
    }

    /// Presses a run's first button, or Re-run if it has none.
    pub fn click(&self, run: &CheckRun, user: &str) {
        let clicked = json!({ "id": run.id, "external_id": run.fields["external_id"], "pull_requests": [] });
        let mut event = json!({ "action": "rerequested", "check_run": clicked, "sender": wire::user(user) });
        if let Some(identifier) = run.fields["actions"][0].get("identifier") {
            (event["action"], event["requested_action"]) =
                (json!("requested_action"), json!({ "identifier": identifier }));
        }
        webhooks::deliver(self, "check_run", event);
    }

    /// Whether a required check is met.
    pub(super) fn has_passed(&self, sha: &str, name: &str) -> bool {
        let counts = |app| self.github.required_app.is_none_or(|required| app == Some(required));
        let mut statuses = self.latest_statuses(sha).into_iter().filter(|it| it.context == name);
        statuses.any(|it| it.state == "success" && counts((it.creator == APP_BOT).then_some(App::ID)))
            || self
                .check_run(sha, name)
                .is_some_and(|run| run.fields["conclusion"] == "success" && counts(Some(run.app)))
    }
}

pub fn create_run(model: &mut Model, call: &Call, caller: &str) -> Outcome {
    if caller != APP_BOT || model.github.app.as_ref().is_some_and(|app| !app.writes_checks) {
        return Err(Answer::error(403, "Resource not accessible by integration"));
    }
    let (output, length) = (&call.json["output"], |text: &Value| text.as_str().map_or(0, str::len));
    require(model.git.resolves(call.text("head_sha")), "No commit found for SHA")?;
    require(length(&output["summary"]) <= 65_535, "summary is too long")?;
    require(output["annotations"].as_array().map_or(0, Vec::len) <= 50, "too many annotations")?;
    for action in call.json["actions"].as_array().into_iter().flatten() {
        let limits = [("label", 20), ("description", 40), ("identifier", 20)];
        require(limits.iter().all(|(name, limit)| length(&action[name]) <= *limit), "an action's text is too long")?;
    }
    let id = model.next_id();
    model.store_run(CheckRun { id, app: App::ID, fields: call.json.clone() });
    Ok(Answer::created(json!({ "id": id })))
}

pub fn answer(model: &Model, call: &Call, path: &[&str]) -> Outcome {
    let github = &model.github;
    let required = |by_ruleset| model.required_checks.iter().filter(move |_| github.rulesets == by_ruleset);
    match path {
        ["commits", sha, "status"] => {
            let statuses = model.latest_statuses(sha).into_iter().rev();
            let statuses = statuses.map(|it| {
                json!({
                    "id": it.id, "context": it.context, "state": it.state,
                    "description": it.description, "target_url": it.target_url,
                })
            });
            Ok(call.page(statuses).under("statuses"))
        }
        ["commits", sha, "statuses"] => {
            let statuses = model.statuses.iter().rev().filter(|it| it.sha == *sha);
            Ok(call.page(statuses.map(
                |it| json!({ "context": it.context, "creator": wire::user(&it.creator), "created_at": it.created_at }),
            )))
        }
        ["commits", _, "check-runs"] if github.token_is_fine_grained => {
            Err(Answer::error(403, "Resource not accessible by personal access token"))
        }
        // Each is in a suite of its own, so none is left out as outdated.
        ["commits", sha, "check-runs"] => {
            let runs = github.check_runs.iter().filter(|run| run.fields["head_sha"] == *sha).map(|CheckRun { id, app, fields }| {
                json!({ "id": id, "app": { "id": app }, "name": fields["name"], "conclusion": fields["conclusion"] })
            });
            Ok(call.page(runs).under("check_runs"))
        }
        ["branches", name @ ..] => {
            let checks =
                Vec::from_iter(required(false).map(|name| json!({ "context": name, "app_id": github.required_app })));
            let protection = json!({ "required_status_checks": { "checks": checks } });
            let name = name.join("/");
            let commit = json!({ "sha": model.branches.get(&name).ok_or_else(not_found)? });
            Ok(Answer::ok(
                json!({ "protected": model.git.is_protected(&name), "protection": protection, "commit": commit }),
            ))
        }
        ["rules", "branches", ..] => {
            let checks = required(true).map(|name| {
                let mut check = json!({ "context": name });
                github.required_app.iter().for_each(|id| check["integration_id"] = json!(id));
                json!({ "type": "required_status_checks", "parameters": { "required_status_checks": [check] } })
            });
            let count = json!({ "required_approving_review_count": model.required_approvals });
            let reviews = github.rulesets.then(|| json!({ "type": "pull_request", "parameters": count }));
            Ok(call.page(checks.chain(reviews).chain(github.rules.clone()).chain([json!({ "type": "deletion" })])))
        }
        _ => Err(not_found()),
    }
}
