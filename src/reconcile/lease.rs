//! Renews a lease while a pass works, and stops the pass once the lease may have been lost.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep};

use crate::runtime::{POLL, in_time};
use crate::store::{Conflict, LEASE};

/// Work that takes longer than this is waiting for a forge, and releases its slot.
const SLOW: Duration = Duration::from_secs(5);
/// How long a lease is certain to be valid after it was renewed.
const SURE_FOR: Duration = Duration::from_secs(LEASE.as_secs() / 2);

/// Runs `work` while calling `renew` periodically. It fails with [`Conflict`] as soon as the lease is lost or may be.
/// Slow work frees its `slot`, so that a repository that hangs delays no other.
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

/// Checks the clock before each poll of `work`. A timer is not enough: a process that resumes after a pause could post
/// to the forge before its timers fire.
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
