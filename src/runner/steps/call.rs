//! A call of the engine that a shim has handed over. Its caller, a script or Terragrunt, waits for the exit code.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tokio::process::Child;

use super::{shim, variables};
use crate::model::{EngineCommand, EngineOption, option_name};
use crate::plan::{Plan, Secrets, is_credential};
use crate::runner::files::{open_regular, read, read_inside, replace};
use crate::runner::invocation::Stage;
use crate::runner::job::Job;
use crate::runner::run_dir::PLAN_FILE;
use crate::runner::session::{Runner, Waiting};

const POLL: Duration = Duration::from_millis(5);
/// A shell or `make` sets these for itself.
const BOOKKEEPING: [&str; 7] = ["_", "PWD", "OLDPWD", "SHLVL", "MAKEFLAGS", "MAKELEVEL", "MFLAGS"];

pub enum Waited {
    /// Holds the directory in which the call was left.
    Called(PathBuf),
    Ended(ExitStatus),
    Stopped,
}

pub fn command(job: &Job) -> EngineCommand {
    if job.applies { EngineCommand::Apply } else { EngineCommand::Plan }
}

pub fn is_made(dir: &Path) -> bool {
    dir.join("ready").symlink_metadata().is_ok()
}

/// Waits until `child` has left a call in one of `dirs`, or has ended.
pub async fn wait(runner: &mut Runner<'_>, child: &mut Child, dirs: &[PathBuf]) -> Result<Waited> {
    let called = async {
        loop {
            match dirs.iter().find(|dir| is_made(dir)) {
                Some(dir) => return dir.clone(),
                None => tokio::time::sleep(POLL).await,
            }
        }
    };
    let ended_or_called = async {
        tokio::select! {
            status = child.wait() => status.map(Waited::Ended),
            dir = called => Ok(Waited::Called(dir)),
        }
    };
    Ok(runner.unless_stopped(ended_or_called).await.unwrap_or(Ok(Waited::Stopped))?)
}

pub fn reply(control: &Path, waiting: &mut Waiting, pipe: &str, code: u8) -> Result<()> {
    // It is open for reading too, so that this never blocks.
    let file = File::options().read(true).write(true).open(shim::dir(control).join(pipe))?;
    Ok(writeln!(waiting.pipe.get_or_insert(file), "{code}")?)
}

/// Gives the caller the engine's exit code, and returns whether it then succeeds.
pub async fn finish(runner: &mut Runner<'_>, mut waiting: Waiting, pipe: &str) -> Result<bool> {
    let (job, control) = (runner.job, runner.control);
    let succeeded = runner.exit.succeeded(Stage::Main) == Some(true);
    if let Some(out) = waiting.out.take().filter(|_| succeeded) {
        let plan = open_regular(&control.join(PLAN_FILE))?;
        runner.sandboxed(|| replace(&out, plan))?;
    }
    let is_empty =
        || Plan::read(&read(&Stage::Show.file(control, "out")), &Secrets::default()).map(|plan| plan.is_empty());
    let code = match succeeded {
        true if waiting.wants_detailed_exit_code && job.saves_plan && !is_empty()? => 2,
        true => 0,
        false => 1,
    };
    reply(control, &mut waiting, pipe, code)?;
    let status = runner.unless_stopped(waiting.child.wait()).await.transpose()?;
    // If the engine failed, its own errors say more than the caller's exit code.
    Ok(!succeeded || status.is_some_and(|status| status.success()))
}

fn read_words(runner: &Runner<'_>, dir: &Path, name: &str) -> Result<Vec<String>> {
    let bytes = runner.sandboxed(|| read_inside(dir, &dir.join(name)))?;
    Ok(String::from_utf8_lossy(&bytes).split_terminator('\0').map(str::to_owned).collect())
}

/// The directory that the engine was to work in, its command, and the words after that.
pub fn arguments(runner: &Runner<'_>, call_dir: &Path) -> Result<(PathBuf, String, Vec<String>)> {
    let mut words = read_words(runner, call_dir, "arguments")?.into_iter().peekable();
    let mut dir = PathBuf::from(words.next().unwrap_or_default());
    while let Some(global) = words.next_if(|word| word.starts_with('-')) {
        dir.extend(global.trim_start_matches('-').strip_prefix("chdir="));
    }
    Ok((dir, words.next().unwrap_or_default(), words.collect()))
}

/// Takes over what the caller has exported or unset.
pub fn take_environment(runner: &mut Runner<'_>, call_dir: &Path) -> Result<()> {
    let (job, words) = (runner.job, read_words(runner, call_dir, "environment")?);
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

pub fn take_options(runner: &mut Runner<'_>, options: Vec<EngineOption>, waiting: &mut Waiting) -> Result<()> {
    let (job, command) = (runner.job, command(runner.job));
    let own = job.steps.iter().find(|step| step.stage == Stage::Main).map_or(&[][..], |main| &main.args);
    for option in options {
        match option {
            EngineOption::Var(item) if !job.applies => runner.additions.variable_options.push(format!("-var={item}")),
            EngineOption::VarFile(path) if !job.applies => {
                runner.additions.variable_options.push(format!("-var-file={path}"))
            }
            EngineOption::Tuning(word) => runner.additions.tuning.push(word),
            EngineOption::Out(path) => waiting.out = Some(job.dir.join(path)),
            EngineOption::DetailedExitCode => waiting.wants_detailed_exit_code = true,
            EngineOption::Operand(path) if job.applies => check_plan_file(runner, &job.dir.join(path))?,
            // It comes from the comment, by way of `COMMENT_ARGS`.
            EngineOption::Other(word) if own.contains(&word) => {}
            EngineOption::Other(word) | EngineOption::Operand(word) => {
                bail!("It passes {} to `{command}`, which the report would not show: remove it.", option_name(&word))
            }
            _ => {}
        }
    }
    Ok(())
}

/// Readies the variables that [`take_options`] has taken for the engine's later commands.
pub async fn settle_variables(runner: &mut Runner<'_>) -> Result<()> {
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
