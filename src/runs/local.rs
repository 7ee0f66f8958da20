//! Runs the engine on the service's own machine, in a detached `furrow runner` process with its files under `data_dir`.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use tempfile::NamedTempFile;
use tokio::runtime::Handle;

use super::credentials::{given_secrets, renewal};
use super::executor::Executor;
use super::handle::RunHandle;
use super::module_proxy::Proxy;
use crate::findings::EngineOutput;
use crate::model::Printed;
use crate::plan::{Origin, Secrets, StoredSecrets};
use crate::runner::{Credentials, Ended, HostSettings, Launch, RunDir, RunInputs, RunResult, TrialSpec, check_space};
use crate::runtime::{POLL, blocking, in_time};
use crate::store::{Conflict, LEASE};

const GIVEN_SECRETS: &str = "given secrets";
/// Permission to start expires before the lease does, so a paused replica cannot start a run that it has lost.
const PERMISSION: Duration = Duration::from_millis(LEASE.as_millis() as u64 * 2 / 3);

pub struct LocalExecutor(Arc<Local>);

struct Local {
    handle: Arc<RunHandle>,
    settings: HostSettings,
    dir: RunDir,
}

impl LocalExecutor {
    pub fn new(handle: Arc<RunHandle>) -> Self {
        let (server, spec) = (&handle.runs.config, &handle.spec);
        Self(Arc::new(Local {
            settings: HostSettings::new(server, spec),
            dir: RunDir::new(&server.data_dir, spec),
            handle,
        }))
    }

    /// Whether the run has files here, as one that began before runs became Jobs has.
    pub fn has_run(&self) -> bool {
        self.0.dir.control.exists()
    }

    /// Calls `work` on a thread that may block.
    async fn call<T: Send + 'static>(&self, work: impl FnOnce(&Local) -> Result<T> + Send + 'static) -> Result<T> {
        let local = self.0.clone();
        blocking(move || work(&local)).await
    }

    /// The same, for work that waits for a runner. Meanwhile its tokens are renewed: at once, if another process began it.
    async fn wait(&self, is_resumed: bool, work: impl FnOnce(&Local) -> Result<()> + Send + 'static) -> Result<()> {
        let Local { handle, dir, .. } = &*self.0;
        let Some(renewal) = renewal(&handle.spec, &handle.runs.config) else { return self.call(work).await };
        let renew = async {
            let mut pause = if is_resumed { POLL / 10 } else { renewal };
            loop {
                tokio::time::sleep(pause).await;
                let grant = in_time(handle.grant()).await;
                let renewed = grant
                    .and_then(|grant| Ok(grant.iter().try_for_each(|it| dir.renew_identity(&handle.spec.id, it))?));
                let warn = |error: &anyhow::Error| tracing::warn!("cannot renew the run's identity: {error:#}");
                pause = renewed.inspect_err(warn).map_or(renewal.min(5 * POLL), |()| renewal);
            }
        };
        tokio::select! { ended = self.call(work) => ended, never = renew => never }
    }

    async fn inputs(&self) -> Result<RunInputs> {
        let RunHandle { runs, claim, .. } = &*self.0.handle;
        let inputs = self.0.handle.inputs().await?;
        if inputs.credentials.module_proxy.get().is_none()
            && let Some(proxy) = Proxy::new(runs, &claim.run).await?
        {
            inputs.credentials.module_proxy.set(proxy.listen().await?).ok();
        }
        Ok(inputs)
    }
}

impl Local {
    /// Returns the deadline for starting.
    fn may_start(&self, credentials: &Credentials) -> Result<SystemTime> {
        let mut given = given_secrets(credentials);
        given.merge(&RunDir::secrets_in_files(&self.settings, &credentials.variables));
        if !given.is_empty() {
            self.keep_secrets(&given)?;
        }
        let (deadline, RunHandle { runs, claim, .. }) = (SystemTime::now() + PERMISSION, &*self.handle);
        if claim.run.operation.writes() {
            ensure!(Handle::current().block_on(runs.store.begin_run(claim))?, Conflict);
            self.handle.set_started(true);
        }
        Ok(deadline)
    }

    /// For the process that collects the result, which may be a later one.
    fn keep_secrets(&self, secrets: &Secrets) -> Result<()> {
        let subject = self.handle.spec.subject.to_string();
        let origin = Origin { subject, is_deployed: false, is_whole: false, day: 0, history_days: 0 };
        let (mut draft, seal) = (NamedTempFile::new_in(&self.dir.control)?, self.handle.runs.store.seal());
        draft.write_all(&seal.close(GIVEN_SECRETS, &StoredSecrets::default().with(secrets, &origin))?)?;
        draft.persist(self.dir.given_secrets_file())?;
        Ok(())
    }

    fn kept_secrets(&self) -> Secrets {
        let sealed = std::fs::read(self.dir.given_secrets_file()).ok();
        let kept = sealed.and_then(|sealed| self.handle.runs.store.seal().open(GIVEN_SECRETS, &sealed).ok());
        StoredSecrets::hidden_in(Vec::from_iter(kept), Some(&self.handle.spec.subject.to_string()))
    }
}

#[async_trait]
impl Executor for LocalExecutor {
    async fn attach(&self) -> Result<Ended> {
        self.wait(true, |local| local.dir.wait()).await?;
        Ok(self.0.dir.ended())
    }

    async fn start(&self) -> Result<()> {
        loop {
            self.0.handle.set_started(false);
            let (inputs, began) = (self.inputs().await?, Instant::now());
            let execute = move |local: &Local| {
                Launch::new(&local.settings, &local.handle.spec, &inputs)?
                    .execute(|| local.may_start(&inputs.credentials))
            };
            self.wait(false, execute).await?;
            if self.0.dir.ended() != Ended::NeverStarted || began.elapsed() < PERMISSION {
                return Ok(());
            }
        }
    }

    async fn trial(&self, trial: TrialSpec) -> Result<EngineOutput> {
        let inputs = self.inputs().await?;
        self.wait(false, move |local| Launch::new(&local.settings, &local.handle.spec, &inputs)?.trial(&trial)).await?;
        self.call(|local| Ok(local.dir.observed())).await
    }

    async fn cancel(&self) -> Result<()> {
        self.call(|local| local.dir.cancel()).await
    }

    async fn events(&self, offset: u64) -> Result<Vec<u8>> {
        self.call(move |local| Ok(local.dir.events(offset)?)).await
    }

    async fn printed(&self) -> Result<Vec<Printed>> {
        self.call(|local| Ok(local.dir.printed(&local.handle.spec))).await
    }

    async fn given_secrets(&self) -> Result<Secrets> {
        let credentials = self.0.handle.credentials().await?;
        self.call(move |local| {
            let mut secrets = local.kept_secrets();
            let new = RunDir::secrets_in_files(&local.settings, &credentials.variables).without(&secrets);
            secrets.merge(&new);
            if !new.is_empty() && local.dir.control.exists() {
                let warn = |error| tracing::warn!("cannot note a rotated credential for the run's log: {error:#}");
                local.keep_secrets(&secrets).unwrap_or_else(warn);
            }
            secrets.merge(&credentials.secrets);
            Ok(secrets)
        })
        .await
    }

    async fn found_secrets(&self) -> Result<Secrets> {
        let credentials = self.0.handle.credentials().await?;
        self.call(move |local| Ok(local.dir.secrets_so_far(&local.handle.spec, &credentials.variables))).await
    }

    async fn result(&self) -> Result<RunResult> {
        let credentials = self.0.handle.credentials().await?;
        self.call(move |local @ Local { handle, settings, dir }| {
            let mut left = dir.leftovers(&handle.spec, settings, &credentials)?;
            left.given.merge(&local.kept_secrets());
            dir.collect(&handle.spec, &credentials, &handle.runs.config.secrets, left)
        })
        .await
    }

    async fn check_space(&self) -> Result<()> {
        self.call(|local| check_space(&local.dir.data_dir).inspect_err(|_| drop(local.dir.remove_work()))).await
    }

    async fn remove_checkout(&self) -> Result<()> {
        self.call(|local| local.dir.remove_work()).await
    }

    async fn remove(&self) -> Result<()> {
        self.call(|local| local.dir.remove_control()).await
    }
}
