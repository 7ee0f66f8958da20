//! The `furrow runner` process: runs one job's steps and records how they ended.
//!
//! It leads a session of its own. Its standard input is the run's locked file, which it hands on to
//! nothing, so its end is noticed whatever it leaves behind. It is not confined itself, and touches
//! the checkout only through [`Runner::within`].

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_current_process_group};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::files::{open_plain, replace};
use super::job::{Exit, GRACE, Job, Step, StepName, Stop};
use super::run_dir::{CANCEL_FILE, EXIT_FILE, PLAN_FILE, PLAN_JSON_FILE, STARTED_FILE, boot_id};
use super::sandbox::Sandbox;
use super::{collisions, init, kernel, lock_file, policy, processes};
use crate::disk::is_full;

const CANCEL_POLL: Duration = Duration::from_millis(100);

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
        command.current_dir(&self.job.dir).envs(&self.job.hook_variables);
        self.process(step, command, self.job.project_sandbox()).await
    }

    async fn judge(&mut self, step: &Step) -> Result<bool> {
        let mut command = Command::new(self.job.conftest.as_ref().context("there is no conftest")?);
        command.current_dir(policy::dir(self.control));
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
        // The engine takes no notice of a write that fails, and a state that is not printed reads as empty.
        let output = if step.name == StepName::State { Stdio::piped() } else { self.output(step.name, "out")?.into() };
        command.args(&step.args).stdin(Stdio::null()).stdout(output).stderr(self.output(step.name, errors)?);
        command.envs(self.control.file_name().map(|id| (processes::MARK, id)));
        // `> /dev/stderr` opens the file anew.
        sandbox.writing([step.name.file(self.control, errors)]).confine(&mut command)?;
        let program = command.as_std().get_program().display().to_string();
        let mut child = command.kill_on_drop(true).spawn().with_context(|| format!("cannot start {program}"))?;
        // What an interrupted apply left must still be read, and a probe must give its lock back.
        if matches!(step.name, StepName::State | StepName::Probe) {
            let Ok(ended) = timeout(GRACE, child.wait_with_output()).await else { return Ok(false) };
            let ended = ended?;
            self.output(step.name, "out")?.write_all(&ended.stdout).context("cannot write the state down")?;
            return Ok(ended.status.success());
        }
        let status = match self.unless_stopped(child.wait()).await {
            Some(status) => Some(status?),
            None if is_hook => None,
            None => self.interrupt(step, child).await,
        };
        // A wrapper script passes a signal on as an exit code.
        let was_killed = status.is_none_or(|status| status.signal().is_some() || status.code() > Some(128));
        self.exit.was_killed |= step.name == StepName::Main && was_killed;
        Ok(status.is_some_and(|status| status.success()))
    }

    /// `None` if it does not end in time, and is killed.
    async fn interrupt(&self, step: &Step, mut child: Child) -> Option<ExitStatus> {
        processes::interrupt(self.control, Pid::from_raw(child.id()?.cast_signed())?, &step.args);
        timeout(self.job.grace(), child.wait()).await.ok()?.ok()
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
