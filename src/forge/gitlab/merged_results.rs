//! Merged-results and merge-train pipelines, which run on a merge commit of GitLab's own making.
//!
//! A merge request shows such a pipeline in place of its head's, so a status that is to hold the
//! merge or the train back must join it too.

use super::jobs;
use super::wire::Pipeline;
use crate::forge::Result;
use crate::forge::rest::{Rest, if_found};
use crate::model::{Pull, Sha, Status, StatusState};

/// The pipelines on a merge of `commit` that need `status`: the one that is `shown`, and those where it is pending.
pub async fn awaiting(
    project: &Rest,
    pull: &Pull,
    shown: &Pipeline,
    commit: &Sha,
    status: &Status,
) -> Result<Vec<Pipeline>> {
    let mut candidates = vec![shown.clone()];
    if status.state != StatusState::Pending {
        let all: Vec<Pipeline> = project.list(&format!("/merge_requests/{}/pipelines", pull.number)).await?;
        for pipeline in all.into_iter().filter(|it| it.id != shown.id && it.tests_a_merge() && it.is_unfinished()) {
            let jobs = if_found(jobs(project, &pipeline.sha).await)?.unwrap_or_default();
            if jobs.iter().any(|job| job.pipeline_id == Some(pipeline.id) && job.awaits(&status.context)) {
                candidates.push(pipeline);
            }
        }
    }
    let mut pipelines = Vec::new();
    for pipeline in candidates {
        if is_on_merge_of(project, &pipeline, commit).await? {
            pipelines.push(pipeline);
        }
    }
    Ok(pipelines)
}

pub async fn is_on_merge_of(project: &Rest, pipeline: &Pipeline, commit: &Sha) -> Result<bool> {
    let parents = project.get_field::<Vec<Sha>>(&format!("/repository/commits/{}", pipeline.sha), "parent_ids").await;
    Ok(if_found(parents)?.is_some_and(|parents| parents.get(1) == Some(commit)))
}
