//! One pass over a pull request or a drift issue.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::fixes;
use super::observe::{Observation, observe};
use super::publish::Publisher;
use super::repository::Repository;
use crate::decide;
use crate::model::{PullState, Topic};
use crate::store::{Index, Lease};

/// How long a comment that a webhook announced is looked for, since a forge's lists can lag.
const COMMENT_LAG: Duration = Duration::from_secs(60);
const LOOK_AGAIN: Duration = Duration::from_secs(3);

pub(super) async fn pass(repository: &Repository<'_>, lease: &Lease) -> Result<Option<Timestamp>> {
    let service = repository.service;
    let Some(Observation { facts, records, inbox, comments }) = observe_after_fixes(repository, lease).await? else {
        return Ok(Some(Timestamp::now() + LOOK_AGAIN));
    };
    let project = match &lease.subject.topic {
        Topic::Drift(address) => records.environments.get(address).map(|environment| environment.project.clone()),
        _ => None,
    };
    let decision = decide::decide(&facts, records);
    let publisher = Publisher { repository, lease, facts: &facts, comments: &comments, decision: &decision };

    repository.store_sources(&decision.sources).await?;
    // Nobody may merge on a green status while an apply runs, so the status goes first.
    if decision.writes.runs.iter().any(|run| run.apply_task().is_some()) {
        publisher.statuses(true).await?;
    }
    let pull = facts.pull.as_ref().map(|facts| &facts.pull);
    let index = Index {
        open: pull.is_none_or(|pull| pull.state == PullState::Open),
        blocked: decision.is_blocked,
        base_branch: pull.map(|pull| pull.base_branch.clone()),
        head_branch: pull.filter(|pull| !pull.foreign).map(|pull| pull.head_branch.clone()),
    };
    service.store.commit(lease, &index, &decision.writes).await?;
    service.nudge();
    for entry in &decision.writes.audit {
        let project = entry.project.as_deref().unwrap_or_default();
        tracing::debug!(actor = %entry.actor, action = entry.action, project, refusal = entry.refusal, "audit");
    }
    publisher.everything(project.as_deref()).await?;

    let is_missing =
        |(id, at): (_, &Timestamp)| *at + COMMENT_LAG > facts.now && !comments.iter().any(|comment| comment.id == id);
    let look_again = inbox.announced.iter().map(|(id, at)| (*id, at)).any(is_missing).then(|| facts.now + LOOK_AGAIN);
    Ok(decision.again.into_iter().chain(look_again).min())
}

/// A fix moves the head, and what is decided must rest on the new one.
async fn observe_after_fixes(repository: &Repository<'_>, lease: &Lease) -> Result<Option<Observation>> {
    let Some(seen) = observe(repository, lease).await? else { return Ok(None) };
    let pushed = fixes::push(repository, &seen).await?;
    if pushed.is_empty() {
        return Ok(Some(seen));
    }
    let mut seen = observe(repository, lease).await?;
    seen.iter_mut().for_each(|seen| seen.facts.pushed = pushed.clone());
    Ok(seen)
}
