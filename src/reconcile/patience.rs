//! Waiting out a database that is away or a disk that is full, and keeping a lease meanwhile.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep, timeout};

use crate::store::{Conflict, LEASE, is_outage};

/// Loops are woken when there is work. They also look this often, so a wake that is lost loses nothing.
pub(super) const POLL: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// Work that takes longer is waiting for a forge, and lets other work have its slot.
const SLOW: Duration = Duration::from_secs(5);
/// How long a lease holds at least, once it has been renewed or checked.
const SURE_FOR: Duration = Duration::from_secs(LEASE.as_secs() / 2);

/// Tries until it succeeds, or fails for a reason other than an outage.
pub(super) async fn retrying<T, Attempt>(what: &str, mut attempt: impl FnMut() -> Attempt) -> Result<T>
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

/// Does `work` under a lease that `renew` keeps. It is given up, with a [`Conflict`], as soon as the
/// lease is lost or in doubt. Slow work frees its `slot`, so that a repository that hangs holds up no other.
pub(super) async fn leased<T, Renewal>(
    slot: OwnedSemaphorePermit,
    renew: impl Fn() -> Renewal,
    work: impl Future<Output = Result<T>>,
) -> Result<T>
where
    Renewal: Future<Output = Result<()>>,
{
    let (mut work, mut slot) = (pin!(work), Some(slot));
    let (mut sure_until, mut wait) = (Instant::now() + SURE_FOR, SLOW);
    loop {
        let renewal = async {
            sleep(wait).await;
            drop(slot.take());
            let asked = Instant::now();
            in_time(renew()).await.map(|()| asked)
        };
        let renewed = tokio::select! {
            biased;
            result = only_until(sure_until, work.as_mut()) => return result,
            renewed = renewal => renewed,
        };
        match renewed {
            Ok(asked) => (sure_until, wait) = (asked + SURE_FOR, SLOW),
            Err(error) if error.is::<Conflict>() => return Err(error),
            Err(error) => {
                tracing::warn!("cannot renew the lease: {error}");
                wait = POLL;
            }
        }
    }
}

/// Reads the clock before each step of `work`. A timer would not do: a process that wakes from a
/// pause may go on to post what it was about to, before its timers fire.
async fn only_until<T>(end: Instant, mut work: Pin<&mut impl Future<Output = Result<T>>>) -> Result<T> {
    poll_fn(
        |context| if Instant::now() < end { work.as_mut().poll(context) } else { Poll::Ready(Err(Conflict.into())) },
    )
    .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_that_wakes_after_its_lease_takes_no_further_step() {
        let end = Instant::now() + Duration::from_millis(20);
        let paused_before_a_post = async {
            tokio::time::sleep_until(end).await;
            Ok("posted")
        };
        assert!(only_until(end, pin!(paused_before_a_post)).await.unwrap_err().is::<Conflict>());
        assert_eq!(only_until(end + LEASE, pin!(async { Ok("posted") })).await.unwrap(), "posted");
    }
}
