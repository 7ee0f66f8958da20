//! What a project's `env` and its steps add to the engine's environment and options.
//!
//! They go only to programs in the sandbox, whose paths were fixed before any step ran.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};
use tokio::process::Command;

use super::files::{read_text, remove_file, replace};
use super::job::Job;

/// In the checkout, so that the plan's bundle brings it to the apply.
const SAVED_FILE: &str = "planned-with.json";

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
        let saved = (job.applies && (!job.hooks.is_empty() || job.unit.is_some())).then(read).flatten();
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
pub fn is_of_the_plan(name: &str) -> bool {
    name.starts_with("TF_VAR_") || name == "TF_CLI_ARGS_init"
}
