//! Runs the engine on the service's own machine, in a detached `furrow runner` process with its files under `data_dir`.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::executor::Executor;
use crate::config::ServerConfig;
use crate::findings::{EngineOutput, Trial};
use crate::model::{Printed, RunId};
use crate::plan::{HIDDEN, Origin, Secrets, StoredSecrets, url_passwords};
use crate::runner::{Credentials, Ended, Launch, RunDir, RunInputs, RunResult, RunSpec, Variables, check_space};
use crate::store::Seal;

const GIVEN_SECRETS: &str = "given secrets";

pub struct LocalExecutor {
    pub config: Arc<ServerConfig>,
    pub seal: Seal,
}

impl LocalExecutor {
    fn dir(&self, spec: &RunSpec) -> RunDir {
        RunDir::new(&self.config.data_dir, spec)
    }

    /// The process that collects the result may be a later one, which knows only the secrets that have replaced these.
    fn keep_given_secrets(&self, spec: &RunSpec, Credentials { variables, secrets, .. }: &Credentials) -> Result<()> {
        let hidden = |(_, value): (&str, &str)| match secrets.redact(value) == HIDDEN {
            true => vec![value.to_owned()],
            false => url_passwords(value),
        };
        let mut given = Secrets::new(variables.iter().flat_map(hidden));
        given.merge(&RunDir::secrets_in_files(spec, &self.config, variables));
        if given.is_empty() { Ok(()) } else { self.keep_secrets(spec, &given) }
    }

    fn keep_secrets(&self, spec: &RunSpec, secrets: &Secrets) -> Result<()> {
        let origin =
            Origin { subject: spec.subject.to_string(), is_deployed: false, is_whole: false, day: 0, history_days: 0 };
        let dir = self.dir(spec);
        let mut draft = NamedTempFile::new_in(&dir.control)?;
        draft.write_all(&self.seal.close(GIVEN_SECRETS, &StoredSecrets::default().with(secrets, &origin))?)?;
        draft.persist(dir.given_secrets_file())?;
        Ok(())
    }

    fn kept_secrets(&self, spec: &RunSpec) -> Secrets {
        let sealed = std::fs::read(self.dir(spec).given_secrets_file()).ok();
        let kept = sealed.and_then(|sealed| self.seal.open(GIVEN_SECRETS, &sealed).ok());
        StoredSecrets::hidden_in(Vec::from_iter(kept), Some(&spec.subject.to_string()))
    }
}

impl Executor for LocalExecutor {
    fn start(&self, spec: &RunSpec, inputs: &RunInputs, may_start: &dyn Fn() -> Result<SystemTime>) -> Result<Ended> {
        Launch::new(&self.config, spec, inputs)?
            .execute(|| self.keep_given_secrets(spec, &inputs.credentials).and_then(|()| may_start()))?;
        Ok(self.dir(spec).ended())
    }

    fn attach(&self, spec: &RunSpec) -> Result<Ended> {
        let dir = self.dir(spec);
        dir.wait().map(|()| dir.ended())
    }

    fn cancel(&self, spec: &RunSpec) -> Result<()> {
        self.dir(spec).cancel()
    }

    fn events(&self, spec: &RunSpec, offset: u64, limit: u64) -> Result<Vec<u8>> {
        let mut file = match File::open(self.dir(spec).events_file()) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            opened => opened?,
        };
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(offset))?;
        file.take(limit).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn printed(&self, spec: &RunSpec) -> Vec<Printed> {
        self.dir(spec).printed(spec)
    }

    fn given_secrets(&self, spec: &RunSpec, variables: &Variables) -> Secrets {
        let mut secrets = self.kept_secrets(spec);
        let new = RunDir::secrets_in_files(spec, &self.config, variables).without(&secrets);
        secrets.merge(&new);
        if !new.is_empty() && self.dir(spec).control.exists() {
            let warn = |error| tracing::warn!("cannot note a rotated credential for the run's log: {error:#}");
            self.keep_secrets(spec, &secrets).unwrap_or_else(warn);
        }
        secrets
    }

    fn found_secrets(&self, spec: &RunSpec, variables: &Variables) -> Secrets {
        self.dir(spec).secrets_so_far(spec, variables)
    }

    fn result(&self, spec: &RunSpec, credentials: &Credentials) -> Result<RunResult> {
        let mut result = self.dir(spec).collect(spec, credentials, &self.config)?;
        // What a credential file held only between the run's start and its end.
        let passing = self.kept_secrets(spec).without(&credentials.secrets);
        if !passing.is_empty() {
            result.log = passing.redact(&result.log);
            result.outcome.diagnostics.iter_mut().for_each(|diagnostic| *diagnostic = diagnostic.redacted(&passing));
            result.outcome.hooks.iter_mut().for_each(|hook| hook.output = passing.redact(&hook.output));
        }
        Ok(result)
    }

    fn trial(&self, spec: &RunSpec, inputs: &RunInputs, trial: &Trial) -> Result<EngineOutput> {
        Launch::new(&self.config, spec, inputs)?.trial(spec.operation.planned().context("this run has no plan")?, trial)
    }

    fn check_space(&self) -> Result<()> {
        check_space(&self.config.data_dir)
    }

    fn remove_checkout(&self, spec: &RunSpec) -> Result<()> {
        self.dir(spec).remove_work()
    }

    fn remove(&self, spec: &RunSpec) -> Result<()> {
        self.dir(spec).remove_control()
    }

    fn known_runs(&self) -> Vec<RunId> {
        RunDir::ids(&self.config.data_dir)
    }

    fn discard(&self, id: &RunId) -> Result<()> {
        RunDir::discard(&self.config.data_dir, id)
    }
}
