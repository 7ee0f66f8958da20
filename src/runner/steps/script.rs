//! A workflow that runs the engine in its own steps, as in `run: make plan`.
//!
//! When such a step calls `plan` or `apply`, it waits. The runner takes the call's variables and options, and makes the
//! plan or applies the approved one as it does for any project. Then the step goes on, with the exit code.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tokio::process::Child;

use super::{shim, variables};
use crate::model::{EngineCommand, EngineOption, HookKind, option_name};
use crate::plan::{Plan, Secrets, is_credential};
use crate::runner::files::{open_regular, read, read_inside, replace};
use crate::runner::init;
use crate::runner::invocation::{Invocation, Stage};
use crate::runner::job::Job;
use crate::runner::run_dir::PLAN_FILE;
use crate::runner::session::{Paused, Runner};

const CALL_POLL: Duration = Duration::from_millis(20);
/// A shell or `make` sets these for itself.
const BOOKKEEPING: [&str; 7] = ["_", "PWD", "OLDPWD", "SHLVL", "MAKEFLAGS", "MAKELEVEL", "MFLAGS"];

pub fn call_dir(job: &Job) -> PathBuf {
    job.temp.join("furrow-call")
}

/// Returns whether the step has succeeded so far. If it has made its call, it is left in [`Runner::paused`].
pub async fn run_until_its_call(runner: &mut Runner<'_>, mut child: Child, index: usize) -> Result<bool> {
    let job = runner.job;
    let called = async {
        while call_dir(job).join("ready").symlink_metadata().is_err() {
            tokio::time::sleep(CALL_POLL).await;
        }
    };
    let ended_or_called = async {
        tokio::select! {
            status = child.wait() => Some(status),
            () = called => None,
        }
    };
    let Some(ended) = runner.unless_stopped(ended_or_called).await else { return Ok(false) };
    let Some(status) = ended.transpose()? else {
        let mut paused = Paused { index, later_steps: Vec::new(), child, out: None, wants_detailed_exit_code: false };
        take_environment(runner)?;
        take_arguments(runner, &mut paused).await?;
        check_workspace(runner)?;
        runner.paused = Some(paused);
        return Ok(true);
    };
    let is_later_script = |step: &Invocation| matches!(step.stage, Stage::Hook(it) if it > index && job.hooks[it].kind == HookKind::Script);
    ensure!(
        !status.success() || job.steps.iter().any(is_later_script),
        "No step ran `{0}`: call `terraform {0}` or `tofu {0}` by that name, or add the built-in `{0}` step.",
        command(job)
    );
    Ok(status.success())
}

/// Gives the step the exit code of its call, and returns whether it then succeeds.
pub async fn resume(runner: &mut Runner<'_>, mut paused: Paused) -> Result<bool> {
    let (job, control) = (runner.job, runner.control);
    let succeeded = runner.exit.succeeded(Stage::Main) == Some(true);
    if let Some(out) = paused.out.filter(|_| succeeded) {
        let plan = open_regular(&control.join(PLAN_FILE))?;
        runner.sandboxed(|| replace(&out, plan))?;
    }
    let is_empty =
        || Plan::read(&read(&Stage::Show.file(control, "out")), &Secrets::default()).map(|plan| plan.is_empty());
    let code = match succeeded {
        true if paused.wants_detailed_exit_code && job.saves_plan && !is_empty()? => 2,
        true => 0,
        false => 1,
    };
    // It is open for reading too, so that this never blocks and the line stays until the step reads it.
    let mut reply = File::options().read(true).write(true).open(shim::dir(control).join(shim::REPLY))?;
    writeln!(reply, "{code}")?;
    let status = runner.unless_stopped(paused.child.wait()).await.transpose()?;
    // If the engine failed, its own errors say more than the step's exit code.
    Ok(!succeeded || status.is_some_and(|status| status.success()))
}

fn command(job: &Job) -> EngineCommand {
    if job.applies { EngineCommand::Apply } else { EngineCommand::Plan }
}

fn read_words(runner: &Runner<'_>, name: &str) -> Result<Vec<String>> {
    let dir = call_dir(runner.job);
    let bytes = runner.sandboxed(|| read_inside(&dir, &dir.join(name)))?;
    Ok(String::from_utf8_lossy(&bytes).split_terminator('\0').map(str::to_owned).collect())
}

/// Takes over what the script has exported or unset.
fn take_environment(runner: &mut Runner<'_>) -> Result<()> {
    let (job, words) = (runner.job, read_words(runner, "environment")?);
    let own: BTreeMap<&str, &str> = words.iter().filter_map(|word| word.split_once('=')).collect();
    let is_given = |name: &str, value: &str| {
        let given = job.init.variables.get(name).cloned().or_else(|| runner.additions.get(name));
        given.as_deref() == Some(value)
            || job.hook_variables.get(name).is_some_and(|it| it == value)
            || BOOKKEEPING.contains(&name)
    };
    let exported: Vec<(String, String)> = own
        .iter()
        .filter(|(name, value)| !is_given(name, value))
        .map(|(name, value)| ((*name).into(), (*value).into()))
        .collect();
    // A shell may drop a name such as `TF_VAR_a-b` by itself.
    let is_unset =
        |name: &String| !own.contains_key(name.as_str()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let given = std::env::vars_os()
        .filter_map(|(name, _)| name.into_string().ok())
        .chain(runner.additions.variables.keys().cloned());
    let unset: Vec<String> = given.filter(is_unset).collect();

    let secrets = exported.iter().filter(|(name, _)| is_credential(name) || name.starts_with("TF_CLI_ARGS"));
    variables::note_secrets(runner.control, &Vec::from_iter(secrets.cloned()))?;
    let changes =
        exported.into_iter().map(|(name, value)| (name, Some(value))).chain(unset.into_iter().map(|name| (name, None)));
    for (name, value) in changes {
        variables::set(runner, name, value)?;
    }
    Ok(())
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

async fn take_arguments(runner: &mut Runner<'_>, paused: &mut Paused) -> Result<()> {
    let (job, command) = (runner.job, command(runner.job));
    let mut words = read_words(runner, "arguments")?.into_iter();
    let mut dir = PathBuf::from(words.next().unwrap_or_default());
    for global in words.by_ref().take_while(|word| word.starts_with('-')) {
        dir.extend(global.trim_start_matches('-').strip_prefix("chdir="));
    }
    ensure!(
        runner.sandboxed(|| Ok(dir.canonicalize().ok() == job.dir.canonicalize().ok()))?,
        "It runs `{command}` in another directory than the project's: make that directory the project's `dir`. A \
         wrapper that copies the root, as Terragrunt does, cannot be used."
    );
    let own = job.steps.iter().find(|step| step.stage == Stage::Main).map_or(&[][..], |main| &main.args);
    for option in EngineOption::parse_all(command, words) {
        match option {
            EngineOption::Var(item) if !job.applies => runner.additions.variable_options.push(format!("-var={item}")),
            EngineOption::VarFile(path) if !job.applies => {
                runner.additions.variable_options.push(format!("-var-file={path}"))
            }
            EngineOption::Tuning(word) => runner.additions.tuning.push(word),
            EngineOption::Out(path) => paused.out = Some(job.dir.join(path)),
            EngineOption::DetailedExitCode => paused.wants_detailed_exit_code = true,
            EngineOption::Operand(path) if job.applies => check_plan_file(runner, &job.dir.join(path))?,
            // It comes from the comment, by way of `COMMENT_ARGS`.
            EngineOption::Other(word) if own.contains(&word) => {}
            EngineOption::Other(word) | EngineOption::Operand(word) => {
                bail!("It passes {} to `{command}`, which the report would not show: remove it.", option_name(&word))
            }
            _ => {}
        }
    }
    let values =
        runner.additions.variable_options.iter().filter_map(|option| option.strip_prefix("-var=")?.split_once('='));
    let secrets =
        values.filter(|(name, _)| is_credential(name)).map(|(name, value)| (name.to_owned(), value.to_owned()));
    variables::note_secrets(runner.control, &Vec::from_iter(secrets))?;
    if !runner.additions.variable_options.is_empty() {
        runner.version().await?;
    }
    Ok(())
}

fn check_plan_file(runner: &Runner<'_>, path: &Path) -> Result<()> {
    let named = runner.sandboxed(|| read_inside(&runner.job.work, path))?;
    ensure!(
        named == read(&runner.control.join(PLAN_FILE)),
        "It applies another file than the approved plan: apply `$PLANFILE`, or the file of the first `plan`."
    );
    Ok(())
}
