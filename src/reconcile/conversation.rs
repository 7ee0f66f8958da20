//! One pass over a pull request or a drift issue.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::observe::{Observation, observe};
use super::publish::{Publisher, Which};
use super::repository::Repository;
use super::snapshot_cache::{ForgeSnapshot, Series};
use super::{fixes, snapshot};
use crate::decide;
use crate::model::{CommandState, PullState};
use crate::store::{Index, Lease, Opened};

/// How long a comment that a webhook announced is looked for, since a forge's lists can lag.
const COMMENT_LAG: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_secs(3);
/// A report costs more the more projects it has, so while those are applied one by one, it is updated less often.
const PAUSE_FOR_EACH_PROJECT: Duration = Duration::from_millis(40);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub(super) async fn pass(repository: &Repository<'_>, lease: &Lease) -> Result<Option<Timestamp>> {
    // One push brings two webhooks, a moment apart.
    repository.service.store.clear_wakes(lease).await?;
    let mut pushed = BTreeMap::new();
    loop {
        let (comments, snapshot) = snapshot::with_comments(repository, lease).await?;
        let Some((mut seen, records)) = observe(repository, lease, &snapshot, comments, None).await? else {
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

/// Stores a decision and publishes it. Returns when the subject is next due.
pub(super) async fn conclude(publisher: Publisher<'_>, snapshot: ForgeSnapshot) -> Result<Option<Timestamp>> {
    let Publisher { repository, lease, seen: Observation { facts, inbox, comments, .. }, decision } = publisher;
    commit(&publisher, snapshot).await?;
    let next_repost = publisher.everything().await?;
    let has_an_answer = publisher.merge().await?;
    if decision.is_applying {
        let projects = decision.subject_state.view.as_ref().map_or(0, |view| view.projects.len());
        let pause = PAUSE_FOR_EACH_PROJECT.saturating_mul(projects.try_into()?).min(LONGEST_PAUSE);
        let series = Series { report_due: Timestamp::now() + pause, opened: Opened::default() };
        repository.service.snapshots.put_series(lease, series);
    }

    let is_missing =
        |(id, at): (_, &Timestamp)| *at + COMMENT_LAG > facts.now && !comments.iter().any(|comment| comment.id == id);
    let retry_at = inbox.announced.iter().map(|(id, at)| (*id, at)).any(is_missing).then(|| facts.now + RETRY_AFTER);
    Ok(decision.again.into_iter().chain(retry_at).chain(next_repost).chain(has_an_answer.then_some(facts.now)).min())
}

pub(super) async fn commit(publisher: &Publisher<'_>, snapshot: ForgeSnapshot) -> Result<()> {
    let Publisher { repository, lease, seen: Observation { facts, .. }, decision } = publisher;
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
    // A command is answered on fresh facts alone.
    let is_answered = decision.writes.commands.iter().all(|request| request.state == CommandState::Answered);
    if decision.awaits_results && index.open && is_answered {
        service.snapshots.put(lease, snapshot);
    }
    Ok(())
}
