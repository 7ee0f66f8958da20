//! Leases subjects as they fall due, makes a pass over each, and backs off from those that fail.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::repository::Repository;
use super::{Service, branch, conversation, queue};
use crate::forge::ForgeError;
use crate::model::Topic;
use crate::store::{Conflict, LEASE, Lease};

/// Passes mostly wait on the forge, so there can be more of them than cores.
const PASSES_AT_ONCE: usize = 8;
pub(super) const POLL: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// After this many tries, something that the forge does not have is left to the sweep.
const TRIES_FOR_MISSING: u32 = 8;

pub(super) async fn run(service: Arc<Service>) {
    let slots = Arc::new(Semaphore::new(PASSES_AT_ONCE));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        match service.store.claim_subject().await {
            Ok(Some(lease)) => {
                let (service, span) = (service.clone(), tracing::info_span!("pass", subject = %lease.subject));
                tokio::spawn(async move { (attend(&service, &lease).await, slot) }.instrument(span));
            }
            Ok(None) => {
                let next = service.store.next_due().await.ok().flatten();
                let wait = next.map_or(POLL, |at| {
                    at.duration_since(Timestamp::now()).try_into().unwrap_or(Duration::ZERO).min(POLL)
                });
                timeout(wait, service.subjects_due.notified()).await.ok();
            }
            Err(error) => {
                tracing::error!("cannot read the queue of subjects: {error:#}");
                sleep(POLL).await;
            }
        }
    }
}

async fn attend(service: &Service, lease: &Lease) {
    let keep_lease = async {
        loop {
            sleep(LEASE / 3).await;
            if let Err(error) = service.store.renew(lease).await {
                tracing::warn!("cannot renew the lease: {error:#}");
            }
        }
    };
    let result = tokio::select! {
        result = pass(service, lease) => result,
        never = keep_lease => never,
    };
    let (again, failures) = match result {
        Ok(again) => (again, 0),
        Err(error) => {
            let wait = backoff(&error, lease.failures);
            if !error.is::<Conflict>() || lease.failures > 2 {
                tracing::warn!(retry_in = ?wait, "{}", service.config.secrets.redact(&format!("{error:#}")));
            }
            (wait.map(|wait| Timestamp::now() + wait), lease.failures + 1)
        }
    };
    if let Err(error) = service.store.release(lease, again, failures).await {
        tracing::error!("cannot end the pass, which is made again when its lease runs out: {error:#}");
    }
    service.nudge();
}

/// Returns when the subject is next due by the clock.
async fn pass(service: &Service, lease: &Lease) -> Result<Option<Timestamp>> {
    let Some(repository) = Repository::open(service, &lease.subject.repo).await? else {
        return Ok(None);
    };
    match &lease.subject.topic {
        Topic::Branch(name) if queue::is_group(&repository, name) => queue::pass(&repository, lease, name).await,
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
