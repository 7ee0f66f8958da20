//! The variables that a step sets: which it may set, and which of their values are secrets.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use crate::model::{EngineOption, is_furrows_variable, is_terragrunts_variable, option_name};
use crate::plan::Secrets;
use crate::runner::additions::is_of_the_plan;
use crate::runner::files::{read_json, write_atomically};
use crate::runner::run_dir::STEP_SECRETS_FILE;
use crate::runner::session::Runner;

/// They name the engine, and hiding `terraform` would garble every report.
const NEVER_SECRET: [&str; 2] = ["TERRAGRUNT_TFPATH", "TG_TF_PATH"];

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
    let is_fixed = is_furrows_variable(&name)
        || (job.unit.is_some() && is_terragrunts_variable(&name))
        || (job.applies && is_of_the_plan(&name));
    if !is_fixed {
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
