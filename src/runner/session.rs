//! How the `furrow runner` process starts one program in the sandbox, and interrupts it.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Pid;
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::invocation::{Exit, Invocation, Stage, Stop};
use super::job::{GRACE, Job};
use super::run_dir::{CANCEL_FILE, PLAN_FILE};
use super::sandbox::Sandbox;
use super::{processes, tool};

const CANCEL_POLL: Duration = Duration::from_millis(100);

pub struct Runner<'a> {
    pub job: &'a Job,
    pub control: &'a Path,
    /// What every command of the engine gets.
    pub options: &'a [String],
    pub deadline: Instant,
    pub exit: Exit,
    /// The workspace that was selected before a project's step could select another.
    pub workspace: Option<String>,
}

impl Runner<'_> {
    /// Runs the engine in the project's directory.
    pub async fn engine(
        &mut self,
        step: &Invocation,
        more: impl IntoIterator<Item = (String, String)>,
    ) -> Result<bool> {
        let mut command = Command::new(&self.job.program);
        // OpenTofu applies a plan to whichever workspace is selected.
        command.current_dir(&self.job.dir).envs(more).envs(self.workspace.iter().map(|name| ("TF_WORKSPACE", name)));
        let sandbox = self.job.project_sandbox().reading([self.control.join(PLAN_FILE)]);
        self.process(&tool::with_options(step, self.options), command, sandbox).await
    }

    pub fn within<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> Result<T> {
        self.job.project_sandbox().within(work)
    }

    /// Returns whether the process succeeded.
    pub async fn process(&mut self, step: &Invocation, mut command: Command, sandbox: Sandbox) -> Result<bool> {
        let is_hook = matches!(step.name, Stage::Hook(_));
        let errors = if is_hook { "out" } else { "err" };
        // The engine takes no notice of a write that fails, and a state that is not printed reads as empty.
        let output = if step.name == Stage::State { Stdio::piped() } else { self.output(step.name, "out")?.into() };
        command.args(&step.args).stdin(Stdio::null()).stdout(output).stderr(self.output(step.name, errors)?);
        command.envs(self.control.file_name().map(|id| (processes::MARK, id)));
        // `> /dev/stderr` opens the file anew.
        sandbox.writing([step.name.file(self.control, errors)]).confine(&mut command)?;
        let program = command.as_std().get_program().display().to_string();
        let mut child = command.kill_on_drop(true).spawn().with_context(|| format!("cannot start {program}"))?;
        // What an interrupted apply left must still be read, and a probe must give its lock back.
        if matches!(step.name, Stage::State | Stage::Probe) {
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
        self.exit.was_killed |= step.name == Stage::Main && was_killed;
        Ok(status.is_some_and(|status| status.success()))
    }

    /// `None` if it does not end in time, and is killed.
    async fn interrupt(&self, step: &Invocation, mut child: Child) -> Option<ExitStatus> {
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
    pub fn output(&self, step: Stage, extension: &str) -> io::Result<File> {
        File::options().append(true).create(true).open(step.file(self.control, extension))
    }
}
