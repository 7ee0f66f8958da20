//! One claimed run: its spec, its credentials and its stored files.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use tokio::sync::OnceCell;

use super::secrets::remember_secrets;
use super::{Runs, credentials};
use crate::identity::Grant;
use crate::model::{ApplyResult, Operation, OperationResult, Run, SOURCE_LIMIT, SourceArchive};
use crate::runner::{Credentials, RunInputs, RunResult, RunSpec};
use crate::runtime::retrying;
use crate::store::{Claim, Finished, Store};

pub struct RunHandle {
    pub runs: Runs,
    pub claim: Claim,
    pub spec: RunSpec,
    /// Set once the run is cancelled, so that a proof starts no further trial.
    pub cancelled: AtomicBool,
    /// Whether a run that may write may have begun. It starts as the claim's value.
    started: AtomicBool,
    credentials: OnceCell<Arc<Credentials>>,
}

impl RunHandle {
    pub async fn new(runs: &Runs, claim: Claim) -> Result<Arc<Self>> {
        let (run, server) = (claim.run.clone(), &runs.config);
        let known = retrying("read the run's repository", || runs.store.repo(&run.subject.repo)).await?;
        let repo = server.repo(&known.key.forge, &known.path);
        let time_limit = server.time_limit(repo, run.operation.writes());
        let spec = RunSpec {
            pull_url: run.subject.topic.pull().and_then(|pull| server.pull_page(&known.key.forge, &known.path, pull)),
            context: run.context,
            id: run.id,
            subject: run.subject,
            repo_path: known.path,
            state_id: run.state_id,
            project: run.project,
            operation: run.operation,
            access: claim.access.clone(),
            source: run.source,
            leaks: run.leaks,
            time_limit: time_limit.duration(),
            allow_steps: repo.is_some_and(|repo| repo.settings.allow_steps || server.atlantis.is_some()),
            fresh_init: run.requested_by.is_some(),
        };
        let (cancelled, started) = (false.into(), claim.started.into());
        Ok(Arc::new(Self { runs: runs.clone(), claim, spec, cancelled, started, credentials: OnceCell::new() }))
    }

    pub fn has_started(&self) -> bool {
        self.started.load(Ordering::SeqCst)
    }

    pub fn set_started(&self, started: bool) {
        self.started.store(started, Ordering::SeqCst);
    }

    /// An apply may have waited while the server file changed.
    pub fn check_allowed(&self) -> Result<()> {
        let is_disabled = self.spec.repo_config(&self.runs.config).is_some_and(|repo| !repo.settings.apply);
        ensure!(
            !is_disabled || self.spec.operation.as_apply().is_none(),
            "the server has `apply = false` for this repository"
        );
        Ok(())
    }

    /// Resolved once, so that the run's output is redacted with the same values that it was given.
    pub async fn credentials(&self) -> Result<Arc<Credentials>> {
        let resolve = async || credentials::resolve(&self.runs, &self.claim.run, &self.spec).await.map(Arc::new);
        self.credentials.get_or_try_init(resolve).await.cloned()
    }

    /// New identity tokens, if its project has an identity.
    pub async fn grant(&self) -> Result<Option<Grant>> {
        credentials::grant(&self.runs, &self.claim.run, &self.spec).await
    }

    pub async fn source(&self) -> Result<Box<dyn SourceArchive>> {
        self.runs.store.source(&self.spec.source.archive).await?.with_context(|| {
            format!(
                "the files that this project needs are over the limit of {} MB; move large ones out of its reach",
                SOURCE_LIMIT >> 20
            )
        })
    }

    pub async fn inputs(&self) -> Result<RunInputs> {
        let (store, RunSpec { operation, source, .. }) = (&self.runs.store, &self.spec);
        let policies = self.spec.policies().and_then(|policies| policies.source.clone());
        let plan_json = operation
            .as_apply()
            .filter(|apply| apply.renews_login || !source.steps.is_empty())
            .map(|apply| apply.plan.plan_json());
        Ok(RunInputs {
            source: self.source().await?,
            bundle: match (&source.bundle, operation) {
                // A plan that failed has none.
                (_, Operation::Prove { plan, .. }) => store.blob(&plan.bundle()).await?,
                (Some(id), _) => Some(store.needed_blob(id).await?),
                (None, _) => None,
            },
            plan_json: match plan_json {
                Some(id) => store.blob(&id).await?,
                None => None,
            },
            policies: match policies {
                Some(id) => store.source(&id).await?,
                None => None,
            },
            credentials: self.credentials().await?,
            identity: self.grant().await?,
        })
    }

    /// Stores a result's secrets, so that they are known before anyone can see the result.
    pub async fn remember_secrets(&self, result: RunResult) -> Result<RunResult> {
        remember_secrets(&self.runs.config, &self.runs.store, &self.claim.run, &result).await.map(|()| result)
    }
}

pub fn warn_of_files(error: anyhow::Error) {
    tracing::warn!("cannot remove the run's files: {error:#}");
}

/// Compresses and encrypts a result for the store. `has_started` is false only if the run is known not to have begun.
pub async fn pack(store: &Store, claim: &Claim, result: RunResult, has_started: bool) -> Result<Finished> {
    let RunResult { mut outcome, log, observed, bundle, seen, resources, .. } = result;
    if claim.run.as_apply().is_some() && !has_started {
        outcome.result = Some(OperationResult::Apply(ApplyResult { changed_nothing: true, ..ApplyResult::default() }));
    }
    let plan_json = observed.plan.filter(|_| outcome.succeeded());
    let run = Run { outcome: Some(outcome), ..claim.run.clone() };
    store.pack_result(claim, (run, seen, resources), log, plan_json, bundle).await
}
