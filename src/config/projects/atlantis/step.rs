//! Parses one step of an Atlantis workflow, such as `plan`, `run: tflint` or `init: {extra_args: [...]}`.

use serde_json::{Map, Value};

use crate::model::HookKind;

pub(super) enum WorkflowStep<'a> {
    /// `init`, `plan` and the like, with their `extra_args` joined, as Atlantis passes them to a shell.
    BuiltIn(&'a str, String),
    Run(RunStep),
    /// An `env` or `multienv` step, with its command or value.
    Env(HookKind, String),
    Unreadable,
}

pub(super) struct RunStep {
    pub command: String,
    /// The step asks for its output to be filtered. furrow cannot do that, so it hides all of the output.
    pub wants_filter: bool,
}

impl<'a> WorkflowStep<'a> {
    pub fn read(step: &'a Value) -> Self {
        let (name, body) = match step {
            Value::String(name) => (name.trim(), &Value::Null),
            Value::Object(members) if members.len() == 1 => {
                members.iter().map(|(name, body)| (name.as_str(), body)).next().unwrap_or(("", step))
            }
            _ => return Self::Unreadable,
        };
        let step = match (name, body) {
            ("env", Value::Object(keys)) => env(keys),
            ("multienv", Value::Object(keys)) => command(keys, "output").map(|it| Self::Env(HookKind::Variables, it)),
            ("multienv", _) => scalar(body).map(|command| Self::Env(HookKind::Variables, command)),
            ("run", Value::Object(keys)) => run(keys).map(Self::Run),
            ("run", _) => scalar(body).map(|command| Self::Run(RunStep { command, wants_filter: false })),
            (_, Value::Null) => Some(Self::BuiltIn(name, String::new())),
            (_, Value::Object(keys)) if has_only(keys, &["extra_args"]) => {
                scalars(&body["extra_args"]).map(|items| Self::BuiltIn(name, items.join(" ")))
            }
            _ => None,
        };
        step.unwrap_or(Self::Unreadable)
    }
}

fn env<'a>(keys: &Map<String, Value>) -> Option<WorkflowStep<'a>> {
    let name = scalar(keys.get("name")?).filter(|name| !name.contains(['=', '\0']))?;
    match keys.get("value") {
        Some(value) if has_only(keys, &["name", "value"]) => {
            Some(WorkflowStep::Env(HookKind::Value(name), value.as_str().unwrap_or_default().to_owned()))
        }
        _ => Some(WorkflowStep::Env(HookKind::Variable(name), command(keys, "name")?)),
    }
}

/// `command`, for `/bin/sh`. `also` is the one other key that the step may have besides `shell` and `shellArgs`.
fn command(keys: &Map<String, Value>, also: &str) -> Option<String> {
    let get = |key| keys.get(key).unwrap_or(&Value::Null);
    let command = scalar(get("command")).filter(|_| has_only(keys, &["command", "shell", "shellArgs", also]))?;
    let Some(shell) = scalar(get("shell")) else { return Some(command) };
    let arguments = Some(scalars(get("shellArgs"))?.join(" ")).filter(|arguments| !arguments.is_empty());
    Some(format!("{shell} {} {}", arguments.as_deref().unwrap_or("-c"), shell_words::quote(&command)))
}

fn run(keys: &Map<String, Value>) -> Option<RunStep> {
    let (mut command, output) = (command(keys, "output")?, keys.get("output").unwrap_or(&Value::Null));
    let options = output.as_array().map_or(std::slice::from_ref(output), Vec::as_slice);
    // `strip_refreshing` hides only the engine's progress lines. Any other option may be there to hide a secret.
    let hides = |it: &&Value| !it.is_null() && **it != "show" && **it != "strip_refreshing";
    let hiding: Vec<&Value> = options.iter().filter(hides).collect();
    if !hiding.is_empty() {
        command = format!("exec >/dev/null 2>&1\n{command}");
    }
    Some(RunStep { command, wants_filter: !hiding.is_empty() && hiding.iter().all(|it| **it != "hide") })
}

fn has_only(keys: &Map<String, Value>, known: &[&str]) -> bool {
    keys.keys().all(|key| known.contains(&key.as_str()))
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}

fn scalars(value: &Value) -> Option<Vec<String>> {
    match value {
        Value::Null => Some(Vec::new()),
        Value::Array(items) => items.iter().map(scalar).collect(),
        _ => scalar(value).map(|text| vec![text]),
    }
}
