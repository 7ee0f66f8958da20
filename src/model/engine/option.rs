//! The options that a repository may give the engine, and the environment variables that it may not set.

use serde::{Deserialize, Serialize};

/// The engine's commands that change a state.
pub const STATE_CHANGES: [&str; 11] = [
    "apply",
    "destroy",
    "import",
    "refresh",
    "taint",
    "untaint",
    "force-unlock",
    "state mv",
    "state rm",
    "state push",
    "state replace-provider",
];
/// Options whose value may be the next word.
const TAKE_A_VALUE: [&str; 14] = [
    "var",
    "var-file",
    "backend-config",
    "out",
    "parallelism",
    "lock-timeout",
    "lockfile",
    "target",
    "replace",
    "exclude",
    "state",
    "state-out",
    "backup",
    "plugin-dir",
];
/// They change only what is printed or asked, or repeat what furrow does anyway.
const WITHOUT_EFFECT: [&str; 11] = [
    "no-color",
    "input",
    "json",
    "compact-warnings",
    "concise",
    "consolidate-warnings",
    "consolidate-errors",
    "auto-approve",
    "reconfigure",
    "get-plugins",
    "verify-plugins",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum EngineCommand {
    Init,
    Plan,
    Apply,
}

/// One argument of an engine's command.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum EngineOption {
    /// Holds `NAME=VALUE`.
    Var(String),
    VarFile(String),
    BackendConfig(String),
    Out(String),
    DetailedExitCode,
    /// It changes how the engine works, and not what it is asked to do. Holds the option as one word.
    Tuning(String),
    WithoutEffect,
    Operand(String),
    /// Any other, such as `-target=a.b`, as one word.
    Other(String),
}

/// The [`EngineOption::Tuning`] options of each command.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tuning {
    pub init: Vec<String>,
    pub plan: Vec<String>,
    pub apply: Vec<String>,
}

impl Tuning {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl EngineOption {
    pub fn parse_all(command: EngineCommand, words: impl IntoIterator<Item = String>) -> Vec<Self> {
        let (mut words, mut options) = (words.into_iter().peekable(), Vec::new());
        while let Some(word) = words.next() {
            let Some(flag) = word.strip_prefix('-').map(|flag| flag.trim_start_matches('-')) else {
                options.push(Self::Operand(word));
                continue;
            };
            let (name, value) = match flag.split_once('=') {
                Some((name, value)) => (name, Some(value.to_owned())),
                None => (flag, words.next_if(|next| TAKE_A_VALUE.contains(&flag) || next.parse::<bool>().is_ok())),
            };
            options.push(Self::new(command, name, value));
        }
        options
    }

    fn new(command: EngineCommand, name: &str, value: Option<String>) -> Self {
        use EngineCommand::{Apply, Init, Plan};
        let word = value.as_ref().map_or(format!("-{name}"), |value| format!("-{name}={value}"));
        match (command, name, value) {
            (_, "var", Some(value)) if value.contains('=') => Self::Var(value),
            (_, "var-file", Some(path)) => Self::VarFile(path),
            (Init, "backend-config", Some(item)) => Self::BackendConfig(item),
            (Plan, "out", Some(path)) => Self::Out(path),
            (Plan, "detailed-exitcode", None) => Self::DetailedExitCode,
            (Init, "upgrade" | "lockfile" | "lock" | "lock-timeout", _)
            | (Plan, "parallelism", _)
            | (Apply, "parallelism" | "lock" | "lock-timeout", _) => Self::Tuning(word),
            (Plan, "refresh", Some(value)) if value == "false" => Self::Tuning(word),
            // A plan takes no lock, and a saved plan is not refreshed.
            (Plan, "lock" | "lock-timeout", _) | (Plan | Apply, "refresh", _) => Self::WithoutEffect,
            (Init, "backend" | "get", value) if value.as_deref().is_none_or(|it| it == "true") => Self::WithoutEffect,
            _ if WITHOUT_EFFECT.contains(&name) => Self::WithoutEffect,
            _ => Self::Other(word),
        }
    }

    /// The options in a variable such as `TF_CLI_ARGS_plan`. Empty for any other variable.
    pub fn in_variable(name: &str, value: &str) -> Vec<Self> {
        let command = match name {
            "TF_CLI_ARGS_init" => EngineCommand::Init,
            "TF_CLI_ARGS_plan" | "TF_CLI_ARGS" => EngineCommand::Plan,
            "TF_CLI_ARGS_apply" => EngineCommand::Apply,
            // These commands give furrow the plan and the state.
            _ if ["TF_CLI_ARGS_show", "TF_CLI_ARGS_state"].iter().any(|it| name.starts_with(it)) => EngineCommand::Init,
            _ => return Vec::new(),
        };
        let words = shell_words::split(value).unwrap_or_else(|_| vec![value.to_owned()]);
        Self::parse_all(command, words)
    }
}

/// An option's name, without a value that may be a secret.
pub fn option_name(word: &str) -> &str {
    word.split('=').next().unwrap_or(word)
}

/// Whether furrow decides this variable, since it would move the state or the run's files, or speaks for furrow.
pub fn is_furrows_variable(name: &str) -> bool {
    matches!(name, "TF_WORKSPACE" | "TF_DATA_DIR" | "TF_INPUT" | "TF_IN_AUTOMATION" | "TMPDIR")
        || ["TF_PLUGIN_CACHE_", "TF_VAR_furrow_", "FURROW_"].iter().any(|start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::EngineCommand::*;
    use super::*;

    #[test]
    fn an_option_is_read_in_either_spelling() {
        for (command, line, expected) in [
            (Plan, "-var a=b --var=c=d=e -var-file x", r#"[Var("a=b"), Var("c=d=e"), VarFile("x")]"#),
            (Plan, "-lock false -parallelism 3", r#"[WithoutEffect, Tuning("-parallelism=3")]"#),
            (Plan, "-target a.b -destroy -var a", r#"[Other("-target=a.b"), Other("-destroy"), Other("-var=a")]"#),
            (Apply, "-auto-approve tfplan", r#"[WithoutEffect, Operand("tfplan")]"#),
            (Apply, "-lock=false -state=x", r#"[Tuning("-lock=false"), Other("-state=x")]"#),
            (Init, "-upgrade -backend=false", r#"[Tuning("-upgrade"), Other("-backend=false")]"#),
        ] {
            let options = EngineOption::parse_all(command, line.split(' ').map(str::to_owned));
            assert_eq!(format!("{options:?}"), expected, "{line}");
        }
    }
}
