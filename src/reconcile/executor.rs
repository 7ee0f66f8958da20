//! Takes runs from the queue, sees each through its runner, and stores the result.
//!
//! It needs nothing but the store, so a run does not care what has become of its branch.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};
use tracing::Instrument;

use super::materials::{materials, secrets, variables};
use super::scheduler::POLL;
use super::{Service, blocking, findings};
use crate::config::ServerConfig;
use crate::decide::lifecycle;
use crate::engine::{self, Harvest, RunDir};
use crate::model::{Run, Task, Verdict};
use crate::plan::Diagnostic;
use crate::store::{Claim, Finished, LEASE, Store};

const CANCEL_POLL: Duration = Duration::from_millis(250);

pub(super) async fn run(service: Arc<Service>) {
    let workers = Arc::new(Semaphore::new(service.config.workers));
    while let Ok(worker) = workers.clone().acquire_owned().await {
        let claim = match service.store.claim_run().await {
            Ok(Some(claim)) => claim,
            Ok(None) => {
                timeout(POLL, service.runs_queued.notified()).await.ok();
                continue;
            }
            Err(error) => {
                tracing::error!("cannot read the queue of runs: {error:#}");
                sleep(POLL).await;
                continue;
            }
        };
        let span =
            tracing::info_span!("run", id = %claim.run.id, subject = %claim.run.subject, project = ?claim.run.project);
        let writer = service.writers.clone().try_read_owned().ok().filter(|_| claim.run.task.writes());
        let service = service.clone();
        let work = async move {
            if let Err(error) = carry_out(&service.config, &service.store, claim).await {
                tracing::error!("cannot store the result, which is collected when the run's lease runs out: {error:#}");
            }
            drop((worker, writer));
            service.nudge();
        };
        tokio::spawn(work.instrument(span));
    }
}

/// Returns the finished run, and what an operator's command printed.
pub(super) async fn carry_out(config: &ServerConfig, store: &Store, claim: Claim) -> Result<(Run, Vec<u8>)> {
    let dir = RunDir::new(&config.data_dir, &claim.run);
    let harvest = tokio::select! {
        harvest = supervise(config, store, &claim, &dir) => harvest,
        never = watch(store, &claim.run, &dir) => never,
    };
    let Harvest { outcome, log, plan_json, bundle, printed } = harvest.unwrap_or_else(|error| {
        Harvest::failure(
            Verdict::Failed,
            vec![Diagnostic::error(
                "The server could not carry this run out",
                config.secrets.redact(&format!("{error:#}")),
            )],
        )
    });
    tracing::info!(task = claim.run.task.name(), verdict = ?outcome.verdict, "finished");
    let run = Run { outcome: Some(outcome), ..claim.run };
    tidy(&dir, RunDir::remove_work).await;
    store
        .finish_run(Finished { run: run.clone(), log, plan_json, bundle }, |environment| {
            lifecycle::after_run(environment, &run)
        })
        .await?;
    tidy(&dir, RunDir::remove_control).await;
    Ok((run, printed))
}

async fn supervise(config: &ServerConfig, store: &Store, claim: &Claim, dir: &RunDir) -> Result<Harvest> {
    let run = &claim.run;
    on_disk(dir, run, |dir, _| dir.wait()).await?;
    // What changes nothing can simply be done again. An apply runs only if it provably never began.
    let must_run = match run.task {
        Task::Prove { .. } => true,
        Task::Plan(_) | Task::Cleanup { .. } | Task::Read { .. } => !dir.is_whole(),
        Task::Apply(_) | Task::Exec { .. } => !claim.adopted || dir.never_started(),
    };
    if must_run && claim.cancelled {
        return Ok(Harvest::failure(Verdict::Cancelled, Vec::new()));
    }
    if let Task::Prove { .. } = run.task {
        return findings::prove(config, store, run, dir).await;
    }
    if must_run {
        let materials = materials(config, store, run).await?;
        on_disk(dir, run, move |dir, run| dir.execute(run, &materials, || Ok(std::time::SystemTime::now() + LEASE)))
            .await?;
    }
    let secrets = secrets(config, store, run).await?;
    let mut harvest = on_disk(dir, run, move |dir, run| dir.collect(run, &secrets)).await?;
    findings::inspect(config, store, run, dir, &mut harvest).await;
    let outcome = &mut harvest.outcome;
    let is_verified = outcome.succeeded() && outcome.state.as_ref().is_some_and(|state| state.resource_count == 0);
    if is_verified && run.task == (Task::Cleanup { delete_state: true }) {
        outcome.state_deleted = engine::delete_state(&config.data_dir, run, &variables(config, store, run).await?)
            .await
            .context("cannot delete the state")?;
    }
    Ok(harvest)
}

/// Keeps the run's lease, and passes a cancellation on to its runner.
async fn watch<Never>(store: &Store, run: &Run, dir: &RunDir) -> Never {
    let mut renewed = Instant::now();
    loop {
        sleep(CANCEL_POLL).await;
        let tick = async {
            if renewed.elapsed() > LEASE / 3 {
                store.renew_run(&run.id).await?;
                renewed = Instant::now();
            }
            if store.is_cancelled(&run.id).await? { dir.cancel() } else { Ok(()) }
        };
        if let Err(error) = tick.await {
            tracing::warn!("cannot look after the run: {error:#}");
        }
    }
}

pub(super) async fn on_disk<T: Send + 'static>(
    dir: &RunDir,
    run: &Run,
    work: impl FnOnce(&RunDir, &Run) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (dir, run) = (dir.clone(), run.clone());
    blocking(move || work(&dir, &run)).await
}

async fn tidy(dir: &RunDir, remove: fn(&RunDir) -> Result<()>) {
    let dir = dir.clone();
    if let Err(error) = blocking(move || remove(&dir)).await {
        tracing::warn!("cannot remove the run's files: {error:#}");
    }
}
