//! GitHub's deployments, with the two defaults that bite.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::super::http::{Answer, Call, Outcome, find, not_found};
use super::super::model::Model;
use super::super::records::Deployment;
use super::require;

pub fn answer(model: &mut Model, call: &Call, path: &[&str]) -> Outcome {
    let index = |id| find(&model.deployments, |deployment| deployment.id, id);
    match (call.method(), path) {
        ("GET", []) => {
            let all = model.deployments.iter().rev();
            let listed = all.filter(|it| call.allows("environment", &it.environment) && call.allows("task", &it.task));
            Ok(call.page(listed.map(json)))
        }
        ("POST", []) => create(model, call),
        ("GET", [id, "statuses"]) => {
            let states = model.deployments[index(id)?].states.iter().rev();
            Ok(call.page(states.map(|(state, url)| json!({ "state": state, "environment_url": url }))))
        }
        ("POST", [id, "statuses"]) => {
            let (index, state) = (index(id)?, call.text("state"));
            require(["success", "failure", "inactive"].contains(&state), "unknown state")?;
            let url = call.text("environment_url");
            model.deployments[index].states.push((state.into(), url.into()));
            Ok(Answer::created(json!({ "state": state, "environment_url": url })))
        }
        _ => Err(not_found()),
    }
}

fn create(model: &mut Model, call: &Call) -> Outcome {
    let sha = call.text("ref");
    require(model.git.resolves(sha), "No ref found")?;
    if call.json["auto_merge"] != false {
        return Err(Answer::error(202, "Auto-merged main into the ref on deployment."));
    }
    let all_green = model.latest_statuses(sha).iter().all(|it| it.state == "success");
    if call.json["required_contexts"].is_null() && !all_green {
        return Err(Answer::error(409, "Conflict: Commit status checks failed"));
    }
    let deployment = Deployment {
        id: model.next_id(),
        environment: call.text("environment").to_owned(),
        sha: sha.to_owned(),
        task: call.text("task").to_owned(),
        states: Vec::new(),
    };
    let answer = Answer::created(json(&deployment));
    model.deployments.push(deployment);
    Ok(answer)
}

fn json(deployment: &Deployment) -> Value {
    json!({ "id": deployment.id, "sha": deployment.sha, "environment": deployment.environment })
}

/// An environment is live while any of its deployments is.
pub fn environments(model: &Model) -> Vec<(String, bool, Option<String>)> {
    let mut environments = BTreeMap::new();
    for deployment in &model.deployments {
        let (live, shown_url) = environments.entry(&deployment.environment).or_insert((false, None));
        *live |= deployment.states.last().is_some_and(|(state, _)| state == "success");
        if let Some((_, url)) = deployment.states.iter().rfind(|(state, _)| state == "success") {
            *shown_url = (!url.is_empty()).then(|| url.clone());
        }
    }
    let environments = environments.into_iter();
    environments.map(|(name, (live, url))| (name.clone(), live, url)).collect()
}
