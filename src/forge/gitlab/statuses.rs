//! Commit statuses, which on GitLab are jobs in a pipeline.
//!
//! A status must join the pipeline that the merge request shows, and none may stay pending in
//! another, because it would keep that one running for ever.

use std::time::Duration;

use http::StatusCode;
use serde_json::json;

use super::pipeline_cache::Pipelines;
use super::wire::Pipeline;
use super::{jobs, merge_request, merged_results};
use crate::forge::rest::{Reply, Rest, if_found, shorten};
use crate::forge::{ForgeError, Result};
use crate::model::{Pull, PullState, Sha, Status, StatusState};

const FIELD_LIMIT: usize = 255;
/// GitLab locks a commit while it sets a status. A 409 means that the post had no effect, so it is safe to retry.
const LOCK_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
/// How long GitLab gets to start a fresh commit's pipeline.
const PIPELINE_GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
enum Target<'a> {
    Pipeline(u64),
    /// The newest pipeline of this branch, or else a new one.
    Branch(&'a str),
}

pub async fn set(project: &Rest, seen: &mut Pipelines, pull: &Pull, commit: &Sha, status: &Status) -> Result<()> {
    match set_on_commit(project, seen, pull, commit, status).await {
        // A fork's commit and pipeline may be out of the bot's reach.
        Err(ForgeError::NotFound(why) | ForgeError::Refused(why)) if pull.foreign => {
            tracing::info!(pull = %pull.number, why, "cannot set a status on a fork's commit");
        }
        settled => settled?,
    }
    let Some(shown) = seen.pipeline.as_ref().filter(|pipeline| pipeline.tests_a_merge()) else {
        return Ok(());
    };
    for pipeline in merged_results::awaiting(project, pull, shown, commit, status).await? {
        post(project, &pipeline.sha, status, Target::Pipeline(pipeline.id)).await?;
    }
    Ok(())
}

async fn set_on_commit(project: &Rest, seen: &mut Pipelines, pull: &Pull, commit: &Sha, status: &Status) -> Result<()> {
    look_for_pipeline(project, seen, pull, commit).await?;
    let pipeline = seen.pipeline.as_ref().filter(|pipeline| pipeline.sha == *commit);
    let shown = pipeline.map(|pipeline| pipeline.id);

    let mut targets = Vec::new();
    // A pipeline that statuses alone have made is shown only while there is no other.
    if status.state != StatusState::Pending && !pipeline.is_some_and(Pipeline::is_external) {
        if !seen.jobs.contains_key(commit) {
            seen.jobs.insert(commit.clone(), jobs(project, commit).await?);
        }
        let waiting = seen.jobs[commit].iter().filter(|job| job.awaits(&status.context));
        targets.extend(waiting.filter_map(|job| job.pipeline_id).filter(|id| Some(*id) != shown).map(Target::Pipeline));
    }
    targets.push(shown.map_or(Target::Branch(&pull.head_branch), Target::Pipeline));
    for target in targets {
        post(project, commit, status, target).await?;
    }
    Ok(())
}

async fn look_for_pipeline(project: &Rest, seen: &mut Pipelines, pull: &Pull, commit: &Sha) -> Result<()> {
    let read = async || {
        let request = if_found(merge_request(project, pull.number).await)?;
        Ok::<_, ForgeError>(request.and_then(|request| request.own_pipeline().cloned()))
    };
    if !seen.is_read {
        (seen.pipeline, seen.is_read) = (read().await?, true);
    }
    let has_one = seen.pipeline.as_ref().is_some_and(|pipeline| pipeline.sha == *commit || pipeline.tests_a_merge());
    let may_get_one = pull.state == PullState::Open && pull.head == *commit && !pull.foreign;
    if !has_one && may_get_one && !seen.has_waited {
        tokio::time::sleep(PIPELINE_GRACE).await;
        (seen.pipeline, seen.has_waited) = (read().await?, true);
    }
    Ok(())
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
            _ if is_already_pending(&reply) => return Ok(()),
            _ => return reply.check(),
        }
    }
}

/// GitLab refuses to make a pending status pending again, even with another description.
fn is_already_pending(reply: &Reply) -> bool {
    reply.status() == StatusCode::BAD_REQUEST && reply.error_message().contains("Cannot transition status via :enqueue")
}
