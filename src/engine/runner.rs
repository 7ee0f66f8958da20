//! The `furrow runner` process: runs one job's steps and records how they ended.
//!
//! It leads its own process group. Its standard input is the run's locked file, which it hands on
//! to the engine, so the lock is held for as long as either lives. It is not confined itself, and
//! touches the checkout only through [`Runner::within`].

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_current_process_group, kill_process};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::files::{open_plain, replace};
use super::job::{Exit, Job, Step, StepName, Stop};
use super::run_dir::{CANCEL_FILE, EXIT_FILE, PLAN_FILE, PLAN_JSON_FILE, STARTED_FILE};
use super::sandbox::Sandbox;
use super::{collisions, init, kernel, lock_file, policy, processes};

/// How long an interrupted engine gets to save its state, and a reading step to finish.
const GRACE: Duration = Duration::from_secs(10 * 60);
/// For what has nothing to save.
const SHORT_GRACE: Duration = Duration::from_secs(10);
const CANCEL_POLL: Duration = Duration::from_millis(100);

pub fn run(control: &Path) -> Result<()> {
    rustix::process::setsid().context("the runner is started by `furrow serve`, not by hand")?;
    kernel::adopt_orphans()?;
    let job = Job::read(control).context("cannot read the job")?;
    ensure!(job.start_by.is_none_or(|time| SystemTime::now() <= time), "it is too late to start this job");
    let started = File::create_new(control.join(STARTED_FILE)).context("this job has been started before")?;
    if job.writes {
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
            Err(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                std::thread::sleep(Duration::from_secs(1));
            }
            result => return Ok(result?),
        }
    }
}

pub(super) struct Runner<'a> {
    pub job: &'a Job,
    pub control: &'a Path,
    /// What every command of the engine gets.
    pub options: &'a [String],
    deadline: Instant,
    exit: Exit,
    /// The workspace that was selected before a project's step could select another.
    workspace: Option<String>,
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

    async fn run_step(&mut self, step: &Step) -> Result<bool> {
        let job = self.job;
        match step.name {
            StepName::Init => init::initialise(self, step).await,
            StepName::Workspace => init::select_workspace(self, step).await,
            StepName::Hook(_) => self.hook(step).await,
            StepName::Policy(_) => self.judge(step).await,
            StepName::Probe => collisions::outlast(self, step, &BTreeMap::new()).await,
            StepName::Main if job.seals => self.plan(step).await,
            StepName::Show if job.seals => self.show(step).await,
            _ => self.engine(step, []).await,
        }
    }

    /// Whatever file the plan left is copied out of reach. That copy is what is shown and applied.
    async fn plan(&mut self, step: &Step) -> Result<bool> {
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

    async fn show(&mut self, step: &Step) -> Result<bool> {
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

    async fn hook(&mut self, step: &Step) -> Result<bool> {
        if self.job.writes && self.workspace.is_none() {
            self.workspace = Some(self.within(|| Ok(init::selected_workspace(&self.job.dir)))?);
        }
        let mut command = Command::new("/bin/sh");
        command.current_dir(&self.job.dir).envs(&self.job.hook_variables).stdin(Stdio::null());
        self.process(step, command, self.job.project_sandbox()).await
    }

    async fn judge(&mut self, step: &Step) -> Result<bool> {
        let mut command = Command::new(self.job.conftest.as_ref().context("there is no conftest")?);
        command.current_dir(policy::dir(self.control)).stdin(Stdio::null());
        command
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("HOME", policy::dir(self.control));
        let given = [policy::dir(self.control), StepName::Show.file(self.control, "out")];
        self.process(step, command, self.job.sandbox.clone().reading(given)).await
    }

    /// Runs the engine in the project's directory.
    pub async fn engine(&mut self, step: &Step, more: impl IntoIterator<Item = (String, String)>) -> Result<bool> {
        let mut command = Command::new(&self.job.program);
        // OpenTofu applies a plan to whichever workspace is selected.
        command.current_dir(&self.job.dir).envs(more).envs(self.workspace.iter().map(|name| ("TF_WORKSPACE", name)));
        let sandbox = self.job.project_sandbox().reading([self.control.join(PLAN_FILE)]);
        self.process(&step.with_options(self.options), command, sandbox).await
    }

    pub fn within<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> Result<T> {
        self.job.project_sandbox().within(work)
    }

    /// Returns whether the process succeeded.
    pub async fn process(&mut self, step: &Step, mut command: Command, sandbox: Sandbox) -> Result<bool> {
        let is_hook = matches!(step.name, StepName::Hook(_));
        let errors = if is_hook { "out" } else { "err" };
        command.args(&step.args).stdout(self.output(step.name, "out")?).stderr(self.output(step.name, errors)?);
        // `> /dev/stderr` opens the file anew.
        sandbox.writing([step.name.file(self.control, errors)]).confine(&mut command)?;
        let program = command.as_std().get_program().display().to_string();
        let mut child = command.kill_on_drop(true).spawn().with_context(|| format!("cannot start {program}"))?;

        // What an interrupted apply left must still be read, and a probe must give its lock back.
        if matches!(step.name, StepName::State | StepName::Probe) {
            return Ok(succeeds_within(GRACE, child).await);
        }
        if let Some(status) = self.unless_stopped(child.wait()).await {
            return Ok(status?.success());
        }
        let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())).filter(|_| !is_hook) else {
            return Ok(false);
        };
        // Once only: a second interrupt makes the engine quit without saving its state.
        kill_process(processes::engine_under(pid, &step.args), Signal::INT).ok();
        Ok(succeeds_within(if self.job.writes { GRACE } else { SHORT_GRACE }, child).await)
    }

    /// `None`, and the run stops, if it is cancelled or reaches its time limit first.
    pub async fn unless_stopped<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let cancelled = async {
            while !self.control.join(CANCEL_FILE).exists() {
                sleep(CANCEL_POLL).await;
            }
        };
        let stop = tokio::select! {
            biased;
            done = work => return Some(done),
            () = cancelled => Stop::Cancelled,
            () = sleep_until(self.deadline) => Stop::TimeLimit,
        };
        self.exit.stopped.get_or_insert(stop);
        None
    }

    pub fn is_stopped(&self) -> bool {
        self.exit.stopped.is_some()
    }

    /// A step may be more than one process.
    fn output(&self, step: StepName, extension: &str) -> io::Result<File> {
        File::options().append(true).create(true).open(step.file(self.control, extension))
    }
}

/// It is killed if it does not end in time.
async fn succeeds_within(limit: Duration, mut child: Child) -> bool {
    matches!(timeout(limit, child.wait()).await, Ok(Ok(status)) if status.success())
}
