//! Commit statuses, which on GitLab are jobs in a pipeline.
//!
//! A status must join the pipeline that the merge request shows, and none may stay pending in
//! another, because it would keep that one running for ever.

use std::time::Duration;

use http::StatusCode;
use serde_json::json;

use super::wire::Job;
use super::{FULL_PAGES, merge_request};
use crate::forge::rest::{Reply, Rest, if_found, shorten};
use crate::forge::{ForgeError, Result};
use crate::model::{Pull, PullState, Sha, Status, StatusState};

const FIELD_LIMIT: usize = 255;
/// Posts for one commit share a lock. One that does not get it has had no effect.
const LOCK_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
/// How long GitLab gets to start a fresh commit's pipeline.
const PIPELINE_GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Target<'a> {
    Pipeline(u64),
    /// The newest pipeline of this branch, or else a new one.
    Branch(&'a str),
}

pub async fn jobs(project: &Rest, commit: &Sha) -> Result<Vec<Job>> {
    let path = format!("/repository/commits/{commit}/statuses?{FULL_PAGES}");
    project.list(&path).await
}

pub async fn set(project: &Rest, pull: &Pull, commit: &Sha, status: &Status) -> Result<()> {
    match set_everywhere(project, pull, commit, status).await {
        // A fork's commit and pipeline may be out of the bot's reach.
        Err(ForgeError::NotFound(why) | ForgeError::Refused(why)) if pull.foreign => {
            tracing::info!(pull = %pull.number, why, "no status on a fork's commit");
            Ok(())
        }
        settled => settled,
    }
}

async fn set_everywhere(project: &Rest, pull: &Pull, commit: &Sha, status: &Status) -> Result<()> {
    let jobs = jobs(project, commit).await?;
    let mut pipeline = head_pipeline(project, pull, commit).await?;
    if pipeline.is_none() && jobs.is_empty() && pull.state == PullState::Open {
        tokio::time::sleep(PIPELINE_GRACE).await;
        pipeline = head_pipeline(project, pull, commit).await?;
    }

    let mut targets = Vec::new();
    if status.state != StatusState::Pending {
        let waiting = jobs.iter().filter(|job| job.name == status.context && job.is_unfinished());
        let elsewhere = waiting.filter_map(|job| job.pipeline_id).filter(|id| Some(*id) != pipeline);
        targets.extend(elsewhere.map(Target::Pipeline));
    }
    targets.push(pipeline.map_or(Target::Branch(&pull.head_branch), Target::Pipeline));
    for target in targets {
        post(project, commit, status, target).await?;
    }
    Ok(())
}

async fn head_pipeline(project: &Rest, pull: &Pull, commit: &Sha) -> Result<Option<u64>> {
    let request = if_found(merge_request(project, pull.number).await)?;
    let pipeline = request.as_ref().and_then(|request| request.own_pipeline());
    Ok(pipeline.filter(|it| it.sha == *commit).map(|it| it.id))
}

async fn post(project: &Rest, commit: &Sha, status: &Status, target: Target<'_>) -> Result<()> {
    let mut body = json!({
        "name": status.context,
        "state": match status.state {
            StatusState::Success => "success",
            StatusState::Pending => "pending",
            StatusState::Abandoned => "canceled",
            StatusState::Failure => "failed",
        },
        "description": shorten(&status.description, FIELD_LIMIT),
    });
    if let Some(url) = status.target_url.as_ref().filter(|url| url.len() <= FIELD_LIMIT) {
        body["target_url"] = json!(url);
    }
    match target {
        Target::Pipeline(id) => body["pipeline_id"] = json!(id),
        Target::Branch(name) => body["ref"] = json!(name),
    }

    let path = format!("/statuses/{commit}");
    let mut pauses = LOCK_PAUSES.into_iter();
    loop {
        let reply = project.post(&path, body.clone()).await?;
        match pauses.next() {
            Some(pause) if reply.status() == StatusCode::CONFLICT => tokio::time::sleep(pause).await,
            _ if is_already_so(&reply) => return Ok(()),
            _ => return reply.check(),
        }
    }
}

/// GitLab refuses to make a pending status pending again, even with another description.
fn is_already_so(reply: &Reply) -> bool {
    reply.status() == StatusCode::BAD_REQUEST && reply.complaint().contains("Cannot transition status via :enqueue")
}
