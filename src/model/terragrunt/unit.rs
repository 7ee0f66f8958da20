//! A directory that Terragrunt runs the engine for.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::term::Term;
use crate::model::backend::Backend;

pub const UNIT_FILES: [&str; 2] = ["terragrunt.hcl", "terragrunt.hcl.json"];
pub const STACK_FILE: &str = "terragrunt.stack.hcl";
/// In a stack's directory, where Terragrunt writes its units.
pub const STACK_DIR: &str = ".terragrunt-stack";
/// Stands for every output of a state, and for every dependency of a unit.
pub const ALL: &str = "*";

/// A dependency's path names a unit's directory, or its file.
pub fn unit_dir(path: &str) -> String {
    let (dir, name) = crate::paths::split(path);
    if UNIT_FILES.contains(&name) { dir } else { path }.to_owned()
}

/// What a unit's files say. It is a first guess, which each run holds against what Terragrunt does.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unit {
    pub source: UnitSource,
    /// A map of `backend` and `config`, or null if the backend is left to the module.
    pub backend: Term,
    /// It may have links that only Terragrunt can work out.
    pub is_incomplete: bool,
}

/// What a run needs to know of its unit. Every directory is from the repository's root, as Terragrunt sees it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct UnitSource {
    pub dir: String,
    /// The stack that generates it.
    pub stack: Option<String>,
    /// The root module, if the repository has it.
    pub module: Option<String>,
    pub links: Links,
    /// Each dependency's name, with an output that the unit takes from it. Either may be [`ALL`].
    pub used_outputs: BTreeSet<(String, String)>,
    /// Each key of an object whose value is made from an output, with that output.
    pub derived: BTreeSet<(String, String)>,
    /// The dependencies in the files that it reads, which Terragrunt does not render. Their mocks have keys only.
    pub other_dependencies: Vec<(String, Dependency)>,
    /// It may have links or an `exclude`, so Terragrunt is asked for those before a plan.
    pub must_render: bool,
    /// Its `remote_state` block alone leads to its state, which can then be read without its upstream's outputs.
    pub has_plain_backend: bool,
    /// The commands of the hooks that its apply may run.
    pub apply_hooks: Vec<String>,
    /// Terragrunt gets the variables of a step, as it does in an Atlantis workflow.
    pub gets_step_variables: bool,
}

/// A `dependency` block, as `terragrunt render` writes it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dependency {
    pub config_path: Option<String>,
    pub enabled: Option<bool>,
    pub skip: Option<bool>,
    /// [`ALL`] stands for keys that are not known.
    pub mock_outputs: Option<BTreeMap<String, serde_json::Value>>,
    pub mock_outputs_merge_strategy_with_state: Option<String>,
    pub mock_outputs_merge_with_state: Option<bool>,
}

impl Dependency {
    pub fn is_read(&self) -> bool {
        self.enabled != Some(false) && self.skip != Some(true)
    }
}

/// The units that one depends on.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Links {
    /// Those whose outputs it reads.
    pub reads: BTreeSet<String>,
    /// Those that only go first.
    pub follows: BTreeSet<String>,
}

impl Links {
    pub fn extend(&mut self, more: Self) {
        self.reads.extend(more.reads);
        self.follows.extend(more.follows);
    }

    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.reads.union(&self.follows)
    }
}

/// A unit's directory as projects have it: `preview/.terragrunt-stack/app` is `preview/app`.
pub fn project_dir(dir: &str) -> String {
    Vec::from_iter(dir.split('/').filter(|part| *part != STACK_DIR)).join("/")
}

/// Whether furrow decides this variable of Terragrunt's, since it picks the engine, the units or the directories.
pub fn is_terragrunts_variable(name: &str) -> bool {
    let settings = [
        "ALL",
        "GRAPH",
        "TF_PATH",
        "TFPATH",
        "CONFIG",
        "WORKING_DIR",
        "DOWNLOAD",
        "DOWNLOAD_DIR",
        "OUT_DIR",
        "JSON_OUT_DIR",
        "PROVIDER_CACHE",
        "NO_AUTO_INIT",
        "AUTO_INIT",
        "BACKEND_BOOTSTRAP",
        "LOG_FORMAT",
        "SOURCE_UPDATE",
    ];
    name.strip_prefix("TG_").or(name.strip_prefix("TERRAGRUNT_")).is_some_and(|rest| settings.contains(&rest))
}

/// The key of an upstream unit's output among a run's inputs. No variable's name has a slash.
pub fn unit_input(dir: &str, output: &str) -> String {
    format!("{dir}/{output}")
}

/// The directory and the output in a key that [`unit_input`] has made.
pub fn as_unit_input(key: &str) -> Option<(&str, &str)> {
    key.rsplit_once('/')
}

impl Unit {
    /// The backend that the unit gives its module, which has `own`. The outer `None` is one that is not known.
    pub fn backend(&self, own: Option<&Backend>, variable: &dyn Fn(&str) -> Option<String>) -> Option<Option<Backend>> {
        let resolved = self.backend.resolve(variable);
        if resolved == Term::Null {
            return Some(own.cloned());
        }
        let (kind, config) = (resolved.setting("backend").as_text()?.to_owned(), resolved.setting("config"));
        let settings = own.filter(|own| own.kind == kind).map(|own| own.settings.clone()).unwrap_or_default();
        let mut backend = Backend { kind, settings };
        if config != Term::Null && !backend.is_local() {
            config.as_map()?.iter().for_each(|(key, value)| add_setting(&mut backend, key, value));
        }
        Some(Some(backend))
    }
}

fn add_setting(backend: &mut Backend, key: &str, value: &Term) {
    let text = match value {
        Term::Null => return,
        Term::Map(members) => {
            return members.iter().for_each(|(name, it)| add_setting(backend, &format!("{key}.{name}"), it));
        }
        Term::Bool(flag) => Some(flag.to_string()),
        other => other.as_text().map(str::to_owned),
    };
    backend.settings.insert(key.to_owned(), text);
}
