//! Shows an environment as GitHub deployments: one for each commit that was applied.

use serde::Deserialize;
use serde_json::json;

use crate::forge::Result;
use crate::forge::rest::{Rest, encode, shorten};
use crate::model::{Deployment, DeploymentState, Sha};

/// Tells furrow's deployments from those that others make to the same environment.
const TASK: &str = "deploy:furrow";
const NAME_LIMIT: usize = 255;
const INACTIVE: &str = "inactive";

#[derive(Deserialize)]
pub struct Record {
    pub id: u64,
    pub sha: Sha,
}

#[derive(Deserialize)]
struct RecordStatus {
    state: String,
    environment_url: Option<String>,
}

pub async fn show(repo: &Rest, deployment: &Deployment) -> Result<()> {
    let environment = shorten(&deployment.environment, NAME_LIMIT);
    let filter = format!("environment={}&task={}", encode(&environment), encode(TASK));
    let newest_first: Vec<Record> = repo.list(&format!("/deployments?{filter}")).await?;

    let state = match deployment.state {
        DeploymentState::Stopped => return deactivate(repo, &newest_first).await,
        DeploymentState::Live => "success",
        DeploymentState::Failed => "failure",
    };
    let (id, older) = match newest_first.split_first() {
        Some((newest, older)) if newest.sha == deployment.commit => (newest.id, older),
        _ => (create(repo, &environment, deployment).await?, &*newest_first),
    };

    let url = deployment.url.as_deref().unwrap_or_default();
    let shown = latest_status(repo, id)
        .await?
        .is_some_and(|latest| latest.state == state && latest.environment_url.unwrap_or_default() == url);
    if !shown {
        set_status(repo, id, state, url).await?;
    }
    // GitHub does this by itself for some environments, but never for transient ones.
    if deployment.state == DeploymentState::Live {
        deactivate(repo, older).await?;
    }
    Ok(())
}

async fn create(repo: &Rest, environment: &str, deployment: &Deployment) -> Result<u64> {
    let record = json!({
        "ref": deployment.commit,
        "task": TASK,
        "environment": environment,
        "transient_environment": deployment.transient,
        // By default GitHub merges the default branch into the ref, and wants every status green.
        "auto_merge": false,
        "required_contexts": [],
    });
    Ok(repo.post("/deployments", record).await?.json::<Record>()?.id)
}

/// Marks deployments inactive, oldest first. So the search for active ones can stop at the first inactive one.
async fn deactivate(repo: &Rest, newest_first: &[Record]) -> Result<()> {
    let mut active = Vec::new();
    for record in newest_first {
        match latest_status(repo, record.id).await? {
            Some(status) if status.state == INACTIVE => break,
            _ => active.push(record.id),
        }
    }
    for id in active.into_iter().rev() {
        set_status(repo, id, INACTIVE, "").await?;
    }
    Ok(())
}

async fn latest_status(repo: &Rest, id: u64) -> Result<Option<RecordStatus>> {
    let path = format!("/deployments/{id}/statuses?per_page=1");
    Ok(repo.get::<Vec<_>>(&path).await?.into_iter().next())
}

async fn set_status(repo: &Rest, id: u64, state: &str, url: &str) -> Result<()> {
    let status = json!({ "state": state, "environment_url": url, "auto_inactive": false });
    let path = format!("/deployments/{id}/statuses");
    repo.post(&path, status).await?.check()
}
