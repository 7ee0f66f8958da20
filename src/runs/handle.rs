//! One claimed run: its spec, its credentials and stored files, and the calls to its executor.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result};
use tokio::sync::OnceCell;

use super::executor::Executor;
use super::secrets::remember_secrets;
use super::{Runs, credentials, module_proxy};
use crate::model::{ApplyResult, BlobId, Operation, OperationResult, Run, SOURCE_LIMIT};
use crate::runner::{Credentials, RunInputs, RunResult, RunSpec};
use crate::runtime::{blocking, retrying};
use crate::store::{Claim, Finished, Store};

pub struct RunHandle<'a> {
    pub runs: &'a Runs,
    pub claim: &'a Claim,
    pub spec: Arc<RunSpec>,
    /// Set once the run is cancelled, so that a proof starts no further trial.
    pub cancelled: Arc<AtomicBool>,
    credentials: OnceCell<Arc<Credentials>>,
}

impl<'a> RunHandle<'a> {
    pub async fn new(runs: &'a Runs, claim: &'a Claim) -> Result<Self> {
        let (run, server) = (claim.run.clone(), &runs.config);
        let known = retrying("read the run's repository", || runs.store.repo(&run.subject.repo)).await?;
        let repo = server.repo(&known.key.forge, &known.path);
        let time_limit = match run.operation.writes() {
            true => repo.and_then(|repo| repo.apply_timeout).unwrap_or(server.apply_timeout),
            false => repo.and_then(|repo| repo.plan_timeout).unwrap_or(server.plan_timeout),
        };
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
        Ok(Self { runs, claim, spec: Arc::new(spec), cancelled: Arc::default(), credentials: OnceCell::new() })
    }

    /// Resolved once, so that the run's output is redacted with the same values that it was given.
    pub async fn credentials(&self) -> Result<Arc<Credentials>> {
        let resolve = || async {
            let mut credentials = credentials::resolve(self.runs, &self.claim.run, &self.spec).await?;
            self.call(move |executor, spec| {
                credentials.secrets.merge(&executor.given_secrets(spec, &credentials.variables));
                Ok(Arc::new(credentials))
            })
            .await
        };
        self.credentials.get_or_try_init(resolve).await.cloned()
    }

    pub async fn inputs(&self) -> Result<RunInputs> {
        let (store, RunSpec { operation, source, .. }) = (&self.runs.store, &*self.spec);
        let optional = async |id: Option<BlobId>| match id {
            Some(id) => store.blob(&id).await,
            None => Ok(None),
        };
        let too_large = format!(
            "the files that this project needs are over the limit of {} MB; move large ones out of its reach",
            SOURCE_LIMIT >> 20
        );
        let policies = self.spec.policies().and_then(|policies| policies.source.clone());
        let plan_json = operation
            .as_apply()
            .filter(|apply| apply.renews_login || !source.steps.is_empty())
            .map(|apply| apply.plan.plan_json());
        let credentials = self.credentials().await?;
        if credentials.module_proxy.get().is_none()
            && let Some(proxy) = module_proxy::open(self.runs, &self.claim.run, &self.spec).await?
        {
            credentials.module_proxy.set(proxy).ok();
        }
        Ok(RunInputs {
            source: store.blob(&source.archive).await?.context(too_large)?,
            bundle: match (&source.bundle, operation) {
                // A plan that failed has none.
                (_, Operation::Prove { plan, .. }) => store.blob(&plan.bundle()).await?,
                (Some(id), _) => Some(store.needed_blob(id).await?),
                (None, _) => None,
            },
            plan_json: optional(plan_json).await?,
            policies: optional(policies).await?,
            credentials,
        })
    }

    /// Calls the executor, on a thread that may block.
    pub async fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&dyn Executor, &RunSpec) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (executor, spec) = (self.runs.executor.clone(), self.spec.clone());
        blocking(move || call(executor.as_ref(), &spec)).await
    }

    /// Reads the result and stores its secrets, so that they are known before anyone can see the result.
    pub async fn result(&self) -> Result<RunResult> {
        let credentials = self.credentials().await?;
        let result = self.call(move |executor, spec| executor.result(spec, &credentials)).await?;
        remember_secrets(&self.runs.config, &self.runs.store, &self.claim.run, &result).await?;
        Ok(result)
    }

    pub async fn remove_checkout(&self) {
        self.call(|executor, spec| executor.remove_checkout(spec)).await.unwrap_or_else(warn_of_files);
    }

    pub async fn remove(&self) {
        self.call(|executor, spec| executor.remove(spec)).await.unwrap_or_else(warn_of_files);
    }
}

fn warn_of_files(error: anyhow::Error) {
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
