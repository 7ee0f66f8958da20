//! Passes that ask the forge less, because no webhook or sweep has said that anything is new there.
//!
//! Each gives way to a whole pass as soon as it would need more than it has read.

use anyhow::Result;
use jiff::Timestamp;

use super::conversation::{commit, conclude};
use super::observe::{has_new_command, observe};
use super::publish::{Publisher, Which};
use super::repository::Repository;
use super::snapshot_cache::{ForgeSnapshot, Freshness, Series};
use super::{Reconciler, snapshot};
use crate::decide::{self, Decision, PendingCommand};
use crate::model::{CommandState, Thread};
use crate::store::{Cause, Lease, Urgency};

pub(super) struct Done {
    pub again: Option<Timestamp>,
}

/// `None` if the subject needs a whole pass. Nothing is written then.
pub(super) async fn attempt(service: &Reconciler, lease: &Lease) -> Result<Option<Done>> {
    let (key, cached, series) =
        (&lease.subject.repo, service.snapshots.take(lease), service.snapshots.take_series(lease));
    if lease.cause == Cause::Anything || lease.subject.topic.pull().is_none() {
        return Ok(None);
    }
    if let Some(series) = series {
        let Some(repository) = Repository::open(service, key, None).await? else { return Ok(None) };
        return go_on_applying(&repository, lease, series).await;
    }
    if cached.is_none() && lease.urgency == Urgency::Prompt {
        return Ok(None);
    }
    let repo = cached.as_ref().map(|snapshot| snapshot.repo.clone()).or_else(|| service.snapshots.repo(key));
    let Some(repository) = Repository::open(service, key, repo.as_ref()).await? else { return Ok(None) };
    let snapshot = match cached {
        Some(cached) => Some(cached),
        None => snapshot::shared(&repository, lease).await?,
    };
    match snapshot {
        Some(snapshot) => plan_or_report(&repository, lease, snapshot).await,
        None => Ok(None),
    }
}

/// Starts the next of many applies on fresh facts. The comments and the report wait until that is due.
async fn go_on_applying(repository: &Repository<'_>, lease: &Lease, mut series: Series) -> Result<Option<Done>> {
    let (service, snapshot) = (repository.service, snapshot::take(repository, lease).await?);
    let seen = observe(repository, lease, &snapshot, Vec::new(), Some(&mut series.opened)).await?;
    let is_applying = |pending: &PendingCommand| matches!(pending.request.state, CommandState::Applying { .. });
    let seen = seen.filter(|(seen, _)| seen.facts.commands.iter().all(is_applying));
    let Some(writes) = seen.and_then(|(seen, records)| decide::decide_next_runs(&seen.facts, records)) else {
        return Ok(None);
    };
    repository.store_sources(&writes.checkouts).await?;
    service.store.commit_without_report(lease, &writes).await?;
    let again = Some(series.report_due);
    service.snapshots.put_series(lease, series);
    Ok(Some(Done { again }))
}

/// Reports the results of runs, or starts the plans that someone else's change calls for. The report then stays as it
/// is until they end, and only the statuses say that it is out of date.
async fn plan_or_report(repository: &Repository<'_>, lease: &Lease, snapshot: ForgeSnapshot) -> Result<Option<Done>> {
    let seen = observe(repository, lease, &snapshot, Vec::new(), None).await?;
    let Some((mut seen, records)) = seen.filter(|(seen, _)| seen.facts.commands.is_empty()) else { return Ok(None) };
    let decision = decide::decide(&seen.facts, records);
    if needs_fresh_facts(&decision) {
        return Ok(None);
    }
    let starts_plans =
        snapshot.freshness == Freshness::Shared && decision.writes.runs.iter().any(|it| it.run.is_planning());
    if starts_plans && repository.service.store.has_posted(&lease.subject, &decision.writes.messages).await? {
        let publisher = Publisher { repository, lease, seen: &seen, decision: &decision };
        commit(&publisher, snapshot).await?;
        let next_repost = publisher.statuses(Which::Urgent).await?;
        return Ok(Some(Done { again: decision.again.into_iter().chain(next_repost).min() }));
    }
    seen.comments = snapshot::comments(repository, lease).await?;
    if let Some(thread) = seen.facts.number().map(Thread::Pull)
        && has_new_command(repository, &seen.inbox, thread, &seen.comments).await?
    {
        return Ok(None);
    }
    let again = conclude(Publisher { repository, lease, seen: &seen, decision: &decision }, snapshot).await?;
    Ok(Some(Done { again }))
}

/// Every request to the gate leaves an audit entry, even a refused one.
fn needs_fresh_facts(decision: &Decision) -> bool {
    !decision.writes.audit.is_empty() || decision.merge.is_some()
}
