//! Runs that write, on a replica that has gone silent.
//!
//! Such a run may still be going, so nobody else takes it. It blocks its state until its replica
//! is heard from or a writer gives up on it, and even then its result is taken if it ever comes.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::Service;
use crate::runtime::in_time;

const LOOK: Duration = Duration::from_secs(2);
/// After an outage of the database, every lease has run out. Their holders get this long to renew them.
const GRACE: Duration = Duration::from_secs(5);

pub async fn run(service: Arc<Service>) {
    let store = &service.store;
    let (mut in_touch_since, mut looked) = (Instant::now(), Instant::now());
    loop {
        timeout(LOOK, store.next_cancel()).await.ok();
        let look = async {
            let has_ended_some = service.runs.end_abandoned().await?;
            if looked.elapsed() > GRACE {
                in_touch_since = Instant::now();
            }
            looked = Instant::now();
            let mut silent = Vec::new();
            if in_touch_since.elapsed() > GRACE {
                service.trusts_lapses.store(true, Ordering::Relaxed);
                silent = store.mark_unreachable().await?;
            }
            for run in &silent {
                tracing::warn!(%run, "a replica has gone silent in the middle of a run that may change a state");
            }
            Ok(has_ended_some || !silent.is_empty())
        };
        match in_time(look).await {
            Ok(true) => service.nudge(),
            Ok(false) => {}
            Err(error) => {
                service.trusts_lapses.store(false, Ordering::Relaxed);
                tracing::warn!("cannot look for silent replicas: {error}");
            }
        }
    }
}
