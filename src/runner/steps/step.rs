//! Runs one of a project's steps, in the sandbox.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::{script, shim, variables};
use crate::model::{HookKind, Moment};
use crate::runner::init::{self, workspace};
use crate::runner::invocation::{Invocation, Stage};
use crate::runner::session::Runner;

/// The bytes that one step may set. The system takes no longer variable.
const VALUES_LIMIT: u64 = 128_000;

pub async fn run(runner: &mut Runner<'_>, invocation: &Invocation, index: usize) -> Result<bool> {
    let (job, hook) = (runner.job, &runner.job.hooks[index]);
    if job.applies && runner.workspace.is_none() && runner.exit.succeeded(Stage::Init).is_some() {
        runner.workspace = Some(runner.sandboxed(|| Ok(workspace::selected(&job.dir)))?);
    }
    if hook.moment == Moment::AfterInit && runner.initialised.is_none() {
        runner.initialised = Some(init::current(runner)?);
    }
    if let HookKind::Value(name) = &hook.kind {
        return variables::set_by_step(runner, vec![(name.clone(), hook.command.clone())]).map(|()| true);
    }
    let mut command = Command::new("/bin/sh");
    command
        .current_dir(job.project_dir())
        .env("FURROW_MODULE_DIR", &job.dir)
        .envs(&job.hook_variables)
        .stdin(Stdio::null());
    runner.additions.apply_to(&mut command);
    command.env("PATH", shim::path(runner.control, runner.additions.get("PATH")));
    // Only the step that is to plan or apply hands that over, and only it runs an `init` that may need modules.
    let hands_over = hook.kind == HookKind::Script && runner.exit.succeeded(Stage::Main).is_none();
    if hands_over {
        command.envs(&job.init.variables).env(shim::CALL_VARIABLE, script::call_dir(job));
        command.env(shim::LOG_VARIABLE, invocation.stage.file(runner.control, "out"));
    }
    if runner.additions.names_workspace {
        command.env("TF_WORKSPACE", &job.init.workspace);
    }
    let sandbox = job.project_sandbox().reading([shim::dir(runner.control)]);
    let mut child = runner.spawn(invocation, command, sandbox, hook.kind.sets_variables())?;
    if hands_over {
        return script::run_until_its_call(runner, child, index).await;
    }

    let (stdout, mut printed) = (child.stdout.take(), Vec::new());
    let ended = async {
        if let Some(stdout) = stdout {
            stdout.take(VALUES_LIMIT + 1).read_to_end(&mut printed).await?;
        }
        child.wait().await
    };
    let Some(status) = runner.unless_stopped(ended).await.transpose()? else { return Ok(false) };
    ensure!(printed.len() as u64 <= VALUES_LIMIT, "It printed over the limit of {VALUES_LIMIT} bytes: use a file.");
    let printed = String::from_utf8_lossy(&printed);
    let set = match &hook.kind {
        HookKind::Variable(name) if status.success() => {
            vec![(name.clone(), printed.strip_suffix('\n').unwrap_or(&printed).to_owned())]
        }
        HookKind::Variables if status.success() => {
            variables::parse_list(&printed).context("It must print its variables as `A=1,B=\"two, three\"`.")?
        }
        _ => return Ok(status.success()),
    };
    variables::set_by_step(runner, set).map(|()| true)
}
