//! Detects runs that may write to a state and whose replica has become unreachable.
//!
//! Such a run may still be going, so no other replica takes it over. It blocks its state until its replica returns or a
//! writer abandons it. Even then, a result that arrives later is recorded.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::Reloader;
use crate::runtime::in_time;

const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// After a database outage every lease has expired. Their holders get this long to renew them.
const GRACE: Duration = Duration::from_secs(5);

pub async fn run(reloader: Arc<Reloader>) {
    let (mut connected_since, mut checked_at) = (Instant::now(), Instant::now());
    loop {
        let service = reloader.latest();
        let store = &service.store;
        timeout(CHECK_INTERVAL, store.next_cancel()).await.ok();
        let check = async {
            let has_ended_some = service.runs.end_abandoned().await?;
            if checked_at.elapsed() > GRACE {
                connected_since = Instant::now();
            }
            checked_at = Instant::now();
            let mut unreachable = Vec::new();
            if connected_since.elapsed() > GRACE {
                service.trusts_expired_leases.store(true, Ordering::Relaxed);
                unreachable = store.mark_unreachable().await?;
            }
            for run in &unreachable {
                tracing::warn!(%run, "a replica became unreachable during a run that may change a state");
            }
            Ok(has_ended_some || !unreachable.is_empty())
        };
        match in_time(check).await {
            Ok(true) => service.wake_loops(),
            Ok(false) => {}
            Err(error) => {
                service.trusts_expired_leases.store(false, Ordering::Relaxed);
                tracing::warn!("cannot check for unreachable replicas: {error}");
            }
        }
    }
}
