//! Starts Terragrunt in the sandbox.

use std::path::Path;
use std::process::Stdio;

use anyhow::Result;
use tokio::process::{Child, Command};

use super::{prepare, shim};
use crate::model::is_terragrunts_variable;
use crate::runner::invocation::{Invocation, Stage, UnitStage};
use crate::runner::job::UnitJob;
use crate::runner::session::Runner;
use crate::runner::steps::shim as engine_shim;

/// With `calls`, its `init` and its command are handed over in directories whose names start so.
pub fn spawn(
    runner: &Runner<'_>,
    unit: &UnitJob,
    stage: UnitStage,
    dir: &Path,
    args: &[&str],
    calls: Option<&Path>,
) -> Result<Child> {
    let (job, control) = (runner.job, runner.control);
    let mut command = Command::new(&unit.program);
    command.current_dir(dir).stdin(Stdio::null());
    command.envs(job.hook_variables.iter().filter(|_| unit.source.gets_step_variables));
    runner.additions.apply_to(&mut command);
    let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in inherited.chain(runner.additions.variables.keys().cloned()).filter(|name| is_terragrunts_variable(name))
    {
        command.env_remove(name);
    }
    // It fetches modules, as `init` does.
    command.envs(&job.init.variables).envs(prepare::variables(control)).envs(calls.map(|it| (shim::CALL_VARIABLE, it)));
    command.env("PATH", engine_shim::path(control, runner.additions.get("PATH")));
    let sandbox = job.project_sandbox().reading([engine_shim::dir(control)]);
    runner.spawn(&Invocation::new(Stage::Unit(stage), args), command, sandbox, false)
}

/// Runs it to its end, and returns whether it succeeded.
pub async fn run(runner: &mut Runner<'_>, unit: &UnitJob, stage: UnitStage, dir: &Path, args: &[&str]) -> Result<bool> {
    let mut child = spawn(runner, unit, stage, dir, args, None)?;
    Ok(runner.unless_stopped(child.wait()).await.transpose()?.is_some_and(|status| status.success()))
}
