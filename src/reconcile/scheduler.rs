//! Leases subjects as they fall due, makes a pass over each, and backs off from those that fail.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tracing::Instrument;

use super::lease::leased;
use super::repository::Repository;
use super::{Reconciler, branch, conversation, queue, short_pass, unreadable};
use crate::forge::ForgeError;
use crate::model::{OverLimit, Topic};
use crate::runtime::{POLL, in_time, retrying};
use crate::service::spans;
use crate::store::{Conflict, Lease};

/// Passes mostly wait on the forge, so there can be more of them than cores. The store lets
/// one repository have six (`busy_repos`).
const PASSES_AT_ONCE: usize = 8;
/// A pass that takes longer than this is assumed to hang, and is retried.
const LONGEST_PASS: Duration = Duration::from_secs(30 * 60);
/// How long a shutdown waits for running passes.
const LAST_PASSES: Duration = Duration::from_secs(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// After this many tries, something that the forge does not have is left to the sweep.
const TRIES_FOR_MISSING: u32 = 8;

pub async fn run(service: Reconciler) {
    let slots = Arc::new(Semaphore::new(PASSES_AT_ONCE));
    let mut passes = JoinSet::new();
    while let Some(Ok(slot)) = service.unless_stopping(slots.clone().acquire_owned()).await {
        while passes.try_join_next().is_some() {}
        let wait = match in_time(service.store.claim_subject()).await {
            Ok(Some(lease)) => {
                let (service, span) = (service.clone(), spans::of_pass(&lease.subject));
                passes.spawn(async move { run_pass(&service, &lease, slot).await }.instrument(span));
                continue;
            }
            Ok(None) => until_next(&service).await,
            Err(error) => {
                tracing::error!("cannot read the queue of subjects: {error}");
                POLL
            }
        };
        service.unless_stopping(timeout(wait, service.store.subjects_due.notified())).await;
    }
    timeout(LAST_PASSES, async { while passes.join_next().await.is_some() {} }).await.ok();
}

/// How long to wait for the next due subject. One that is due but could not be claimed is held by another replica.
async fn until_next(service: &Reconciler) -> Duration {
    let next = in_time(service.store.next_due()).await.ok().flatten();
    let wait = next.map_or(POLL, |at| at.duration_since(Timestamp::now()).try_into().unwrap_or_default());
    wait.clamp(Duration::from_millis(5), POLL)
}

async fn run_pass(service: &Reconciler, lease: &Lease, slot: OwnedSemaphorePermit) {
    let (news, service) = (service.reloader.news(), &service.current().await);
    spans::add_repository(service, &lease.subject).await;
    let too_long = |_| {
        OverLimit(format!(
            "processing it took longer than the limit of {} minutes; the server's log says more",
            LONGEST_PASS.as_secs() / 60
        ))
    };
    let mut preview_due = None;
    let bounded = async {
        let result =
            timeout(LONGEST_PASS, pass(service, lease)).await.unwrap_or_else(|late| Err(too_long(late).into()));
        let Err(error) = &result else { return result };
        let limit = match error.downcast_ref() {
            Some(ForgeError::OverLimit(limit)) => Some(limit),
            Some(ForgeError::NotFound(_)) => None,
            _ if error.is::<OverLimit>() => error.downcast_ref(),
            _ => return result,
        };
        preview_due = unreadable::manage_previews(service, lease, limit.is_some()).await?;
        if let Some(limit) = limit {
            unreadable::report_limit(service, lease, limit).await?;
        }
        result
    };
    let result = leased(slot, || service.store.renew(lease), bounded).await;
    let (again, failures) = match result {
        Ok(again) => (again, 0),
        Err(error) => {
            service.metrics.count_failure(&lease.subject.repo.forge, &error);
            let wait = backoff(&error, lease.failures);
            if !error.is::<Conflict>() || lease.failures > 2 {
                tracing::warn!(retry_in = ?wait, "{}", service.config.secrets.redact(&format!("{error:#}")));
            }
            (wait.map(|wait| Timestamp::now() + wait).into_iter().chain(preview_due).min(), lease.failures + 1)
        }
    };
    // This pass may have cleared the wake of a reload that it did not see.
    let again = if news.has_changed().unwrap_or_default() { Some(Timestamp::now()) } else { again };
    if let Err(error) = retrying("end the pass", || service.store.release(lease, again, failures)).await {
        tracing::error!("cannot end the pass, which is made again when its lease expires: {error:#}");
    }
    service.wake_loops();
}

/// Returns when the subject is next due by the clock.
async fn pass(service: &Reconciler, lease: &Lease) -> Result<Option<Timestamp>> {
    if let Some(done) = short_pass::attempt(service, lease).await? {
        return Ok(done.again);
    }
    let Some(repository) = Repository::open(service, &lease.subject.repo, None).await? else {
        return Ok(None);
    };
    match &lease.subject.topic {
        Topic::Branch(name) if queue::queue_of(&repository, name).is_some() => {
            queue::pass(&repository, lease, name).await
        }
        Topic::Branch(name) => branch::pass(&repository, lease, name).await,
        Topic::Pull(_) | Topic::Drift(_) => conversation::pass(&repository, lease).await,
    }
}

fn backoff(error: &anyhow::Error, failures: u32) -> Option<Duration> {
    let doubling = |first: Duration| first.saturating_mul(1 << failures.min(20)).min(LONGEST_BACKOFF);
    match error.downcast_ref() {
        Some(ForgeError::RateLimited(wait)) => Some(*wait),
        Some(ForgeError::NotFound(_)) if failures >= TRIES_FOR_MISSING => None,
        _ if error.is::<Conflict>() => Some(doubling(Duration::from_millis(5))),
        _ => Some(doubling(Duration::from_secs(1))),
    }
}
