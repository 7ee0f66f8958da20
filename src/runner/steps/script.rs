//! A workflow that runs the engine in its own steps, as in `run: make plan`.
//!
//! When such a step calls `plan` or `apply`, it waits. The runner takes the call's variables and options, and makes the
//! plan or applies the approved one as it does for any project. Then the step goes on, with the exit code.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use tokio::process::Child;

use super::call::{self, Waited};
use crate::model::{EngineOption, HookKind};
use crate::runner::init;
use crate::runner::invocation::{Invocation, Stage};
use crate::runner::job::Job;
use crate::runner::session::{Paused, Runner, Waiting};

pub fn call_dir(job: &Job) -> PathBuf {
    job.temp.join("furrow-call")
}

/// Returns whether the step has succeeded so far. If it has made its call, it is left in [`Runner::paused`].
pub async fn run_until_its_call(runner: &mut Runner<'_>, child: Child, index: usize) -> Result<bool> {
    let (job, command, mut waiting) = (runner.job, call::command(runner.job), Waiting::new(child));
    let status = match call::wait(runner, &mut waiting.child, &[call_dir(job)]).await? {
        Waited::Stopped => return Ok(false),
        Waited::Ended(status) => status,
        Waited::Called(call_dir) => {
            call::take_environment(runner, &call_dir)?;
            let (dir, _, words) = call::arguments(runner, &call_dir)?;
            ensure!(
                runner.sandboxed(|| Ok(dir.canonicalize().ok() == job.project_dir().canonicalize().ok()))?,
                "It runs `{command}` in another directory than the project's: make that directory the project's `dir`."
            );
            call::take_options(runner, EngineOption::parse_all(command, words), &mut waiting)?;
            call::settle_variables(runner).await?;
            check_workspace(runner)?;
            runner.paused = Some(Paused { index, later_steps: Vec::new(), waiting });
            return Ok(true);
        }
    };
    let is_later_script = |step: &Invocation| matches!(step.stage, Stage::Hook(it) if it > index && job.hooks[it].kind == HookKind::Script);
    ensure!(
        !status.success() || job.steps.iter().any(is_later_script),
        "No step ran `{command}`: call `terraform {command}` or `tofu {command}` by that name, or add the built-in \
         `{command}` step."
    );
    Ok(status.success())
}

/// A script that selects no workspace plans in the default one, whatever its project is called, so furrow's plan would
/// be of another state.
fn check_workspace(runner: &Runner<'_>) -> Result<()> {
    let job = runner.job;
    if job.applies || runner.additions.names_workspace {
        return Ok(());
    }
    let (backend, selected) = init::current(runner)?;
    ensure!(
        selected == job.init.workspace || backend.is_some_and(|backend| backend.get("workspaces.name").is_some()),
        "It plans in the workspace {selected:?}, and the project's is {:?}: select `$WORKSPACE` before the plan, or \
         change the project's `workspace`.",
        job.init.workspace
    );
    Ok(())
}
