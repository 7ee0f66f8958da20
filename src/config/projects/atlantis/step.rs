//! Parses one step of an Atlantis workflow, such as `plan`, `run: tflint` or `init: {extra_args: [...]}`.

use serde_json::{Map, Value};

pub(super) enum WorkflowStep<'a> {
    /// `init`, `plan` and the like, with their `extra_args` as words.
    BuiltIn(&'a str, Vec<String>),
    Run(RunStep),
    /// The variable's name, if the step sets just one.
    Env(Option<&'a str>),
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
            ("env" | "multienv", _) => Some(Self::Env(body["name"].as_str())),
            ("run", Value::Object(keys)) => run(keys).map(Self::Run),
            ("run", _) => scalar(body).map(|command| Self::Run(RunStep { command, wants_filter: false })),
            (_, Value::Null) => Some(Self::BuiltIn(name, Vec::new())),
            (_, Value::Object(keys)) if has_only(keys, &["extra_args"]) => {
                // Atlantis joins `extra_args` and passes them to a shell.
                let words = scalars(&body["extra_args"]).and_then(|items| shell_words::split(&items.join(" ")).ok());
                words.map(|words| Self::BuiltIn(name, words))
            }
            _ => None,
        };
        step.unwrap_or(Self::Unreadable)
    }
}

fn run(keys: &Map<String, Value>) -> Option<RunStep> {
    let get = |key| keys.get(key).unwrap_or(&Value::Null);
    let mut command =
        scalar(get("command")).filter(|_| has_only(keys, &["command", "shell", "shellArgs", "output"]))?;
    if let Some(shell) = scalar(get("shell")) {
        let arguments = Some(scalars(get("shellArgs"))?.join(" ")).filter(|arguments| !arguments.is_empty());
        command = format!("{shell} {} {}", arguments.as_deref().unwrap_or("-c"), shell_words::quote(&command));
    }
    let options = get("output").as_array().map_or(std::slice::from_ref(get("output")), Vec::as_slice);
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
