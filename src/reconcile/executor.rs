//! Sees one run through its runner, and stores the result.
//!
//! It needs nothing but the store, so a run does not care what has become of its branch. While the
//! database is away or the disk is full, the run waits at whatever step it has reached.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout};

use super::materials::{materials, secrets, variables};
use super::patience::{POLL, in_time, retrying};
use super::progress::Tail;
use super::secrets::KnownSecrets;
use super::{blocking, findings, silence};
use crate::config::ServerConfig;
use crate::decide::lifecycle;
use crate::engine::{self, RunDir, RunResult, need_room};
use crate::model::{Operation, Run, Verdict};
use crate::plan::Diagnostic;
use crate::store::{Claim, Conflict, Finished, LEASE, Standing, Store};

const RENEWAL: Duration = Duration::from_secs(LEASE.as_secs() / 4);
/// How often a plan that failed on a full disk is made again. It may be what fills the disk.
const TRIES_FOR_ROOM: u8 = 3;

struct Supervisor<'a> {
    config: &'a ServerConfig,
    store: &'a Store,
    claim: &'a Claim,
    dir: &'a RunDir,
    /// As in the claim, and kept up to date.
    started: Arc<AtomicBool>,
    tries_for_room: AtomicU8,
}

/// Returns the finished run, and what an operator's command printed.
pub(super) async fn carry_out(config: &ServerConfig, store: &Store, claim: Claim) -> Result<(Run, Vec<u8>)> {
    let dir = RunDir::new(&config.data_dir, &claim.run);
    let started = Arc::new(claim.started.into());
    let supervisor = Supervisor { config, store, claim: &claim, dir: &dir, started, tries_for_room: 0.into() };
    let result = tokio::select! {
        result = supervisor.see_through() => result?,
        never = supervisor.watch() => never,
    };
    tidy(&dir, RunDir::remove_control).await;
    Ok(result)
}

impl Supervisor<'_> {
    async fn see_through(&self) -> Result<(Run, Vec<u8>)> {
        let Self { config, store, claim, dir, .. } = *self;
        let mut result = retrying("carry the run out", || self.supervise()).await.unwrap_or_else(|error| {
            let detail = config.secrets.redact(&format!("{error:#}"));
            RunResult::failure(
                Verdict::Failed,
                vec![Diagnostic::error("The server could not carry this run out", detail)],
            )
        });
        result.outcome.changed_nothing |= claim.run.as_apply().is_some() && !self.started.load(Ordering::SeqCst);
        tracing::info!(operation = claim.run.operation.name(), verdict = ?result.outcome.verdict, "finished");
        let printed = std::mem::take(&mut result.printed);
        let (finished, ()) = tokio::join!(pack(store, claim, result), tidy(dir, RunDir::remove_work));
        let finished = finished?;
        let transition = |environment| lifecycle::after_run(environment, &finished.run);
        retrying("store the result", || store.finish_run(&finished, transition)).await?;
        if claim.run.operation.writes() {
            retrying("store the result", || silence::tell_late(store, &finished)).await?;
        }
        Ok((finished.run, printed))
    }

    /// Safe to call again after any error.
    async fn supervise(&self) -> Result<RunResult> {
        let Self { config, store, claim, dir, .. } = *self;
        let run = &claim.run;
        on_disk(dir, run, |dir, _| dir.wait()).await?;
        if self.must_run() {
            self.started.store(false, Ordering::SeqCst);
            if store.standing(claim).await? != Standing::Held {
                return Ok(RunResult::failure(Verdict::Cancelled, Vec::new()));
            }
            if let Err(full) = need_room(&config.data_dir) {
                tidy(dir, RunDir::remove_work).await;
                return Err(full);
            }
            if run.as_apply().is_some() {
                // It may have waited in the queue while the server file changed.
                let known = store.repo(&run.subject.repo).await?;
                let is_allowed = config.repo(&known.key.forge, &known.path).is_none_or(|repo| repo.settings.apply);
                ensure!(is_allowed, "the server has `apply = false` for this repository");
            }
            if let Operation::Prove { .. } = run.operation {
                return findings::prove(config, store, run, dir).await;
            }
            match self.execute().await {
                Err(error) if error.is::<Conflict>() => return Ok(RunResult::failure(Verdict::Cancelled, Vec::new())),
                executed => executed?,
            }
        }
        let mut result = collect(config, store, run, dir).await?;
        if !run.operation.writes()
            && !result.outcome.succeeded()
            && let Err(full) = need_room(&config.data_dir)
            && self.tries_for_room.fetch_add(1, Ordering::Relaxed) < TRIES_FOR_ROOM
        {
            tidy(dir, RunDir::remove_work).await;
            return Err(full);
        }
        findings::inspect(config, store, run, dir, &mut result).await;
        let outcome = &mut result.outcome;
        let is_verified = outcome.succeeded() && outcome.state.as_ref().is_some_and(|state| state.resource_count == 0);
        if is_verified
            && !outcome.state_deleted
            && matches!(run.operation, Operation::Cleanup { delete_state: true, .. })
        {
            let variables = variables(config, store, run).await?;
            // By now another environment may be using the state of one that was given up on.
            ensure!(store.standing(claim).await? != Standing::Lost, "the run was given up on");
            outcome.state_deleted =
                engine::delete_state(dir, run, &variables).await.context("cannot delete the state")?;
        }
        Ok(result)
    }

    /// What changes nothing can simply be done again. An apply runs only if it provably never began.
    fn must_run(&self) -> bool {
        match self.claim.run.operation {
            Operation::Prove { .. } => true,
            Operation::Plan(_) | Operation::Cleanup { .. } | Operation::Read { .. } => !self.dir.is_whole(),
            Operation::Apply(_) | Operation::Exec { .. } => {
                !self.started.load(Ordering::SeqCst) || self.dir.never_started()
            }
        }
    }

    /// A runner that may write gets its leave from the store at the last moment, and it holds for
    /// less than a lease. So a replica that is paused at any point cannot start it once the run has
    /// been given up on. Fails with [`Conflict`] if leave is refused.
    async fn execute(&self) -> Result<()> {
        let run = &self.claim.run;
        loop {
            self.started.store(false, Ordering::SeqCst);
            let materials = materials(self.config, self.store, run).await?;
            let (store, claim, started) = (self.store.clone(), self.claim.clone(), self.started.clone());
            let may_start = move || {
                let start_by = SystemTime::now() + LEASE * 2 / 3;
                if claim.run.operation.writes() {
                    ensure!(Handle::current().block_on(store.begin_run(&claim))?, Conflict);
                    started.store(true, Ordering::SeqCst);
                }
                Ok(start_by)
            };
            let began = Instant::now();
            on_disk(self.dir, run, move |dir, run| dir.execute(run, &materials, may_start)).await?;
            if !self.dir.never_started() || began.elapsed() < LEASE * 2 / 3 {
                return Ok(());
            }
        }
    }

    /// Keeps the run's lease, stores its progress, and passes a cancellation on to its runner.
    async fn watch<Never>(&self) -> Never {
        let Self { config, store, claim, dir, .. } = *self;
        let mut followed = Instant::now();
        // One that is taken up again may have gone silent, and is heard from at once.
        let mut renew_at = if claim.started { followed } else { followed + RENEWAL };
        let (mut tail, mut hidden, mut is_unstored) = (Tail::default(), None, false);
        loop {
            timeout(POLL, store.next_cancel()).await.ok();
            let tick = async {
                match store.standing(claim).await? {
                    Standing::Held => {}
                    // An apply that was given up on is left to end well, and its result is still taken.
                    Standing::Lost if claim.run.operation.writes() => return Ok(()),
                    Standing::Lost | Standing::Cancelled => dir.cancel().unwrap_or_else(|error| warn(&error)),
                }
                if Instant::now() >= renew_at {
                    store.renew_run(claim).await?;
                    renew_at = Instant::now() + RENEWAL;
                }
                if followed.elapsed() >= POLL {
                    followed = Instant::now();
                    let hidden = match &mut hidden {
                        Some(known) => known,
                        unread => unread.insert(secrets(config, store, &claim.run).await?),
                    };
                    let lines = tail.read(&dir.events_file())?;
                    is_unstored |= tail.follow(&lines, hidden);
                }
                if is_unstored {
                    store.note_progress(claim, &tail.progress).await?;
                    (is_unstored, renew_at) = (false, Instant::now() + RENEWAL);
                }
                Ok(())
            };
            in_time(tick).await.unwrap_or_else(|error| warn(&error));
        }
    }
}

fn warn(error: &anyhow::Error) {
    tracing::warn!("cannot look after the run: {error}");
}

/// Reads what a runner that has ended left.
pub(super) async fn collect(config: &ServerConfig, store: &Store, run: &Run, dir: &RunDir) -> Result<RunResult> {
    let known = KnownSecrets::at_end(config, store, run, dir).await?;
    let secrets = known.all();
    let result = on_disk(dir, run, move |dir, run| dir.collect(run, &secrets)).await?;
    known.remember(store, run, result).await
}

pub(super) async fn pack(store: &Store, claim: &Claim, result: RunResult) -> Result<Finished> {
    let run = Run { outcome: Some(result.outcome), ..claim.run.clone() };
    store.pack_result(claim, run, result.log, result.plan_json, result.bundle).await
}

pub(super) async fn on_disk<T: Send + 'static>(
    dir: &RunDir,
    run: &Run,
    work: impl FnOnce(&RunDir, &Run) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (dir, run) = (dir.clone(), run.clone());
    blocking(move || work(&dir, &run)).await
}

pub(super) async fn tidy(dir: &RunDir, remove: fn(&RunDir) -> Result<()>) {
    let dir = dir.clone();
    if let Err(error) = blocking(move || remove(&dir)).await {
        tracing::warn!("cannot remove the run's files: {error:#}");
    }
}
