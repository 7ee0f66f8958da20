//! Reads the result of a Job that has ended, with the code that reads a local run's. So it is redacted here, with
//! secrets that no pod is given.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use tempfile::TempDir;

use super::diagnosis::why_stopped;
use crate::findings::EngineOutput;
use crate::model::Verdict;
use crate::plan::{Diagnostic, Secrets};
use crate::pod::protocol::{Ending, Live};
use crate::runner::{Leftovers, RunDir, RunResult};
use crate::runs::executor::TrialLost;
use crate::runs::handle::RunHandle;
use crate::runtime::blocking;
use crate::store::{Job, JobPart};

/// A pod's files on this machine, until it is dropped.
struct Returned {
    dir: RunDir,
    _scratch: TempDir,
}

impl Returned {
    fn new(RunHandle { runs, spec, .. }: &RunHandle) -> Result<Self> {
        let (dir, parent) = (RunDir::new(&runs.config.data_dir, spec), runs.config.data_dir.join("work"));
        std::fs::create_dir_all(&parent)?;
        let scratch = TempDir::with_prefix_in("result-", parent)?;
        Ok(Self { dir: RunDir { control: scratch.path().to_owned(), ..dir }, _scratch: scratch })
    }
}

/// What a trial printed.
pub async fn observed(handle: &RunHandle, job: &Job) -> Result<EngineOutput> {
    let store = &handle.runs.store;
    let Some(packed) = store.job_bytes(&job.name, JobPart::Result).await? else {
        bail!(TrialLost(store.job_part(&job.name, JobPart::Cause).await?.unwrap_or_default()));
    };
    let returned = Returned::new(handle)?;
    blocking(move || {
        let Returned { dir, .. } = &returned;
        Ending::unpack(&packed, dir)?.error.map_or_else(|| Ok(dir.observed()), |error| Err(anyhow!(error)))
    })
    .await
}

/// `job` is `None` for a run that began on some machine, and whose files are gone.
pub async fn read(handle: &Arc<RunHandle>, job: Option<&Job>) -> Result<RunResult> {
    let (store, name) = (&handle.runs.store, job.map_or("", |job| &job.name));
    let (credentials, packed) = (handle.credentials().await?, store.job_bytes(name, JobPart::Result).await?);
    let cause: Option<Diagnostic> = store.job_part(name, JobPart::Cause).await?;
    let live: Live = store.job_part(name, JobPart::Live).await?.unwrap_or_default();
    let given: Secrets = store.job_part(name, JobPart::Given).await?.unwrap_or_default();
    // They say what a lost apply has created. A lost plan's may quote secrets that only its end would have shown.
    let events = match packed.is_none() && handle.spec.operation.as_apply().is_some() {
        true => store.job_events(name, 0, i64::MAX).await?,
        false => Vec::new(),
    };
    let (has_begun, is_cancelled) = job.map_or((true, false), |job| (job.has_begun, job.is_cancelled));
    let (handle, returned) = (handle.clone(), Returned::new(handle)?);
    blocking(move || {
        let Returned { dir, .. } = &returned;
        let Ending { error, was_terminated, mut leftovers } = match &packed {
            Some(packed) => Ending::unpack(packed, dir)?,
            None => {
                std::fs::write(dir.events_file(), events)?;
                let leftovers = Leftovers { declared: live.found, given: live.given, ..Leftovers::default() };
                Ending { was_terminated: true, leftovers, error: None }
            }
        };
        leftovers.given.merge(&given);
        let mut secrets = credentials.secrets.clone();
        secrets.merge(&leftovers.given);
        let cause = cause.or_else(|| packed.as_ref().map(|_| why_stopped(&serde_json::json!({}))));
        let not_started = |error| Diagnostic::error("The run's pod could not execute this run", error);
        let cause = cause.filter(|_| was_terminated).or(error.map(not_started)).map(|cause| cause.redacted(&secrets));
        if !has_begun {
            return Ok(RunResult::bare(Verdict::Failed, cause));
        }
        let mut result = dir.collect(&handle.spec, &credentials, &handle.runs.config.secrets, leftovers)?;
        let outcome = &mut result.outcome;
        if let Some(cause) = cause.filter(|_| !outcome.succeeded()) {
            // The engine was interrupted as for a cancellation, but nobody asked for one.
            if outcome.verdict == Verdict::Cancelled && !is_cancelled {
                outcome.verdict = Verdict::Failed;
            }
            outcome.diagnostics.insert(0, cause);
        }
        Ok(result)
    })
    .await
}
