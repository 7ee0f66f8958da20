//! What a project's `env` and its steps add to the engine's environment and options.
//!
//! They go only to programs in the sandbox, whose paths were fixed before any step ran.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::model::{EngineOption, is_furrows_variable, option_name};
use crate::plan::Secrets;
use crate::runner::files::{read_json, read_text, remove_file, replace, write_atomically};
use crate::runner::job::Job;
use crate::runner::run_dir::STEP_SECRETS_FILE;
use crate::runner::session::Runner;

/// In the checkout, so that the plan's bundle brings it to the apply.
const SAVED_FILE: &str = "planned-with.json";
/// They name the engine, and hiding `terraform` would garble every report.
const NEVER_SECRET: [&str; 2] = ["TERRAGRUNT_TFPATH", "TG_TF_PATH"];

#[derive(Default, Serialize, Deserialize)]
pub struct Additions {
    /// `None` is a variable that a script has unset.
    pub variables: BTreeMap<String, Option<String>>,
    /// The `-var` and `-var-file` options of a script's own `plan`.
    pub variable_options: Vec<String>,
    /// The other options of a script's own `plan` or `apply`.
    #[serde(skip)]
    pub tuning: Vec<String>,
    /// A step has set `TF_WORKSPACE` to the project's workspace.
    #[serde(skip)]
    pub names_workspace: bool,
}

impl Additions {
    /// An apply starts with the values that its plan had.
    pub fn at_start(job: &Job) -> Self {
        let read = || job.project_sandbox().within(|| read_text(&job.work.join(SAVED_FILE))).ok();
        let saved = (job.applies && !job.hooks.is_empty()).then(read).flatten();
        let mut additions: Self = saved.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
        // The project's code could have written that file.
        additions.variables.retain(|name, _| is_of_the_plan(name));
        additions.variable_options.retain(|option| option.starts_with("-var=") || option.starts_with("-var-file="));
        for (name, value) in &job.env {
            additions.variables.entry(name.clone()).or_insert_with(|| Some(value.clone()));
        }
        additions
    }

    pub fn save_for_apply(&self, job: &Job) -> io::Result<()> {
        let mut variables = self.variables.clone();
        variables.retain(|name, value| is_of_the_plan(name) && job.env.get(name) != value.as_ref());
        if variables.is_empty() && self.variable_options.is_empty() {
            return remove_file(&job.work.join(SAVED_FILE));
        }
        let saved = Self { variables, variable_options: self.variable_options.clone(), ..Self::default() };
        replace(&job.work.join(SAVED_FILE), serde_json::to_vec(&saved)?.as_slice())
    }

    pub fn apply_to(&self, command: &mut Command) {
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
    }

    /// A variable as the engine gets it.
    pub fn get(&self, name: &str) -> Option<String> {
        self.variables.get(name).cloned().unwrap_or_else(|| std::env::var(name).ok())
    }
}

/// Whether an apply must have this variable as its plan had it.
fn is_of_the_plan(name: &str) -> bool {
    name.starts_with("TF_VAR_") || name == "TF_CLI_ARGS_init"
}

/// Takes the variables of an `env` or `multienv` step, whose values are secrets.
pub fn set_by_step(runner: &mut Runner<'_>, variables: Vec<(String, String)>) -> Result<()> {
    note_secrets(runner.control, &variables)?;
    variables.into_iter().try_for_each(|(name, value)| set(runner, name, Some(value)))
}

pub fn set(runner: &mut Runner<'_>, name: String, value: Option<String>) -> Result<()> {
    let (job, text) = (runner.job, value.as_deref().unwrap_or_default());
    ensure!(!text.contains('\0') && !name.contains('\0'), "{name:?} has a NUL byte, which no variable can hold.");
    ensure!(
        name != "TF_WORKSPACE" || text.is_empty() || text == job.init.workspace,
        "It sets TF_WORKSPACE to another workspace than the project's, {:?}: set the project's `workspace` to it.",
        job.init.workspace
    );
    runner.additions.names_workspace |= name == "TF_WORKSPACE" && !text.is_empty();
    for option in EngineOption::in_variable(&name, text) {
        match option {
            EngineOption::Other(word) => {
                bail!("{name} passes {}, which the report would not show: remove it.", option_name(&word))
            }
            EngineOption::Out(_) | EngineOption::Operand(_) | EngineOption::DetailedExitCode => {
                bail!("{name} passes a file or an exit code, which furrow chooses itself: remove that.")
            }
            _ => {}
        }
    }
    if !is_furrows_variable(&name) && !(job.applies && is_of_the_plan(&name)) {
        runner.additions.variables.insert(name, value);
    }
    Ok(())
}

/// Files variables for the service to hide. Call it before anything can print them.
pub fn note_secrets(control: &Path, variables: &[(String, String)]) -> Result<()> {
    let all = [noted_secrets(control), variables.to_vec()].concat();
    write_atomically(&control.join(STEP_SECRETS_FILE), &serde_json::to_vec(&all)?)?;
    Ok(())
}

pub fn noted_secrets(control: &Path) -> Vec<(String, String)> {
    read_json(&control.join(STEP_SECRETS_FILE)).unwrap_or_default()
}

/// What to hide of a variable that a step sets. Of the engine's options, that is the values of variables and settings.
pub fn secrets_of(name: &str, value: &str) -> Secrets {
    if NEVER_SECRET.contains(&name) || is_furrows_variable(name) {
        return Secrets::default();
    }
    if !name.starts_with("TF_CLI_ARGS") {
        return Secrets::of_variable(name, value);
    }
    let mut secrets = Secrets::default();
    for option in EngineOption::in_variable(name, value) {
        if let EngineOption::Var(item) | EngineOption::BackendConfig(item) = option
            && let Some((name, value)) = item.split_once('=')
        {
            secrets.merge(&Secrets::of_variable(name, value));
        }
    }
    secrets
}

/// Reads what a `multienv` step prints: `A=1,B="two, three",C='4'`. `None` if it is in another form.
pub fn parse_list(text: &str) -> Option<Vec<(String, String)>> {
    let (mut rest, mut variables) = (text.trim(), Vec::new());
    while !rest.is_empty() {
        let (name, after) =
            rest.split_once('=').filter(|(name, _)| !name.is_empty() && !name.contains(char::is_whitespace))?;
        let (value, after) = match after.chars().next().filter(|first| "\"'".contains(*first)) {
            Some(quote) => {
                let inner = &after[1..];
                let end = inner.match_indices(quote).find(|(at, _)| !inner[..*at].ends_with('\\'))?.0;
                let value = if quote == '"' { inner[..end].replace("\\\"", "\"") } else { inner[..end].to_owned() };
                (value, &inner[end + 1..])
            }
            None => after.split_once(',').map_or((after.to_owned(), ""), |(value, after)| (value.to_owned(), after)),
        };
        variables.push((name.to_owned(), value));
        rest = after.trim_start_matches([',', '\n', '\r']);
    }
    Some(variables)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_variables_is_read_with_its_quotes() {
        for (text, expected) in [
            ("\n", Some("")),
            ("A=1,B=x=y,\n", Some("A:1 B:x=y")),
            (r#"A="1,\"2\"",B='3, 4',C="#, Some(r#"A:1,"2" B:3, 4 C:"#)),
            ("Logging in\nA=1", None),
            ("A=\"1", None),
            ("A=1,oops", None),
        ] {
            let shown =
                |all: Vec<(String, String)>| Vec::from_iter(all.iter().map(|(a, b)| format!("{a}:{b}"))).join(" ");
            assert_eq!(parse_list(text).map(shown).as_deref(), expected, "{text}");
        }
    }
}
