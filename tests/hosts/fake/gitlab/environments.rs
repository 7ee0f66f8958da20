//! GitLab's environments and their deployments.

use serde_json::{Value, json};

use super::super::http::{Answer, Call, Outcome, find, not_found};
use super::super::model::Model;
use super::super::records::Deployment;
use super::require;

pub struct Environment {
    id: u64,
    name: String,
    stopped: bool,
    url: Option<String>,
}

pub fn answer(model: &mut Model, call: &Call, path: &[&str]) -> Outcome {
    match (call.method(), path) {
        ("GET", ["environments"]) => {
            let all = model.gitlab.environments.iter();
            Ok(call.page(all.filter(|it| call.allows("name", &it.name)).map(json)))
        }
        ("POST", ["environments"]) => create(model, call.text("name")),
        (method, ["environments", id, path @ ..]) => {
            let index = find(&model.gitlab.environments, |it| it.id, id)?;
            let environment = &mut model.gitlab.environments[index];
            match (method, path) {
                ("PUT", []) => environment.url = call.json["external_url"].as_str().map(Into::into),
                ("POST", ["stop"]) => environment.stopped = true,
                _ => return Err(not_found()),
            }
            Ok(Answer::ok(json(environment)))
        }
        ("GET", ["deployments"]) => {
            let mut all: Vec<_> = model.deployments.iter().collect();
            all.retain(|it| call.allows("environment", &it.environment));
            if call.query("sort").as_deref() == Some("desc") {
                all.reverse();
            }
            Ok(call.page(all.iter().map(|it| json!({ "sha": it.sha, "status": it.states[0].0 }))))
        }
        ("POST", ["deployments"]) => deploy(model, call),
        _ => Err(not_found()),
    }
}

fn create(model: &mut Model, name: &str) -> Outcome {
    let legal = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_/${}. ".contains(c));
    require(legal && name.trim_matches('/') == name, "name", "has an illegal character")?;
    let unique = model.gitlab.environments.iter().all(|it| it.name != name);
    require(unique, "name", "has already been taken")?;
    let environment = Environment { id: model.next_id(), name: name.to_owned(), stopped: false, url: None };
    let answer = Answer::created(json(&environment));
    model.gitlab.environments.push(environment);
    Ok(answer)
}

fn deploy(model: &mut Model, call: &Call) -> Outcome {
    let (name, status) = (call.text("environment"), call.text("status"));
    require(call.json["tag"].is_boolean(), "tag", "is missing")?;
    require(["running", "success", "failed", "canceled"].contains(&status), "status", "is invalid")?;
    require(model.git.resolves(call.text("ref")), "ref", "The branch or tag does not exist")?;
    require(model.git.resolves(call.text("sha")), "sha", "The commit does not exist")?;

    let mut environments = model.gitlab.environments.iter_mut();
    match environments.find(|it| it.name == name) {
        Some(environment) => environment.stopped &= status != "success",
        None => drop(create(model, name)?),
    }
    let deployment = Deployment {
        id: model.next_id(),
        environment: name.to_owned(),
        sha: call.text("sha").to_owned(),
        task: call.text("ref").to_owned(),
        states: vec![(status.to_owned(), String::new())],
    };
    model.deployments.push(deployment);
    Ok(Answer::created(call.json.clone()))
}

/// Deleting a branch stops each environment whose last successful deployment came from it.
pub fn stop_environments(model: &mut Model, branch: &str) {
    for environment in &mut model.gitlab.environments {
        let last =
            model.deployments.iter().rfind(|it| it.environment == environment.name && it.states[0].0 == "success");
        environment.stopped |= last.is_some_and(|it| it.task == branch);
    }
}

fn json(environment: &Environment) -> Value {
    let state = if environment.stopped { "stopped" } else { "available" };
    json!({ "id": environment.id, "name": environment.name, "state": state, "external_url": environment.url })
}

/// An environment is live from its first successful deployment until it is stopped.
pub fn environments(model: &Model) -> Vec<(String, bool, Option<String>)> {
    let deployed = |name: &str| {
        let mut deployments = model.deployments.iter();
        deployments.any(|it| it.environment == name && it.states[0].0 == "success")
    };
    let all = model.gitlab.environments.iter();
    let mut all: Vec<_> = all.map(|it| (it.name.clone(), !it.stopped && deployed(&it.name), it.url.clone())).collect();
    all.sort();
    all
}
