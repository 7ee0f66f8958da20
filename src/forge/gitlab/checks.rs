//! The CI jobs and commit statuses that count for a merge request's head.

use std::collections::BTreeMap;

use super::wire::Pipeline;
use super::{jobs, merged_results};
use crate::forge::Result;
use crate::forge::rest::Rest;
use crate::model::{CheckState, Pull};

/// Those of the head's own pipelines, and of its newest merged-results pipeline. A retry is a job with a higher id.
pub async fn by_name(project: &Rest, pull: &Pull) -> Result<BTreeMap<String, CheckState>> {
    let mut all = jobs(project, &pull.head).await?;
    let pipelines: Vec<Pipeline> = project.list(&format!("/merge_requests/{}/pipelines", pull.number)).await?;
    if let Some(newest) = pipelines.iter().filter(|it| it.is_of_merged_results()).max_by_key(|it| it.id)
        && merged_results::is_on_merge_of(project, newest, &pull.head).await?
    {
        all.extend(jobs(project, &newest.sha).await?);
    }
    all.sort_by_key(|job| job.id);
    Ok(all.into_iter().map(|job| (job.name.clone(), job.state())).collect())
}
