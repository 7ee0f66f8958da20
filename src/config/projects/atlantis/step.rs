//! One step of a workflow, in any of its spellings.

use serde_json::{Map, Value};

pub(super) enum Step<'a> {
    /// `init`, `plan` and the like, with their `extra_args` as words.
    BuiltIn(&'a str, Vec<String>),
    Run(Run),
    /// The variable's name, if the step sets just one.
    Env(Option<&'a str>),
    Unreadable,
}

pub(super) struct Run {
    pub command: String,
    /// Its output was to be filtered, and is hidden whole.
    pub is_overhidden: bool,
}

impl<'a> Step<'a> {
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
            ("run", _) => scalar(body).map(|command| Self::Run(Run { command, is_overhidden: false })),
            (_, Value::Null) => Some(Self::BuiltIn(name, Vec::new())),
            (_, Value::Object(keys)) if has_only(keys, &["extra_args"]) => {
                scalars(&body["extra_args"]).map(|arguments| Self::BuiltIn(name, words(&arguments.join(" "))))
            }
            _ => None,
        };
        step.unwrap_or(Self::Unreadable)
    }
}

fn run(keys: &Map<String, Value>) -> Option<Run> {
    let get = |key| keys.get(key).unwrap_or(&Value::Null);
    let mut command =
        scalar(get("command")).filter(|_| has_only(keys, &["command", "shell", "shellArgs", "output"]))?;
    if let Some(shell) = scalar(get("shell")) {
        let arguments = Some(scalars(get("shellArgs"))?.join(" ")).filter(|arguments| !arguments.is_empty());
        command = format!("{shell} {} '{}'", arguments.as_deref().unwrap_or("-c"), command.replace('\'', r"'\''"));
    }
    let treatments = get("output").as_array().map_or(std::slice::from_ref(get("output")), Vec::as_slice);
    // `strip_refreshing` hides only the engine's chatter. Anything else may be hiding a secret.
    let hides = |it: &&Value| !it.is_null() && **it != "show" && **it != "strip_refreshing";
    let hiding: Vec<&Value> = treatments.iter().filter(hides).collect();
    if !hiding.is_empty() {
        command = format!("exec >/dev/null 2>&1\n{command}");
    }
    Some(Run { command, is_overhidden: !hiding.is_empty() && hiding.iter().all(|it| **it != "hide") })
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

/// Atlantis hands `extra_args` to a shell, which splits them at spaces outside quotes.
fn words(line: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut quote = None;
    for c in line.chars() {
        match (c, quote) {
            ('"' | '\'', None) => quote = Some(c),
            _ if Some(c) == quote => quote = None,
            (_, None) if c.is_whitespace() => words.push(String::new()),
            _ => words.last_mut().into_iter().for_each(|word| word.push(c)),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}
