//! Runs that write, on a replica that has gone silent.
//!
//! Such a run may still be going, so nobody else takes it. It blocks its state until its replica
//! is heard from or a writer gives up on it, and even then its result is taken if it ever comes.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, timeout};

use super::Service;
use super::executor::{self, on_disk, tidy};
use super::patience::{in_time, retrying};
use crate::decide::{late, lifecycle};
use crate::engine::{RunDir, RunResult};
use crate::model::Verdict;
use crate::plan::Diagnostic;
use crate::store::{Claim, Finished, Store};

const LOOK: Duration = Duration::from_secs(2);
/// After an outage of the database, every lease has run out. Their holders get this long to renew them.
const GRACE: Duration = Duration::from_secs(5);

pub(super) async fn run(service: Arc<Service>) {
    let store = &service.store;
    let (mut in_touch_since, mut looked) = (Instant::now(), Instant::now());
    loop {
        timeout(LOOK, store.next_cancel()).await.ok();
        let look = async {
            let has_ended_some = end_abandoned(store).await?;
            if looked.elapsed() > GRACE {
                in_touch_since = Instant::now();
            }
            looked = Instant::now();
            let mut silent = Vec::new();
            if in_touch_since.elapsed() > GRACE {
                service.trusts_lapses.store(true, Ordering::Relaxed);
                silent = store.mark_silent().await?;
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

/// Ends as interrupted the runs that have been given up on. Returns whether there were any.
pub(super) async fn end_abandoned(store: &Store) -> Result<bool> {
    let abandoned = store.abandoned_runs().await?;
    for claim in &abandoned {
        let why = Diagnostic::error(
            "The replica that had this run went silent, and the run was given up on",
            "It may have changed any part of what was planned, and may still be running there.",
        );
        let mut result = RunResult::failure(Verdict::Interrupted, vec![why]);
        (result.outcome.prepared, result.outcome.changed_nothing) = (claim.started, !claim.started);
        let finished = executor::pack(store, claim, result).await?;
        store.finish_run(&finished, |environment| lifecycle::after_run(environment, &finished.run)).await?;
    }
    Ok(!abandoned.is_empty())
}

/// Takes a result into account if its run was given up on, and does nothing otherwise.
pub(super) async fn tell_late(store: &Store, finished: &Finished) -> Result<()> {
    if store.is_shared() {
        // Its end as interrupted must come first, or it would overwrite what is known now.
        end_abandoned(store).await?;
        let transition = |current, former| late::after_late_result(current, former, &finished.run);
        if store.finish_late(finished, transition).await? {
            tracing::warn!("this run had been given up on; plans of its state are made again");
        }
    }
    Ok(())
}

/// Sees out a run that this replica lost while it was away, and removes its files. Its checkout
/// goes only if it `is_alone` in it.
pub(super) async fn wind_up(service: &Service, claim: &Claim, is_alone: bool) {
    let (config, store, run) = (&service.config, &service.store, &claim.run);
    let dir = RunDir::new(&config.data_dir, run);
    let see_out = async {
        if !run.operation.writes() {
            dir.cancel()?;
        }
        on_disk(&dir, run, |dir, _| dir.wait()).await?;
        if run.operation.writes() {
            let result = retrying("collect the run", || executor::collect(config, store, run, &dir)).await;
            let result = result.unwrap_or_else(|_| RunResult::failure(Verdict::Interrupted, Vec::new()));
            let finished = executor::pack(store, claim, result).await?;
            retrying("store the late result", || tell_late(store, &finished)).await?;
        }
        anyhow::Ok(())
    };
    if let Err(error) = see_out.await {
        return tracing::error!("cannot wind up a run that this replica lost: {error:#}");
    }
    if is_alone {
        tidy(&dir, RunDir::remove_work).await;
    }
    tidy(&dir, RunDir::remove_control).await;
}
