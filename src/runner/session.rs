//! How the `furrow runner` process starts one program in the sandbox, and interrupts it.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Pid;
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::additions::Additions;
use super::files::read;
use super::invocation::{Exit, Invocation, Stage, Stop};
use super::job::{GRACE, Job};
use super::run_dir::{CANCEL_FILE, PLAN_FILE, RENEWED_PLAN_FILE};
use super::sandbox::Sandbox;
use super::{processes, tool, var_files};
use crate::model::{Backend, Version};

const CANCEL_POLL: Duration = Duration::from_millis(100);

pub struct Runner<'a> {
    pub job: &'a Job,
    pub control: &'a Path,
    pub deadline: Instant,
    pub exit: Exit,
    /// The workspace that was selected before a project's step could select another.
    pub workspace: Option<String>,
    /// `init` found that the project's workspace does not exist.
    pub lacks_workspace: bool,
    /// `init` failed after it had recorded the backend.
    pub is_init_unfinished: bool,
    /// The backend and the workspace before the first step that follows `init`.
    pub initialised: Option<(Option<Backend>, String)>,
    pub additions: Additions,
    pub paused: Option<Paused>,
    pub terragrunt: Option<Waiting>,
    /// An inspection has its answer, and skips the stages that are left.
    pub is_done: bool,
}

/// A step that waits in its call of the engine.
pub struct Paused {
    pub index: usize,
    /// The steps that follow it.
    pub later_steps: Vec<Invocation>,
    pub waiting: Waiting,
}

/// A program that has called the engine through a shim, or is about to.
pub struct Waiting {
    pub child: Child,
    /// Its `-out`.
    pub out: Option<PathBuf>,
    pub wants_detailed_exit_code: bool,
    /// Once open it stays so: closing it would lose a line that is not read yet, and end the next call's wait.
    pub pipe: Option<File>,
}

impl Waiting {
    pub fn new(child: Child) -> Self {
        Self { child, out: None, wants_detailed_exit_code: false, pipe: None }
    }
}

impl Runner<'_> {
    /// Runs the engine in the project's directory.
    pub async fn engine(&mut self, invocation: &Invocation) -> Result<bool> {
        self.engine_answering(invocation, None).await
    }

    /// The same, for a command that is to ask one question.
    pub async fn engine_answering(&mut self, invocation: &Invocation, answer: Option<&str>) -> Result<bool> {
        let mut command = Command::new(&self.job.program);
        self.additions.apply_to(&mut command);
        if let Some(answer) = answer {
            let (input, mut typed) = io::pipe()?;
            writeln!(typed, "{answer}")?;
            command.env("TF_INPUT", "1").stdin(input);
        } else {
            command.stdin(Stdio::null());
        }
        // OpenTofu applies a plan to whichever workspace is selected.
        command.current_dir(&self.job.dir).envs(self.workspace.iter().map(|name| ("TF_WORKSPACE", name)));
        if matches!(invocation.stage, Stage::Init | Stage::Workspace) {
            command.envs(&self.job.init.variables);
        }
        let sandbox =
            self.job.project_sandbox().reading([PLAN_FILE, RENEWED_PLAN_FILE].map(|it| self.control.join(it)));
        let takes_them =
            self.exit.version.is_some_and(|it| var_files::takes_option(self.job.engine, it, &invocation.args));
        let options = [&self.additions.variable_options[..], &self.job.init.variable_options].concat();
        let mut invocation = tool::with_options(invocation, if takes_them { &options } else { &[] });
        if invocation.stage == Stage::Main && !self.job.edits_state() {
            invocation = tool::tuned(&invocation, &self.additions.tuning);
        }
        self.run(&invocation, command, sandbox).await
    }

    /// Asks in the project's directory, since a version manager may pick the engine by that.
    pub async fn version(&mut self) -> Result<Version> {
        if self.exit.version.is_none() {
            self.engine(&tool::version()).await?;
            self.exit.version =
                Version::find(&String::from_utf8_lossy(&read(&Stage::Version.file(self.control, "out"))));
        }
        let said = || String::from_utf8_lossy(&read(&Stage::Version.file(self.control, "err"))).into_owned();
        self.exit.version.with_context(|| format!("The engine does not tell its version\n{}", said()))
    }

    pub fn sandboxed<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> Result<T> {
        self.job.project_sandbox().within(work)
    }

    /// Runs a command in `sandbox`, with its output in the stage's files. Returns whether it succeeded.
    pub async fn process(&mut self, invocation: &Invocation, mut command: Command, sandbox: Sandbox) -> Result<bool> {
        command.stdin(Stdio::null());
        self.run(invocation, command, sandbox).await
    }

    /// Starts a command in `sandbox`. Unless it `is_piped`, its output goes to the stage's file, as its errors do.
    pub fn spawn(
        &self,
        invocation: &Invocation,
        mut command: Command,
        sandbox: Sandbox,
        is_piped: bool,
    ) -> Result<Child> {
        let stage = invocation.stage;
        let errors = if matches!(stage, Stage::Hook(_) | Stage::Unit(_)) { "out" } else { "err" };
        let output = if is_piped { Stdio::piped() } else { self.output(stage, "out")?.into() };
        command.args(&invocation.args).stdout(output).stderr(self.output(stage, errors)?);
        command.envs(self.control.file_name().map(|id| (processes::MARKER, id)));
        // A script's `> /dev/stderr` reopens the file, so the sandbox must allow it.
        sandbox.writing([stage.file(self.control, errors)]).confine(&mut command)?;
        let program = command.as_std().get_program().display().to_string();
        command.kill_on_drop(true).spawn().with_context(|| format!("cannot start {program}"))
    }

    async fn run(&mut self, invocation: &Invocation, command: Command, sandbox: Sandbox) -> Result<bool> {
        let stage = invocation.stage;
        // The engine ignores a failed write, and a missing state would read as empty, so the runner writes that file.
        let mut child = self.spawn(invocation, command, sandbox, matches!(stage, Stage::State | Stage::Copy))?;
        // These cannot be cancelled: an interrupted apply's state must be read, and a probe must release its lock.
        if matches!(stage, Stage::State | Stage::Copy | Stage::Probe) {
            let Ok(ended) = timeout(GRACE, child.wait_with_output()).await else { return Ok(false) };
            let ended = ended?;
            self.output(stage, "out")?.write_all(&ended.stdout).context("cannot write the state to disk")?;
            return Ok(ended.status.success());
        }
        let status = match self.unless_stopped(child.wait()).await {
            Some(status) => Some(status?),
            None => self.interrupt(invocation, child).await,
        };
        // A wrapper script passes a signal on as an exit code.
        let was_killed = status.is_none_or(|status| status.signal().is_some() || status.code() > Some(128));
        self.exit.was_killed |= stage == Stage::Main && was_killed;
        Ok(status.is_some_and(|status| status.success()))
    }

    /// `None` if it does not end in time, and is killed.
    async fn interrupt(&self, invocation: &Invocation, mut child: Child) -> Option<ExitStatus> {
        processes::interrupt(self.control, Pid::from_raw(child.id()?.cast_signed())?, &invocation.args);
        timeout(self.job.grace(), child.wait()).await.ok()?.ok()
    }

    /// Awaits `work`. If the run is cancelled or reaches its time limit first, records that and returns `None`.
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

    /// Opens a stage's output file for appending, since a stage may be several processes.
    pub fn output(&self, stage: Stage, extension: &str) -> io::Result<File> {
        File::options().append(true).create(true).open(stage.file(self.control, extension))
    }
}
