//! What every loop of the service needs: retries, time limits, blocking work and random ids.

use std::time::Duration;

use anyhow::{Context, Result};
use backon::{ExponentialBuilder, Retryable};
use tokio::time::timeout;

use crate::model::Digest;
use crate::store::{LEASE, is_outage};

/// Loops are woken when there is work. They also poll this often, so a missed wake-up only delays them.
pub const POLL: Duration = Duration::from_secs(1);

/// Tries until it succeeds, or fails for a reason other than a database outage or a full disk.
pub async fn retrying<T, Attempt: Future<Output = Result<T>>>(
    what: &str,
    attempt: impl FnMut() -> Attempt,
) -> Result<T> {
    let waits =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_delay(Duration::from_secs(5));
    attempt
        .retry(waits.without_max_times())
        .when(is_outage)
        .notify(|error, _| tracing::warn!("waiting to {what}: {error}"))
        .await
}

/// Puts a time limit on a query: a database's host can vanish without closing its connections.
pub async fn in_time<T>(query: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(LEASE / 2, query).await.context("the database did not answer")?
}

pub fn random_seed() -> Result<Digest> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)?;
    Ok(Digest(hex::encode(bytes)))
}

pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}
