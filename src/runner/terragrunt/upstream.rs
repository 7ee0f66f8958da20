//! Gives Terragrunt the outputs of a unit's dependencies, which furrow has read with those units' own credentials.
//!
//! Each dependency gets a stub in JSON, which Terragrunt prefers to the `terragrunt.hcl` beside it. So none of its code
//! runs, and the shim answers `output -json` from a file.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::rendered::Outputs;
use crate::model::{RunSource, UNIT_FILES, as_unit_input};
use crate::runner::files::replace;
use crate::runner::job::UnitJob;
use crate::runner::run_dir::ANSWER_FILE;

/// A read of the whole stub would get no locals and no inputs, so it fails on this.
const TRIPWIRE: &str =
    "${file(\"furrow gives a unit only the outputs of a dependency; read its terragrunt.hcl by name\")}";

/// What `output -json` prints for each unit that this one reads. The values stay text, as numbers may be long.
pub fn answers(source: &RunSource) -> BTreeMap<String, String> {
    let answer = |dir: &String| {
        let own = source.inputs.iter().filter_map(|(key, value)| {
            let (_, name) = as_unit_input(key).filter(|(from, _)| from == dir)?;
            let kind = value.kind.as_ref()?;
            Some(format!(r#"{}:{{"sensitive":{},"type":{kind},"value":{}}}"#, json!(name), value.sensitive, value.json))
        });
        (dir.clone(), format!("{{{}}}", Vec::from_iter(own).join(",")))
    };
    source.unit.iter().flat_map(|unit| &unit.links.reads).map(answer).collect()
}

pub fn write_stubs(top: &Path, answers: &BTreeMap<String, String>) -> io::Result<()> {
    let stub = json!({ "remote_state": { "backend": "local", "config": {} }, "inputs": TRIPWIRE }).to_string();
    answers.iter().try_for_each(|(dir, answer)| {
        replace(&top.join(dir).join(UNIT_FILES[1]), stub.as_bytes())?;
        replace(&top.join(dir).join(ANSWER_FILE), answer.as_bytes())
    })
}

#[derive(Deserialize)]
struct Output {
    value: Value,
    sensitive: bool,
}

fn outputs(answer: &str) -> BTreeMap<String, Output> {
    serde_json::from_str(answer).unwrap_or_default()
}

pub fn values(answer: &str) -> Outputs {
    outputs(answer).into_iter().map(|(name, output)| (name, output.value)).collect()
}

/// The texts among a unit's inputs that it has made from a sensitive output, as with `base64encode`. One that still
/// holds the output as it is needs no more hiding. `inputs` are by the names of their environment variables.
pub fn derived_secrets(unit: &UnitJob, inputs: &BTreeMap<String, String>) -> Vec<String> {
    let sensitive = Vec::from_iter(unit.answers.values().flat_map(|it| outputs(it)).filter(|(_, it)| it.sensitive));
    let is_disguised = |key: &str, text: &str| {
        sensitive.iter().any(|(name, output)| {
            unit.source.derived.contains(&(key.to_owned(), name.clone()))
                && output.value.as_str().is_none_or(|raw| !text.contains(raw))
        })
    };
    let parsed = |text: &String| serde_json::from_str(text).ok().filter(|it: &Value| it.is_object() || it.is_array());
    let named = inputs
        .iter()
        .map(|(name, text)| (name.trim_start_matches("TF_VAR_").to_owned(), parsed(text).unwrap_or(json!(text))));
    let (mut pending, mut found) = (Vec::from_iter(named), Vec::new());
    while let Some((key, value)) = pending.pop() {
        match value {
            Value::Object(members) => pending.extend(members),
            Value::Array(items) => pending.extend(items.into_iter().map(|item| (key.clone(), item))),
            Value::String(text) if is_disguised(&key, &text) => found.push(text),
            _ => {}
        }
    }
    found
}
