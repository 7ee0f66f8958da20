//! Runs the engine on the service's own machine, in a detached `furrow runner` process with its files under `data_dir`.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::executor::Executor;
use crate::config::ServerConfig;
use crate::findings::{EngineOutput, Trial};
use crate::model::RunId;
use crate::runner::{Credentials, Ended, Launch, RunDir, RunInputs, RunResult, RunSpec, check_space};

pub struct LocalExecutor(pub Arc<ServerConfig>);

impl LocalExecutor {
    fn dir(&self, spec: &RunSpec) -> RunDir {
        RunDir::new(&self.0.data_dir, spec)
    }
}

impl Executor for LocalExecutor {
    fn start(&self, spec: &RunSpec, inputs: &RunInputs, may_start: &dyn Fn() -> Result<SystemTime>) -> Result<Ended> {
        Launch::new(&self.0, spec, inputs)?.execute(may_start)?;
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

    fn result(&self, spec: &RunSpec, credentials: &Credentials) -> Result<RunResult> {
        self.dir(spec).collect(spec, credentials, &self.0)
    }

    fn trial(&self, spec: &RunSpec, inputs: &RunInputs, trial: &Trial) -> Result<EngineOutput> {
        Launch::new(&self.0, spec, inputs)?.trial(spec.operation.planned().context("this run has no plan")?, trial)
    }

    fn check_space(&self) -> Result<()> {
        check_space(&self.0.data_dir)
    }

    fn remove_checkout(&self, spec: &RunSpec) -> Result<()> {
        self.dir(spec).remove_work()
    }

    fn remove(&self, spec: &RunSpec) -> Result<()> {
        self.dir(spec).remove_control()
    }

    fn known_runs(&self) -> Vec<RunId> {
        RunDir::ids(&self.0.data_dir)
    }

    fn discard(&self, id: &RunId) -> Result<()> {
        RunDir::discard(&self.0.data_dir, id)
    }
}
