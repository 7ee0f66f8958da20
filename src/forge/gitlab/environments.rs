//! Shows an environment as a GitLab environment with its deployments.

use http::Method;
use serde::Deserialize;
use serde_json::json;

use crate::forge::Result;
use crate::forge::rest::{Rest, encode};
use crate::model::{Deployment, DeploymentState, Sha};

const NAME_LIMIT: usize = 255;

#[derive(Deserialize)]
struct Environment {
    id: u64,
    state: String,
    external_url: Option<String>,
}

#[derive(Deserialize)]
struct Record {
    sha: Sha,
    status: String,
}

pub async fn show(project: &Rest, deployment: &Deployment) -> Result<()> {
    let name = legal_name(&deployment.environment);
    let path = format!("/environments?name={}", encode(&name));
    let existing = project.get::<Vec<Environment>>(&path).await?.pop();

    let status = match deployment.state {
        DeploymentState::Stopped => return stop(project, existing).await,
        DeploymentState::Live => "success",
        DeploymentState::Failed => "failed",
    };
    let environment = match existing {
        Some(environment) => environment,
        None => project.post("/environments", json!({ "name": name })).await?.json()?,
    };
    if deployment.state == DeploymentState::Live && environment.external_url != deployment.url {
        let path = format!("/environments/{}", environment.id);
        let link = json!({ "external_url": deployment.url });
        project.write(Method::PUT, &path, link).await?.check()?;
    }

    let path = format!("/deployments?environment={}&order_by=id&sort=desc&per_page=1", encode(&name));
    let last = project.get::<Vec<Record>>(&path).await?.pop();
    let recorded = last.is_some_and(|last| last.sha == deployment.commit && last.status == status);
    // Only a new deployment starts a stopped environment again.
    let must_start = deployment.state == DeploymentState::Live && environment.state != "available";
    if recorded && !must_start {
        return Ok(());
    }
    record(project, &name, deployment, status).await
}

async fn stop(project: &Rest, environment: Option<Environment>) -> Result<()> {
    match environment {
        Some(Environment { id, state, .. }) if state != "stopped" => {
            let path = format!("/environments/{id}/stop");
            project.post(&path, json!({})).await?.check()
        }
        _ => Ok(()),
    }
}

/// The ref is the commit itself. Deleting a branch stops each environment that was last deployed from it.
async fn record(project: &Rest, name: &str, Deployment { commit, .. }: &Deployment, status: &str) -> Result<()> {
    let record = json!({ "environment": name, "sha": commit, "ref": commit, "tag": false, "status": status });
    project.post("/deployments", record).await?.check()
}

fn legal_name(name: &str) -> String {
    let legal = |c: char| c.is_ascii_alphanumeric() || "-_/. ".contains(c);
    let name = name.chars().map(|c| if legal(c) { c } else { '-' });
    let name: String = name.take(NAME_LIMIT).collect();
    name.trim_matches('/').to_owned()
}
