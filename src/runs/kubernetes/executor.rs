//! Runs the engine in a Kubernetes Job. All that is known of it is in the store, so any replica can take over.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use backon::{ConstantBuilder, Retryable};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::timeout;

use super::cluster::{Cluster, may_pass};
use super::diagnosis::{Outlook, Wait, diagnose};
use super::manifest::{self, JobSpec};
use super::result;
use crate::findings::EngineOutput;
use crate::identity::Phase;
use crate::model::{Operation, Printed, StateStorage, Stream};
use crate::plan::{Diagnostic, Secrets};
use crate::pod::protocol::{Live, Task};
use crate::runner::{Ended, GRACE, RunResult, TrialSpec, check_space, files_of_operator};
use crate::runs::executor::Executor;
use crate::runs::handle::{RunHandle, warn_of_files};
use crate::runtime::{POLL, blocking, random_seed};
use crate::store::{ClaimStatus, Conflict, Job, JobEnding, JobPart, Store};

/// The cluster is asked about a pod only once it has been silent for this long, and then this often.
const QUIET: Duration = Duration::from_secs(3);
/// The longest silence of a run that can simply be made again.
const SILENCE_OF_A_PLAN: Duration = Duration::from_secs(300);
/// A pod that does not hear of a cancellation is told through its kubelet.
const SILENCE_AFTER_CANCEL: Duration = Duration::from_secs(30);
const PIECES_AT_ONCE: i64 = 4;

pub struct JobExecutor {
    handle: Arc<RunHandle>,
    cluster: Arc<Cluster>,
    /// Why its pod has not started or is silent, for the live log.
    waits_for: Mutex<Option<String>>,
}

impl JobExecutor {
    pub fn new(handle: Arc<RunHandle>, cluster: Arc<Cluster>) -> Self {
        Self { handle, cluster, waits_for: Mutex::default() }
    }

    fn store(&self) -> &Store {
        &self.handle.runs.store
    }

    async fn job(&self) -> Result<Option<Job>> {
        self.store().job_of(&self.handle.spec.id).await
    }

    async fn part<T: serde::de::DeserializeOwned + Default>(&self, kind: JobPart) -> Result<T> {
        let Some(job) = self.job().await? else { return Ok(T::default()) };
        Ok(self.store().job_part(&job.name, kind).await?.unwrap_or_default())
    }

    /// Makes a Job, and waits for it to end.
    async fn run(&self, task: &Task) -> Result<Job> {
        let (RunHandle { runs, claim, spec, .. }, settings) = (&*self.handle, &self.cluster.settings);
        ensure!(
            spec.source.storage != StateStorage::Local || matches!(spec.operation, Operation::Inspect(_)),
            "this root has local state, which a pod cannot keep; move the state to a backend"
        );
        let (name, token) = (format!("furrow-{}-{}", spec.id, random_seed()?.prefix(5)), random_seed()?.0);
        runs.store.open_job(claim, (&settings.namespace, &name), &token, task).await?;
        // From here on only the store can say that it has not begun.
        self.handle.set_started(true);
        self.remove().await.unwrap_or_else(warn_of_files);

        let phase = spec.phase(&runs.config);
        let account = spec
            .repo_config(&runs.config)
            .and_then(|it| it.service_account(spec.credentials_key(), phase == Phase::Apply));
        let job = JobSpec {
            name: &name,
            run: &spec.id.0,
            repository: &spec.repo_path,
            project: &spec.project,
            phase,
            writes: spec.operation.writes(),
            time_limit: spec.time_limit,
            service_account: account,
            data_dir: &runs.config.data_dir,
        };
        match self.create(&name, &manifest::job(settings, &job), &token).await {
            Ok(()) => patiently(|| runs.store.mark_job_made(&name)).await?,
            Err(error) => {
                let detail = format!("{error:#}\n\nThe operator can check the cluster with `furrow doctor`.");
                self.give_up_unless_made(&Diagnostic::error("The run's Job could not be created", detail)).await?;
            }
        }
        patiently(|| self.wait()).await
    }

    /// Tries for as long as a pod may take to start, unless the run is called off.
    async fn create(&self, name: &str, job: &Value, token: &str) -> Result<()> {
        let deadline = Instant::now() + self.cluster.settings.start_timeout.duration();
        loop {
            let Err(error) = self.cluster.create(name, job, token).await else { return Ok(()) };
            let is_off = self.store().claim_status(&self.handle.claim).await.is_ok_and(|it| it != ClaimStatus::Held);
            if !may_pass(&error) || is_off || Instant::now() >= deadline {
                return Err(error);
            }
            tracing::warn!("waiting to create the run's Job: {error:#}");
            *self.waits_for.lock() = Some(format!("The run's Job could not be created yet: {error:#}"));
            tokio::time::sleep(QUIET).await;
        }
    }

    async fn give_up_unless_made(&self, cause: &Diagnostic) -> Result<()> {
        patiently(|| async {
            match self.job().await?.filter(|job| !job.is_made && job.pod.is_none()) {
                Some(job) => self.store().lose_job(&self.handle.claim, &job, cause).await,
                None => Ok(()),
            }
        })
        .await
    }

    /// Returns the Job once it has ended. Silence counts only from the call, since furrow may have been away before.
    async fn wait(&self) -> Result<Job> {
        let (claim, since, mut looked_at) = (&self.handle.claim, Instant::now(), Instant::now());
        loop {
            let news = self.store().next_job_end();
            let job = self.job().await?.ok_or(Conflict)?;
            ensure!(self.store().claim_status(claim).await? != ClaimStatus::Lost, Conflict);
            let silence = job.silence.min(since.elapsed());
            if job.ending.is_some() {
                self.handle.set_started(job.has_begun);
                ensure!(job.has_begun || !job.is_cancelled, Conflict);
                return Ok(job);
            }
            let mut cause =
                (job.is_cancelled && !job.has_begun).then(|| Diagnostic::error("The run was cancelled", ""));
            if silence < QUIET {
                self.waits_for.lock().take();
            } else if cause.is_none() && looked_at.elapsed() >= QUIET {
                (cause, looked_at) = (self.examine(&job, silence).await, Instant::now());
            }
            match cause {
                Some(cause) => self.store().lose_job(claim, &job, &cause).await?,
                None => _ = timeout(POLL, news).await,
            }
        }
    }

    /// Why a silent pod will send no result, if it will not. While the cluster does not answer, nothing is concluded
    /// about a pod that may be at work.
    async fn examine(&self, job: &Job, silence: Duration) -> Option<Diagnostic> {
        let spec = &self.handle.spec;
        let limit = match (&job.pod, job.has_begun && spec.operation.writes()) {
            (None, _) => self.cluster.settings.start_timeout.duration(),
            (_, true) if job.is_cancelled => 2 * GRACE,
            // The pod has the only copy of the result, and the Job's own deadline ends the wait.
            (_, true) => Duration::MAX,
            (_, false) => SILENCE_OF_A_PLAN,
        };
        let seen = async {
            if job.is_cancelled && silence >= SILENCE_AFTER_CANCEL {
                self.cluster.delete(&job.namespace, &job.name).await?;
            }
            self.cluster.look_at(&job.namespace, &job.name, job.pod.as_deref()).await
        };
        let state = match seen.await {
            Ok(state) => state,
            Err(error) => {
                tracing::warn!("cannot ask the cluster about the Job {}: {error:#}", job.name);
                let cause = Diagnostic::error(
                    "The run's pod is silent, and the cluster does not say why",
                    format!("{error:#}"),
                );
                return (silence >= limit).then_some(cause);
            }
        };
        match diagnose(&state, &Wait { is_taken: job.pod.is_some(), silence, limit, now: Timestamp::now() }) {
            Outlook::Lost(cause) => Some(cause),
            Outlook::KeepWaiting(why) => {
                *self.waits_for.lock() = why;
                None
            }
        }
    }
}

/// Tries again after any error of the store's. Giving up on a run would stop its pod, perhaps in the middle of an apply.
async fn patiently<T, Attempt: Future<Output = Result<T>>>(attempt: impl FnMut() -> Attempt) -> Result<T> {
    let retried = attempt.retry(ConstantBuilder::new().with_delay(2 * POLL).without_max_times());
    let warn = |error: &anyhow::Error, _| tracing::warn!("waiting to follow the run's Job: {error:#}");
    retried.when(|error| !error.is::<Conflict>()).notify(warn).await
}

#[async_trait]
impl Executor for JobExecutor {
    async fn attach(&self) -> Result<Ended> {
        if patiently(|| self.job()).await?.is_none() {
            return Ok(Ended::Unknown);
        }
        self.handle.set_started(true);
        // Whoever recorded it may have died before it made the Job or its Secret.
        self.give_up_unless_made(&Diagnostic::error("The run's Job was replaced", "")).await?;
        let job = patiently(|| self.wait()).await?;
        Ok(match (job.ending, job.has_begun) {
            (Some(JobEnding::Returned), _) => Ended::Complete,
            (_, true) => Ended::Died,
            (_, false) => Ended::NeverStarted,
        })
    }

    async fn start(&self) -> Result<()> {
        let read = |path: std::path::PathBuf| {
            let text = std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
            Ok((path, text))
        };
        let files = files_of_operator(&self.handle.spec).into_iter().map(read).collect::<Result<_>>()?;
        self.run(&Task { trial: None, files }).await.map(drop)
    }

    async fn trial(&self, trial: TrialSpec) -> Result<EngineOutput> {
        let job = self.run(&Task { trial: Some(trial), ..Task::default() }).await?;
        result::observed(&self.handle, &job).await
    }

    /// A pod learns of it from the store, so a replica that has only lost the run stops nothing.
    async fn cancel(&self) -> Result<()> {
        Ok(())
    }

    async fn events(&self, offset: u64) -> Result<Vec<u8>> {
        let Some(job) = self.job().await?.filter(|job| job.has_begun) else { return Ok(Vec::new()) };
        self.store().job_events(&job.name, offset, PIECES_AT_ONCE).await
    }

    async fn printed(&self) -> Result<Vec<Printed>> {
        let mut printed = self.part::<Live>(JobPart::Live).await?.printed;
        let notice = |text| Printed { stream: Stream::Notice, text, is_cut: false, is_open: false };
        printed.extend(self.waits_for.lock().clone().map(notice));
        Ok(printed)
    }

    async fn given_secrets(&self) -> Result<Secrets> {
        let mut secrets = self.handle.credentials().await?.secrets.clone();
        secrets.merge(&self.part(JobPart::Given).await?);
        secrets.merge(&self.part::<Live>(JobPart::Live).await?.given);
        Ok(secrets)
    }

    async fn found_secrets(&self) -> Result<Secrets> {
        Ok(self.part::<Live>(JobPart::Live).await?.found)
    }

    async fn result(&self) -> Result<RunResult> {
        result::read(&self.handle, self.job().await?.as_ref()).await
    }

    /// Its result is unpacked here.
    async fn check_space(&self) -> Result<()> {
        let data_dir = self.handle.runs.config.data_dir.clone();
        blocking(move || check_space(&data_dir)).await
    }

    async fn remove_checkout(&self) -> Result<()> {
        Ok(())
    }

    async fn remove(&self) -> Result<()> {
        self.handle.runs.remove_jobs(Some(&self.handle.spec.id)).await
    }
}
