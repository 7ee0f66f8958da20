//! A run's files under `data_dir`, and the life of its runner as the service sees it.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use super::job::{Job, Step};
use super::state::{absent, redirect};
use super::{Variables, bundle};
use crate::model::{Digest, Run};

pub(super) const JOB_FILE: &str = "job.json";
pub(super) const STARTED_FILE: &str = "started";
pub(super) const CANCEL_FILE: &str = "cancel";
pub(super) const EXIT_FILE: &str = "exit.json";
pub(super) const RUNNER_LOG: &str = "runner.err";
const ALIVE_FILE: &str = "alive";
pub(super) const SCRATCH: [&str; 1] = ["home"];
const PLAN_FILE: &str = "plan.bin";

#[derive(Clone)]
pub struct RunDir {
    pub(super) data_dir: PathBuf,
    /// The job, each step's output, and the exit status.
    pub(super) control: PathBuf,
    /// The same for every run of one subject on one state, since a plan applies only at its own path.
    pub(super) work: PathBuf,
}

/// What a run starts from.
pub struct Materials {
    pub source: Vec<u8>,
    pub bundle: Option<Vec<u8>>,
    pub variables: Variables,
}

impl RunDir {
    pub fn new(data_dir: &Path, run: &Run) -> Self {
        Self {
            data_dir: data_dir.to_owned(),
            control: data_dir.join("runs").join(&run.id.0),
            work: data_dir.join("work").join(Digest::of(&(run.subject.to_string(), &run.address)).prefix(20)),
        }
    }

    /// Whether the files show that no runner ever began this run's steps.
    pub fn never_started(&self) -> bool {
        self.control.join(JOB_FILE).exists() && !self.control.join(STARTED_FILE).exists()
    }

    /// Whether the runner has ended, and all that it wrote is still here.
    pub fn is_whole(&self) -> bool {
        self.has_exited() && self.work.exists()
    }

    fn has_exited(&self) -> bool {
        self.control.join(EXIT_FILE).exists()
    }

    pub(super) fn root(&self, run: &Run) -> PathBuf {
        self.work.join("source").join(&run.recipe.dir)
    }

    /// Lays the run out, starts its runner, and blocks until that ends.
    pub fn execute(&self, run: &Run, materials: &Materials) -> Result<()> {
        self.lay_out(run, materials)?;
        self.launch(run, materials, Vec::new())
    }

    pub(super) fn plan_file(&self) -> PathBuf {
        self.work.join(PLAN_FILE)
    }

    /// Runs the task's steps and then `further` ones on what is laid out, and blocks until they end.
    pub(super) fn launch(&self, run: &Run, materials: &Materials, further: Vec<Step>) -> Result<()> {
        let program = super::locate(run.recipe.engine).map_err(anyhow::Error::msg)?;
        let mut job = Job::new(run, program, self.root(run), &self.plan_file());
        job.steps.extend(further);
        std::fs::write(self.control.join(JOB_FILE), serde_json::to_vec(&job)?)?;
        let alive = self.alive()?;
        alive.lock()?;
        let mut runner = Command::new(own_program()?)
            .arg0("furrow")
            .arg("runner")
            .arg(&self.control)
            .env_clear()
            .env("HOME", self.work.join(SCRATCH[0]))
            .envs(materials.variables.iter())
            .stdin(alive)
            .stdout(Stdio::null())
            .stderr(File::create(self.control.join(RUNNER_LOG))?)
            .spawn()
            .context("cannot start the runner")?;
        runner.wait()?;
        self.wait()
    }

    /// Starts afresh from the source and the bundle. One layout serves one launch.
    pub(super) fn lay_out(&self, run: &Run, materials: &Materials) -> Result<()> {
        self.remove_work()?;
        self.remove_control()?;
        std::fs::create_dir_all(&self.control)?;
        std::fs::create_dir_all(self.work.join(SCRATCH[0]))?;
        bundle::unpack(&materials.source, &self.work.join("source"))?;
        if let Some(bundle) = &materials.bundle {
            bundle::unpack(bundle, &self.work)?;
        }
        if run.apply_task().is_none() {
            absent(std::fs::remove_file(self.work.join(PLAN_FILE)))?;
        }
        redirect(&self.data_dir, run, &self.root(run))
    }

    /// Blocks until neither a runner of this run nor its engine is alive, whoever started it.
    pub fn wait(&self) -> Result<()> {
        if self.control.exists() && !self.has_exited() {
            self.alive()?.lock()?;
        }
        Ok(())
    }

    /// Asks the runner, if there is one yet, to interrupt the engine. It does so once.
    pub fn cancel(&self) -> Result<()> {
        Ok(absent(std::fs::write(self.control.join(CANCEL_FILE), ""))?)
    }

    /// Removes the checkout. Call it before the run is recorded as over: the next one shares it.
    pub fn remove_work(&self) -> Result<()> {
        Ok(absent(std::fs::remove_dir_all(&self.work))?)
    }

    pub fn remove_control(&self) -> Result<()> {
        Ok(absent(std::fs::remove_dir_all(&self.control))?)
    }

    fn alive(&self) -> Result<File> {
        Ok(File::options().read(true).append(true).create(true).open(self.control.join(ALIVE_FILE))?)
    }
}

/// On Linux this stays valid when an upgrade replaces the file.
fn own_program() -> Result<PathBuf> {
    let link = Path::new("/proc/self/exe");
    if link.exists() { Ok(link.to_owned()) } else { Ok(std::env::current_exe()?) }
}
