//! One pass over a pull request or a drift issue.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::observe::{Observation, observe};
use super::publish::{Publisher, Which};
use super::repository::{Repository, Shared};
use super::snapshot_cache::ForgeSnapshot;
use super::{Reconciler, fixes, snapshot};
use crate::decide::{self, Decision, Facts};
use crate::model::{Comment, PullState, Topic};
use crate::store::{Inbox, Index, Lease};

/// How long a comment that a webhook announced is looked for, since a forge's lists can lag.
const COMMENT_LAG: Duration = Duration::from_secs(60);
const LOOK_AGAIN: Duration = Duration::from_secs(3);

pub(super) async fn pass(repository: &Repository<'_>, lease: &Lease) -> Result<Option<Timestamp>> {
    // One push brings two webhooks, a moment apart.
    repository.service.store.clear_wakes(lease).await?;
    let mut pushed = BTreeMap::new();
    loop {
        let comments = snapshot::comments(repository, lease).await?;
        let snapshot = snapshot::take(repository, lease).await?;
        let Some(mut seen) = observe(repository, lease, &snapshot, comments).await? else {
            return Ok(Some(Timestamp::now() + LOOK_AGAIN));
        };
        if pushed.is_empty() {
            pushed = fixes::push(repository, lease, &seen).await?;
            // A fix moves the head, and what is decided must rest on the new one.
            if !pushed.is_empty() {
                continue;
            }
        }
        seen.facts.pushed = pushed;
        return conclude(repository, lease, snapshot, Decided::from(seen)).await;
    }
}

/// How a pass that goes by the last one's sighting has ended.
pub(super) enum Reported {
    Done {
        again: Option<Timestamp>,
    },
    /// There is no sighting, or more to do than to report.
    NeedsAWholePass,
}

pub(super) async fn report_results(service: &Reconciler, lease: &Lease) -> Result<Reported> {
    let key = &lease.subject.repo;
    let Some(snapshot) = Shared::of(service, key).snapshots.take(lease) else { return Ok(Reported::NeedsAWholePass) };
    let Some(repository) = Repository::open_as(service, key, Some(&snapshot.repo)).await? else {
        return Ok(Reported::NeedsAWholePass);
    };
    let comments = snapshot::comments(&repository, lease).await?;
    let seen = observe(&repository, lease, &snapshot, comments).await?;
    let decided = seen.filter(|seen| seen.facts.commands.is_empty()).map(Decided::from);
    // Whatever asks the gate leaves an audit entry, even if it is refused.
    match decided.filter(|decided| decided.decision.writes.audit.is_empty()) {
        Some(decided) => Ok(Reported::Done { again: conclude(&repository, lease, snapshot, decided).await? }),
        None => Ok(Reported::NeedsAWholePass),
    }
}

struct Decided {
    facts: Facts,
    inbox: Inbox,
    comments: Vec<Comment>,
    decision: Decision,
    /// The project that names a drift issue.
    project: Option<String>,
}

impl From<Observation> for Decided {
    fn from(Observation { facts, records, inbox, comments }: Observation) -> Self {
        let project = match &facts.subject.topic {
            Topic::Drift(state_id) => records.environments.get(state_id).map(|environment| environment.project.clone()),
            _ => None,
        };
        Self { decision: decide::decide(&facts, records), facts, inbox, comments, project }
    }
}

/// Writes a decision, and publishes it.
async fn conclude(
    repository: &Repository<'_>,
    lease: &Lease,
    snapshot: ForgeSnapshot,
    decided: Decided,
) -> Result<Option<Timestamp>> {
    let service = repository.service;
    let Decided { facts, inbox, comments, decision, project } = decided;
    let publisher = Publisher { repository, lease, facts: &facts, comments: &comments, decision: &decision };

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
    };
    service.store.commit(lease, &index, &decision.writes).await?;
    service.nudge();
    for entry in &decision.writes.audit {
        let project = entry.project.as_deref().unwrap_or_default();
        tracing::debug!(actor = %entry.actor, action = entry.action, project, refusal = entry.refusal, "audit");
    }
    publisher.everything(project.as_deref()).await?;
    if decision.awaits_results && index.open {
        repository.shared.snapshots.keep(lease, snapshot);
    }

    let is_missing =
        |(id, at): (_, &Timestamp)| *at + COMMENT_LAG > facts.now && !comments.iter().any(|comment| comment.id == id);
    let look_again = inbox.announced.iter().map(|(id, at)| (*id, at)).any(is_missing).then(|| facts.now + LOOK_AGAIN);
    Ok(decision.again.into_iter().chain(look_again).min())
}
