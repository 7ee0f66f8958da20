//! Commit statuses, which on GitLab are jobs in a pipeline.
//!
//! A status must join the pipeline that the merge request shows, and none may stay pending in
//! another, because it would keep that one running for ever.

use std::collections::hash_map::Entry;
use std::time::Duration;

use http::StatusCode;
use serde_json::{Value, json};

use super::pipeline_cache::Pipelines;
use super::pipelines::{self, Jobless};
use super::wire::Pipeline;
use super::{jobs, merge_request, merged_results};
use crate::forge::rest::{Reply, Rest, if_found, shorten};
use crate::forge::{ForgeError, Result, checks};
use crate::model::{Pull, PullState, Sha, Status, StatusState};

const FIELD_LIMIT: usize = 255;
/// GitLab locks a commit while it sets a status. A 409 means that the post had no effect, so it is safe to retry.
const LOCK_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
/// How long GitLab gets to start a fresh commit's pipeline.
const PIPELINE_GRACE: Duration = Duration::from_secs(1);

pub async fn set(project: &Rest, seen: &mut Pipelines, pull: &Pull, commit: &Sha, status: &Status) -> Result<()> {
    match set_on_commit(project, seen, pull, commit, status).await {
        // A fork's commit and pipeline may be out of the bot's reach.
        Err(ForgeError::NotFound(why) | ForgeError::Refused(why)) if pull.foreign => {
            tracing::info!(pull = %pull.number, why, "cannot set a status on a fork's commit");
        }
        settled => settled?,
    }
    let Some(shown) = seen.pipeline.clone().filter(Pipeline::tests_a_merge) else {
        return Ok(());
    };
    for pipeline in merged_results::awaiting(project, pull, &shown, commit, status).await? {
        join(project, seen, &pipeline, status).await?;
    }
    Ok(())
}

async fn set_on_commit(project: &Rest, seen: &mut Pipelines, pull: &Pull, commit: &Sha, status: &Status) -> Result<()> {
    look_for_pipeline(project, seen, pull, commit).await?;
    let shown = seen.pipeline.clone().filter(|pipeline| pipeline.sha == *commit);

    // A pipeline that statuses alone have made is shown only while there is no other.
    if status.state != StatusState::Pending && !shown.as_ref().is_some_and(Pipeline::is_external) {
        if !seen.jobs.contains_key(commit) {
            seen.jobs.insert(commit.clone(), jobs(project, commit).await?);
        }
        let waiting = seen.jobs[commit].iter().filter(|job| job.awaits(&status.context));
        let others =
            waiting.filter_map(|job| job.pipeline_id).filter(|id| shown.as_ref().is_none_or(|it| it.id != *id));
        for id in Vec::from_iter(others) {
            join(project, seen, &project.get(&format!("/pipelines/{id}")).await?, status).await?;
        }
    }
    if let Some(pipeline) = shown {
        return join(project, seen, &pipeline, status).await;
    }
    // A fork's branch name would give the target's branch of that name a pipeline.
    let git_ref =
        if pull.foreign { format!("refs/merge-requests/{}/head", pull.number) } else { pull.head_branch.clone() };
    post(project, commit, status, json!({ "ref": git_ref })).await
}

/// A pipeline without jobs must end as it would have without furrow: skipped, or failed.
async fn join(project: &Rest, seen: &mut Pipelines, pipeline: &Pipeline, status: &Status) -> Result<()> {
    let jobless = match seen.jobless.entry(pipeline.id) {
        Entry::Occupied(known) => *known.get(),
        Entry::Vacant(unknown) => *unknown.insert(pipelines::jobless(project, pipeline).await?),
    };
    let mut body = json!({ "pipeline_id": pipeline.id });
    match (jobless, status.state) {
        (Some(Jobless::Broken), _) if pipeline.has_failed() => return Ok(()),
        (Some(Jobless::Broken), _) => body["state"] = json!("failed"),
        (Some(Jobless::Skipped), StatusState::Success) => body["state"] = json!("skipped"),
        _ => {}
    }
    post(project, &pipeline.sha, status, body).await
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

/// `body` says where it goes: to a pipeline, or to the newest one of a ref, or else a new one. It may also set the state.
async fn post(project: &Rest, commit: &Sha, status: &Status, mut body: Value) -> Result<()> {
    body["name"] = json!(status.context);
    body["description"] = json!(shorten(&status.description, FIELD_LIMIT));
    if body["state"].is_null() {
        body["state"] = json!(match status.state {
            StatusState::Success => "success",
            StatusState::Pending => "pending",
            // A canceled job cancels its pipeline, and a preview that is parked must not hold the merge.
            StatusState::Abandoned if status.context.contains("/preview/") => "skipped",
            StatusState::Abandoned => "canceled",
            StatusState::Failure => "failed",
        });
    }
    if let Some(url) = checks::link(status).filter(|url| url.len() <= FIELD_LIMIT) {
        body["target_url"] = json!(url);
    }

    let path = format!("/statuses/{commit}");
    let mut pauses = LOCK_PAUSES.into_iter();
    loop {
        let reply = project.post(&path, body.clone()).await?;
        match pauses.next() {
            Some(pause) if reply.status() == StatusCode::CONFLICT => tokio::time::sleep(pause).await,
            // An older version knows no such state, and a status must not stay pending.
            _ if reply.status() == StatusCode::BAD_REQUEST && body["state"] == "skipped" => {
                body["state"] = json!("canceled")
            }
            _ if is_already_pending(&reply) => return Ok(()),
            _ => return reply.check(),
        }
    }
}

/// GitLab refuses to make a pending status pending again, even with another description.
fn is_already_pending(reply: &Reply) -> bool {
    reply.status() == StatusCode::BAD_REQUEST && reply.error_message().contains("Cannot transition status via :enqueue")
}
