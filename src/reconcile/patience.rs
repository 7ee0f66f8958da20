//! Waiting out a database that is away or a disk that is full, and keeping a lease meanwhile.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{sleep, timeout};

use crate::store::{Conflict, LEASE, is_outage};

/// Loops are woken when there is work. They also look this often, so a wake that is lost loses nothing.
pub(super) const POLL: Duration = Duration::from_secs(1);
pub(super) const RENEWAL: Duration = Duration::from_secs(LEASE.as_secs() / 4);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// Work that takes longer is waiting for a forge, and lets other work have its slot.
const SLOW: Duration = Duration::from_secs(5);
/// Below this, an engine is not started, since it might be unable to write down what it did.
const LEAST_ROOM: u64 = 4 << 20;

/// Tries until it succeeds, or fails for a reason other than an outage.
pub(super) async fn patiently<T, Attempt>(what: &str, mut attempt: impl FnMut() -> Attempt) -> Result<T>
where
    Attempt: Future<Output = Result<T>>,
{
    let mut wait = Duration::from_millis(100);
    loop {
        match attempt().await {
            Err(error) if is_outage(&error) => tracing::warn!("waiting to {what}: {error}"),
            done => return done,
        }
        sleep(wait).await;
        wait = LONGEST_WAIT.min(wait * 2);
    }
}

/// A database's machine can vanish without closing its connections, which must not stop a loop.
pub(super) async fn in_time<T>(query: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(LEASE / 2, query).await.context("the database did not answer")?
}

/// Does `work` under a lease that `renew` keeps, and gives it up if that tells of a [`Conflict`].
/// Slow work frees its `slot`, so that a repository that hangs holds up no other.
pub(super) async fn leased<T, Renewal>(
    slot: OwnedSemaphorePermit,
    renew: impl Fn() -> Renewal,
    work: impl Future<Output = Result<T>>,
) -> Result<T>
where
    Renewal: Future<Output = Result<()>>,
{
    let keep = async {
        sleep(SLOW).await;
        drop(slot);
        loop {
            match in_time(renew()).await {
                Ok(()) => sleep(RENEWAL).await,
                Err(error) if error.is::<Conflict>() => return Err(error),
                Err(error) => {
                    tracing::warn!("cannot renew the lease: {error}");
                    sleep(POLL).await;
                }
            }
        }
    };
    tokio::select! {
        result = work => result,
        lost = keep => lost,
    }
}

/// Fails, as an outage, if the disk under `data_dir` is all but full.
pub(super) fn need_room(data_dir: &Path) -> Result<()> {
    let disk = rustix::fs::statvfs(data_dir)?;
    // Some file systems report no size at all.
    if disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < LEAST_ROOM {
        return Err(std::io::Error::new(ErrorKind::StorageFull, "the disk under data_dir is full").into());
    }
    Ok(())
}
