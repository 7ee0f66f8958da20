//! Supervises one run until its result is stored: its lease, cancellation, progress and retries.
//!
//! While the database is down or the disk is full, the run waits wherever it has got to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::sync::watch;
use tokio::time::timeout;

use super::delete_state::delete_state;
use super::executor::Executor;
use super::handle::{RunHandle, pack, warn_of_files};
use super::kubernetes::JobExecutor;
use super::live_log::LiveLog;
use super::local::LocalExecutor;
use super::progress::Tail;
use super::{Runs, findings, outline};
use crate::decide::after_run;
use crate::model::{Operation, OperationResult, Outline, OutlineAction, Purpose, Run, Verdict};
use crate::plan::Diagnostic;
use crate::runner::{Ended, RunResult};
use crate::runtime::{POLL, in_time, retrying};
use crate::store::{Claim, ClaimStatus, Conflict, LEASE};

const RENEWAL: Duration = Duration::from_secs(LEASE.as_secs() / 4);
/// How often a plan that failed on a full disk is retried. It is limited, since the plan may be what fills the disk.
const TRIES_FOR_SPACE: u8 = 3;

struct Supervisor {
    handle: Arc<RunHandle>,
    executor: Arc<dyn Executor>,
    tries_for_space: AtomicU8,
    outline: watch::Sender<BTreeMap<OutlineAction, Outline>>,
}

impl Runs {
    /// Returns the finished run, and what the engine printed.
    pub async fn execute(&self, claim: Claim) -> Result<(Run, Vec<u8>)> {
        let handle = RunHandle::new(self, claim).await?;
        let local = LocalExecutor::new(handle.clone());
        let executor: Arc<dyn Executor> = match &self.cluster {
            Some(cluster) if !local.has_run() => Arc::new(JobExecutor::new(handle.clone(), cluster.clone())),
            _ => Arc::new(local),
        };
        let supervisor = Supervisor { handle, executor, tries_for_space: 0.into(), outline: watch::Sender::default() };
        let result = tokio::select! {
            result = supervisor.run_and_store() => result?,
            never = supervisor.watch() => never,
            never = supervisor.follow_plan() => never,
        };
        supervisor.executor.remove().await.unwrap_or_else(warn_of_files);
        Ok(result)
    }
}

impl Supervisor {
    async fn run_and_store(&self) -> Result<(Run, Vec<u8>)> {
        let RunHandle { runs, claim, .. } = &*self.handle;
        let mut result = retrying("execute the run", || self.attempt()).await.unwrap_or_else(|error| {
            if error.is::<Conflict>() {
                return RunResult::bare(Verdict::Cancelled, None);
            }
            let detail = runs.config.secrets.redact(&format!("{error:#}"));
            RunResult::bare(Verdict::Failed, Some(Diagnostic::error("The server could not execute this run", detail)))
        });
        tracing::info!(task = claim.run.operation.name(), verdict = ?result.outcome.verdict, "finished");
        let printed = std::mem::take(&mut result.observed.events);
        let packed = pack(&runs.store, claim, result, self.handle.has_started());
        let (finished, removed) = tokio::join!(packed, self.executor.remove_checkout());
        removed.unwrap_or_else(warn_of_files);
        let finished = finished?;
        let transition = |environment| after_run(environment, &finished.run);
        retrying("store the result", || runs.store.finish_run(&finished, transition)).await?;
        if claim.run.operation.writes() {
            retrying("store the result", || runs.record_late_result(&finished)).await?;
        }
        Ok((finished.run, printed))
    }

    /// Safe to call again after any error.
    async fn attempt(&self) -> Result<RunResult> {
        let (handle @ RunHandle { runs: Runs { config, store, .. }, claim, spec, .. }, executor) =
            (&*self.handle, &self.executor);
        if self.must_run(executor.attach().await?) {
            handle.set_started(false);
            ensure!(store.claim_status(claim).await? == ClaimStatus::Held, Conflict);
            executor.check_space().await?;
            handle.check_allowed()?;
            if let Operation::Prove { plan, planned, .. } = &spec.operation {
                return findings::prove(&self.handle, executor, plan, planned.clone()).await;
            }
            executor.start().await?;
        }
        let mut result = handle.remember_secrets(executor.result().await?).await?;
        if !spec.operation.writes()
            && !result.outcome.succeeded()
            && self.tries_for_space.load(Ordering::Relaxed) < TRIES_FOR_SPACE
        {
            executor.check_space().await.inspect_err(|_| _ = self.tries_for_space.fetch_add(1, Ordering::Relaxed))?;
        }
        findings::analyse(handle, executor.as_ref(), &mut result).await;

        let outcome = &mut result.outcome;
        let is_empty = outcome.succeeded() && outcome.state.as_ref().is_some_and(|state| state.resource_count == 0);
        if let Some(OperationResult::Cleanup { state_deleted: deleted @ false }) = &mut outcome.result
            && is_empty
            && spec.operation == (Operation::Cleanup { delete_state: true })
        {
            let credentials = handle.credentials().await?;
            // If the run was abandoned, another environment may be using the state by now.
            ensure!(store.claim_status(claim).await? != ClaimStatus::Lost, "the run was abandoned");
            *deleted = delete_state(&config.data_dir, spec, &credentials.variables)
                .await
                .context("cannot delete the state")?;
        }
        Ok(result)
    }

    /// A read-only run can be repeated. Any other is started only if it is known never to have begun.
    fn must_run(&self, ended: Ended) -> bool {
        match (&self.handle.spec.operation, ended) {
            (Operation::Prove { .. }, _) | (_, Ended::NeverStarted) => true,
            (_, Ended::Complete) => false,
            (operation, _) if operation.is_repeatable() => true,
            (_, Ended::Died) => false,
            (_, Ended::Unknown) => !self.handle.has_started(),
        }
    }

    /// A rollback's first plan may be narrowed, and the plan after a state edit is never applied, so neither is outlined.
    async fn follow_plan<Never>(&self) -> Never {
        let RunHandle { runs, spec, .. } = &*self.handle;
        if spec.operation.as_plan().is_some_and(|plan| plan.purpose == Purpose::Proposal && plan.edit.is_none()) {
            // A Job's events reach the store once a second.
            let pause = if runs.cluster.is_some() { POLL } else { POLL / 20 };
            match outline::follow(self.executor.as_ref(), pause).await {
                Ok(outline) if outline.is_empty() => {}
                Ok(outline) => drop(self.outline.send_replace(outline)),
                Err(error) => warn(error),
            }
        }
        std::future::pending().await
    }

    /// Renews the run's lease, stores its progress, and passes a cancellation on to its executor.
    async fn watch<Never>(&self) -> Never {
        let handle @ RunHandle { runs: Runs { store, .. }, claim, .. } = &*self.handle;
        let mut outline = self.outline.subscribe();
        let mut followed = Instant::now();
        // A resumed run may have been marked unreachable, so its lease is renewed at once.
        let mut renew_at = if claim.started { followed } else { followed + RENEWAL };
        let (mut tail, mut log) = (Tail::default(), LiveLog::default());
        let (mut has_moved, mut has_printed) = (false, false);
        loop {
            tokio::select! {
                _ = timeout(POLL, store.next_cancel()) => {}
                _ = outline.changed() => (tail.progress.outline, has_moved) = (outline.borrow().clone(), true),
            }
            let tick = async {
                match store.claim_status(claim).await? {
                    ClaimStatus::Held => {}
                    // An abandoned apply is left to finish, and its result is still recorded.
                    ClaimStatus::Lost if claim.run.operation.writes() => return Ok(()),
                    ClaimStatus::Lost | ClaimStatus::Cancelled => {
                        handle.cancelled.store(true, Ordering::SeqCst);
                        self.executor.cancel().await.unwrap_or_else(warn);
                    }
                }
                if Instant::now() >= renew_at {
                    store.renew_run(claim).await?;
                    renew_at = Instant::now() + RENEWAL;
                }
                if followed.elapsed() >= POLL {
                    followed = Instant::now();
                    let events = self.executor.events(tail.offset).await?;
                    if !events.is_empty() {
                        has_moved |= tail.follow(&events, &self.executor.given_secrets().await?);
                    }
                    let lines = log.follow(handle, self.executor.as_ref()).await?;
                    if let Some(lines) = lines.filter(|lines| *lines != tail.progress.lines) {
                        (tail.progress.lines, has_printed) = (lines, true);
                    }
                }
                if has_moved || has_printed {
                    store.note_progress(claim, &tail.progress, has_moved).await?;
                    (has_moved, has_printed, renew_at) = (false, false, Instant::now() + RENEWAL);
                }
                Ok(())
            };
            in_time(tick).await.unwrap_or_else(warn);
        }
    }
}

fn warn(error: anyhow::Error) {
    tracing::warn!("cannot monitor the run: {error}");
}
