//! The `furrow runner` process: runs one job's steps and records how they ended.
//!
//! It leads a session of its own. Its standard input is the run's locked file, which it hands on to
//! nothing, so its end is noticed whatever it leaves behind. It is not confined itself, and touches
//! the checkout only through [`Runner::within`].

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use rustix::process::{Signal, kill_current_process_group};
use tokio::process::Command;
use tokio::time::Instant;

use super::files::{open_plain, replace};
use super::init::{self, collisions, lock_file};
use super::invocation::{Exit, Invocation, Stage};
use super::job::Job;
use super::processes;
use super::run_dir::{EXIT_FILE, PLAN_FILE, PLAN_JSON_FILE, STARTED_FILE, boot_id};
use super::sandbox::kernel;
use super::session::Runner;
use super::steps::policy;
use crate::disk::is_full;

pub fn run(control: &Path) -> Result<()> {
    rustix::process::setsid().context("the runner is started by `furrow serve`, not by hand")?;
    kernel::adopt_orphans()?;
    let job = Job::read(control).context("cannot read the job")?;
    ensure!(job.start_by.is_none_or(|time| SystemTime::now() <= time), "it is too late to start this job");
    let mut started = File::create_new(control.join(STARTED_FILE)).context("this job has been started before")?;
    if job.writes {
        started.write_all(boot_id().as_bytes())?;
        started.sync_all()?;
        File::open(control)?.sync_all()?;
    }
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let exit = Exit { variables: names.filter(|name| name.starts_with("TF_VAR_")).collect(), ..Exit::default() };
    let deadline = Instant::now() + job.time_limit;
    let mut runner = Runner { job: &job, control, options: &[], deadline, exit, workspace: None };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(runner.run_steps());
    // Whatever a step, a provider or a provisioner left running ends before anyone reads the checkout.
    processes::end_descendants();
    record(&runner.exit, control)?;
    Ok(kill_current_process_group(Signal::KILL)?)
}

/// Waits for room on a full disk: without this file, a finished apply would read as interrupted.
fn record(exit: &Exit, control: &Path) -> Result<()> {
    let (draft, json) = (control.join("exit.draft"), serde_json::to_vec(exit)?);
    loop {
        match std::fs::write(&draft, &json).and_then(|()| std::fs::rename(&draft, control.join(EXIT_FILE))) {
            Err(error) if is_full(&error) => std::thread::sleep(Duration::from_secs(1)),
            result => return Ok(result?),
        }
    }
}

impl Runner<'_> {
    async fn run_steps(&mut self) {
        for step in &self.job.steps {
            if !self.exit.allows(step.when) {
                continue;
            }
            let succeeded = self.run_step(step).await.unwrap_or_else(|error| {
                self.output(step.name, "err").and_then(|mut file| writeln!(file, "Error: {error:#}")).ok();
                false
            });
            self.exit.steps.push((step.name, succeeded));
        }
    }

    async fn run_step(&mut self, step: &Invocation) -> Result<bool> {
        let job = self.job;
        match step.name {
            Stage::Init => init::initialise(self, step).await,
            Stage::Workspace => init::select_workspace(self, step).await,
            Stage::Hook(_) => self.hook(step).await,
            Stage::Policy(_) => self.judge(step).await,
            Stage::Probe => collisions::outlast(self, step, &BTreeMap::new()).await,
            Stage::Main if job.seals => self.plan(step).await,
            Stage::Show if job.seals => self.show(step).await,
            _ => self.engine(step, []).await,
        }
    }

    /// Whatever file the plan left is copied out of reach. That copy is what is shown and applied.
    async fn plan(&mut self, step: &Invocation) -> Result<bool> {
        let succeeded = self.engine(step, []).await?;
        if !succeeded {
            init::forget(self.job);
        }
        let path = self.job.work.join(PLAN_FILE);
        if let Some(plan) = self.within(|| Ok(open_plain(&path).ok()))? {
            replace(&self.control.join(PLAN_FILE), plan)?;
        }
        Ok(succeeded)
    }

    async fn show(&mut self, step: &Invocation) -> Result<bool> {
        let job = self.job;
        // The plan has just checked the providers, and a large one takes seconds to check again.
        let set_aside = job.dir.join(lock_file::NAME).exists() && self.within(|| lock_file::set_aside(&job.dir))?;
        let succeeded = self.engine(step, []).await;
        if set_aside {
            self.within(|| lock_file::put_back(&job.dir))?;
        }
        if job.has_hooks() {
            let json = File::open(step.name.file(self.control, "out"))?;
            self.within(|| replace(&job.work.join(PLAN_JSON_FILE), json))?;
        }
        succeeded
    }

    async fn hook(&mut self, step: &Invocation) -> Result<bool> {
        if self.job.writes && self.workspace.is_none() {
            self.workspace = Some(self.within(|| Ok(init::selected_workspace(&self.job.dir)))?);
        }
        let mut command = Command::new("/bin/sh");
        command.current_dir(&self.job.dir).envs(&self.job.hook_variables);
        self.process(step, command, self.job.project_sandbox()).await
    }

    async fn judge(&mut self, step: &Invocation) -> Result<bool> {
        let mut command = Command::new(self.job.conftest.as_ref().context("there is no conftest")?);
        command.current_dir(policy::dir(self.control));
        command
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("HOME", policy::dir(self.control));
        let given = [policy::dir(self.control), Stage::Show.file(self.control, "out")];
        self.process(step, command, self.job.sandbox.clone().reading(given)).await
    }
}
