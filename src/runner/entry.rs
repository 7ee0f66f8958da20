//! The `furrow runner` process: runs one job's programs in order, and records how each ended.
//!
//! It starts its own session. Its standard input is the run's locked `alive` file, which no child inherits, so the lock
//! is released exactly when the runner ends. The runner is not sandboxed, so it touches the checkout only through
//! [`Runner::sandboxed`].

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use rustix::process::{Signal, kill_current_process_group};
use tokio::process::Command;
use tokio::time::Instant;

use super::additions::Additions;
use super::checkout::clone;
use super::files::{open_regular, read, read_json, replace};
use super::init::{self, collisions, lock_file, workspace};
use super::invocation::{Exit, Invocation, Stage};
use super::job::Job;
use super::processes::isolate;
use super::run_dir::{EXIT_FILE, PLAN_FILE, PLAN_JSON_FILE, SEEN_BACKEND_FILE, STARTED_FILE, boot_id};
use super::sandbox::kernel;
use super::session::Runner;
use super::steps::{call, policy, shim, step};
use super::{processes, renewal, state_edit, terragrunt, tool};
use crate::disk::is_full;
use crate::model::Backend;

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
    let mut runner = Runner {
        job: &job,
        control,
        deadline,
        exit,
        workspace: None,
        lacks_workspace: false,
        is_init_unfinished: false,
        initialised: None,
        additions: Additions::at_start(&job),
        paused: None,
        terragrunt: None,
        is_done: false,
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(runner.run_all());
    // Kill whatever a step, provider or provisioner left running, before anyone reads the checkout.
    processes::end_descendants();
    record(&runner.exit, control)?;
    Ok(kill_current_process_group(Signal::KILL)?)
}

/// Writes `exit.json`, and waits for space on a full disk: without it, a finished apply would read as interrupted.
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
    async fn run_all(&mut self) {
        // A unit's job is replaced on the way, by one with the same stages.
        for index in 0..self.job.steps.len() {
            let invocation = &self.job.steps[index];
            match (&mut self.paused, invocation.stage) {
                (Some(paused), Stage::Hook(_)) => paused.later_steps.push(invocation.clone()),
                // The state is read last, since a step may change it.
                (Some(_), Stage::State) if self.job.applies => {
                    self.finish_script().await;
                    self.run_if_due(invocation).await;
                }
                _ => self.run_if_due(invocation).await,
            }
        }
        self.finish_script().await;
        // An engine that is too old may fail before its event stream can name its version.
        let has_failed =
            [Stage::Init, Stage::Workspace, Stage::Main].iter().any(|it| self.exit.succeeded(*it) == Some(false));
        if has_failed
            && !self.is_stopped()
            && !self.job.writes
            && read(&Stage::Main.file(self.control, "out")).is_empty()
        {
            self.version().await.ok();
        }
    }

    async fn run_if_due(&mut self, invocation: &Invocation) {
        if self.exit.allows(invocation.when) && !self.is_done {
            let succeeded = self.run_one(invocation).await.unwrap_or_else(|error| self.fail(invocation.stage, &error));
            self.exit.steps.push((invocation.stage, succeeded));
        }
    }

    fn fail(&self, stage: Stage, error: &anyhow::Error) -> bool {
        let file = self.output(stage, if matches!(stage, Stage::Hook(_)) { "out" } else { "err" });
        file.and_then(|mut file| writeln!(file, "Error: {error:#}")).ok();
        false
    }

    /// Lets a step that waits for its `plan` or `apply` go on, and runs the steps after it.
    async fn finish_script(&mut self) {
        let Some(mut paused) = self.paused.take().filter(|_| self.job.applies || self.job.saves_plan) else { return };
        let (stage, later_steps) = (Stage::Hook(paused.index), std::mem::take(&mut paused.later_steps));
        // After a state edit, the rest of the script would follow up an apply that never was.
        if self.exit.succeeded(Stage::Main).is_none() || self.is_stopped() || self.job.edits_state() {
            return;
        }
        let indices =
            later_steps.iter().filter_map(|it| if let Stage::Hook(index) = it.stage { Some(index) } else { None });
        self.exit.late_steps = indices.chain([paused.index]).collect();
        let succeeded =
            call::finish(self, paused.waiting, shim::REPLY).await.unwrap_or_else(|error| self.fail(stage, &error));
        self.exit.steps.retain(|(other, _)| *other != stage);
        self.exit.steps.push((stage, succeeded));
        for invocation in &later_steps {
            self.run_if_due(invocation).await;
        }
    }

    async fn run_one(&mut self, invocation: &Invocation) -> Result<bool> {
        let job = self.job;
        match invocation.stage {
            Stage::Checkout => {
                clone::complete(self, job.origin.as_ref().is_some_and(|it| it.is_whole)).await.map(|()| true)
            }
            Stage::Unit(stage) => terragrunt::run(self, stage).await,
            Stage::EarlyInit => init::try_early(self, invocation).await,
            Stage::Recheck => init::recheck(self).map(|()| true),
            Stage::Init => init::initialise(self, invocation).await,
            Stage::Workspace => workspace::create(self, invocation).await,
            Stage::Delete => workspace::delete(self, invocation).await,
            Stage::Renew => renewal::renew(self, invocation).await,
            Stage::TryEdit => state_edit::try_on_copy(self, invocation).await,
            Stage::DropCopy => state_edit::drop_copy(self).map(|()| true),
            Stage::CheckState => state_edit::check_unchanged(self, &invocation.args.concat()).await.map(|()| true),
            // An inspection creates no workspace, and one that does not exist has an empty state.
            Stage::State if self.lacks_workspace => Ok(true),
            Stage::Hook(index) => step::run(self, invocation, index).await,
            Stage::Policy(_) => self.check_policies(invocation).await,
            Stage::Probe => collisions::run_with_retries(self, invocation).await,
            Stage::Main if job.saves_plan => self.plan(invocation).await,
            Stage::Show if job.saves_plan => self.show(invocation).await,
            _ => self.engine(invocation).await,
        }
    }

    /// Copies the plan file to where the project's code cannot change it. That copy is what is shown and applied.
    async fn plan(&mut self, invocation: &Invocation) -> Result<bool> {
        let backend: Option<Backend> = read_json(&self.control.join(SEEN_BACKEND_FILE));
        let succeeded = match backend.is_some_and(|backend| backend.is_cloud()) {
            true => self.engine(&tool::refusing_remote_runs(invocation)).await?,
            false => self.engine(invocation).await?,
        };
        if !succeeded {
            // The cached `init` may be why it failed.
            self.job.init.cache_slot.iter().for_each(|slot| drop(std::fs::remove_file(&slot.file)));
        }
        self.sandboxed(|| self.additions.save_for_apply(self.job))?;
        let path = self.job.work.join(PLAN_FILE);
        if let Some(plan) = self.sandboxed(|| Ok(open_regular(&path).ok()))? {
            replace(&self.control.join(PLAN_FILE), plan)?;
        }
        Ok(succeeded)
    }

    async fn show(&mut self, invocation: &Invocation) -> Result<bool> {
        let job = self.job;
        // `plan` has just verified the providers' checksums, and a large provider takes seconds to verify again.
        let set_aside = job.dir.join(lock_file::NAME).exists() && self.sandboxed(|| lock_file::set_aside(&job.dir))?;
        let succeeded = self.engine(invocation).await;
        if set_aside {
            self.sandboxed(|| lock_file::put_back(&job.dir))?;
        }
        if job.has_hooks() {
            let json = File::open(invocation.stage.file(self.control, "out"))?;
            self.sandboxed(|| replace(&job.work.join(PLAN_JSON_FILE), json))?;
        }
        succeeded
    }

    async fn check_policies(&mut self, invocation: &Invocation) -> Result<bool> {
        let mut command = Command::new(self.job.conftest.as_ref().context("there is no conftest")?);
        command.current_dir(policy::dir(self.control));
        isolate(command.as_std_mut(), &policy::dir(self.control));
        let given = [policy::dir(self.control), Stage::Show.file(self.control, "out")];
        self.process(invocation, command, self.job.sandbox.clone().reading(given)).await
    }
}
