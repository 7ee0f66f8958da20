//! One pass over a pull request or a drift issue.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::observe::{Observation, observe};
use super::publish::{Publisher, Which};
use super::repository::Repository;
use super::snapshot_cache::ForgeSnapshot;
use super::{Reconciler, fixes, snapshot};
use crate::decide;
use crate::model::PullState;
use crate::store::{Index, Lease};

/// How long a comment that a webhook announced is looked for, since a forge's lists can lag.
const COMMENT_LAG: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_secs(3);

pub(super) async fn pass(repository: &Repository<'_>, lease: &Lease) -> Result<Option<Timestamp>> {
    // One push brings two webhooks, a moment apart.
    repository.service.store.clear_wakes(lease).await?;
    let mut pushed = BTreeMap::new();
    loop {
        let (mut comments, reviews) =
            tokio::try_join!(snapshot::comments(repository, lease), snapshot::review_bodies(repository, lease))?;
        comments.extend(reviews);
        let snapshot = snapshot::take(repository, lease).await?;
        let Some((mut seen, records)) = observe(repository, lease, &snapshot, comments).await? else {
            return Ok(Some(Timestamp::now() + RETRY_AFTER));
        };
        if pushed.is_empty() {
            pushed = fixes::push(repository, lease, &seen).await?;
            // A fix moves the head, so observe again before deciding.
            if !pushed.is_empty() {
                continue;
            }
        }
        seen.facts.pushed = pushed;
        let decision = decide::decide(&seen.facts, records);
        return conclude(Publisher { repository, lease, seen: &seen, decision: &decision }, snapshot).await;
    }
}

/// The outcome of a pass that reuses the last pass's forge snapshot.
pub(super) enum Reported {
    Done {
        again: Option<Timestamp>,
    },
    /// There is no cached snapshot, or there is more to do than report results.
    NeedsFullPass,
}

pub(super) async fn report_results(service: &Reconciler, lease: &Lease) -> Result<Reported> {
    let key = &lease.subject.repo;
    let Some(snapshot) = service.snapshots.take(lease) else { return Ok(Reported::NeedsFullPass) };
    let Some(repository) = Repository::open(service, key, Some(&snapshot.repo)).await? else {
        return Ok(Reported::NeedsFullPass);
    };
    let comments = snapshot::comments(&repository, lease).await?;
    let seen = observe(&repository, lease, &snapshot, comments).await?;
    let Some((seen, records)) = seen.filter(|(seen, _)| seen.facts.commands.is_empty()) else {
        return Ok(Reported::NeedsFullPass);
    };
    let decision = decide::decide(&seen.facts, records);
    // The gate must only see fresh facts. Every request to it leaves an audit entry, even a refused one.
    if !decision.writes.audit.is_empty() || decision.merge.is_some() {
        return Ok(Reported::NeedsFullPass);
    }
    let publisher = Publisher { repository: &repository, lease, seen: &seen, decision: &decision };
    Ok(Reported::Done { again: conclude(publisher, snapshot).await? })
}

/// Stores a decision and publishes it. Returns when the subject is next due.
async fn conclude(publisher: Publisher<'_>, snapshot: ForgeSnapshot) -> Result<Option<Timestamp>> {
    let Publisher { repository, lease, seen: Observation { facts, inbox, comments, .. }, decision } = publisher;
    let service = repository.service;

    repository.store_sources(&decision.writes.checkouts).await?;
    // Nobody may merge on a green status while an apply runs, so the status goes first.
    if decision.writes.runs.iter().any(|queued| queued.run.as_apply().is_some()) {
        publisher.statuses(Which::Urgent).await?;
    }
    let pull = facts.pull.as_ref().map(|facts| &facts.pull);
    let index = Index {
        open: pull.is_none_or(|pull| pull.state == PullState::Open),
        blocked: decision.is_blocked,
        base_branch: pull.map(|pull| pull.base_branch.clone()),
        head_branch: pull.filter(|pull| !pull.foreign).map(|pull| pull.head_branch.clone()),
        approval: decision.approval.clone(),
    };
    service.store.commit(lease, &index, &decision.writes).await?;
    service.wake_loops();
    service.check_watch.set(&lease.subject, &repository.repo, pull.filter(|_| decision.awaits_checks));
    for entry in &decision.writes.audit {
        let project = entry.project.as_deref().unwrap_or_default();
        tracing::debug!(actor = %entry.actor, action = entry.action, project, refusal = entry.refusal, "audit");
    }
    let next_repost = publisher.everything().await?;
    let has_an_answer = publisher.merge().await?;
    if decision.awaits_results && index.open {
        service.snapshots.put(lease, snapshot);
    }

    let is_missing =
        |(id, at): (_, &Timestamp)| *at + COMMENT_LAG > facts.now && !comments.iter().any(|comment| comment.id == id);
    let retry_at = inbox.announced.iter().map(|(id, at)| (*id, at)).any(is_missing).then(|| facts.now + RETRY_AFTER);
    Ok(decision.again.into_iter().chain(retry_at).chain(next_repost).chain(has_an_answer.then_some(facts.now)).min())
}
