//! Which pipelines are new, and which never ran a job.

use jiff::Timestamp;
use serde::de::IgnoredAny;

use super::jobs;
use super::wire::Pipeline;
use crate::forge::rest::Rest;
use crate::forge::{About, Result};
use crate::model::PullNumber;

/// Why a pipeline of GitLab's own CI has no job. Its state is that of its jobs, so furrow's statuses alone would turn
/// it green.
#[derive(Clone, Copy, PartialEq)]
pub enum Jobless {
    /// As by `[skip ci]`.
    Skipped,
    /// As by invalid YAML. It has failed, and cannot be retried.
    Broken,
}

pub async fn jobless(project: &Rest, pipeline: &Pipeline) -> Result<Option<Jobless>> {
    // These lists have no commit statuses.
    let has = async |list| {
        let path = format!("/pipelines/{}/{list}?per_page=1", pipeline.id);
        project.get::<Vec<IgnoredAny>>(&path).await.map(|found| !found.is_empty())
    };
    if pipeline.is_external() || has("jobs").await? || has("bridges").await? {
        return Ok(None);
    }
    let failed_by_itself = pipeline.has_failed()
        && jobs(project, &pipeline.sha).await?.iter().all(|job| job.pipeline_id != Some(pipeline.id));
    Ok(Some(if pipeline.yaml_errors.is_some() || failed_by_itself { Jobless::Broken } else { Jobless::Skipped }))
}

pub async fn started_since(project: &Rest, since: Timestamp) -> Result<Vec<About>> {
    let updated: Vec<Pipeline> = project.list(&format!("/pipelines?updated_after={since:.3}")).await?;
    let new = updated.into_iter().filter(|it| !it.is_external() && it.created_at.is_none_or(|at| at >= since));
    Ok(new.filter_map(|pipeline| pipeline.git_ref).map(about).collect())
}

fn about(git_ref: String) -> About {
    let number = git_ref.strip_prefix("refs/merge-requests/").and_then(|rest| rest.split('/').next()?.parse().ok());
    number.map_or(About::Branch(git_ref), |number| About::Pull(PullNumber(number)))
}
