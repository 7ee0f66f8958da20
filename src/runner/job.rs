//! The engine commands that make up a run, as the service hands them to the runner.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::checkout::local_state::LocalState;
use super::invocation::{Invocation, Stage};
use super::run_dir::JOB_FILE;
use super::sandbox::Sandbox;
use crate::model::Digest;

/// For an engine that has a state to save, and for a step that reads one afterwards.
pub const GRACE: Duration = Duration::from_secs(10 * 60);
const SHORT_GRACE: Duration = Duration::from_secs(10);

#[derive(Debug, Serialize, Deserialize)]
pub struct Job {
    pub program: PathBuf,
    pub work: PathBuf,
    /// The project's directory, inside `work`.
    pub dir: PathBuf,
    pub time_limit: Duration,
    /// After this, the run may have been given up on.
    pub start_by: Option<SystemTime>,
    /// Whether it may change a state, and so needs time to save it when it is interrupted.
    pub writes: bool,
    /// Whether the plan that it makes is to be shown and applied.
    pub seals: bool,
    pub conftest: Option<PathBuf>,
    /// What a project's own steps get beyond the engine's variables.
    pub hook_variables: BTreeMap<String, String>,
    pub temp: PathBuf,
    pub local_state: Option<LocalState>,
    /// What every process of the run may reach.
    pub sandbox: Sandbox,
    pub init: Init,
    pub steps: Vec<Invocation>,
}

impl Job {
    pub fn read(control: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(control.join(JOB_FILE)).ok()?).ok()
    }

    /// How long an interrupted engine gets to end by itself.
    pub fn grace(&self) -> Duration {
        if self.writes { GRACE } else { SHORT_GRACE }
    }

    pub fn has_hooks(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.name, Stage::Hook(_)))
    }

    /// For whatever works on the checkout.
    pub fn project_sandbox(&self) -> Sandbox {
        let own = [self.work.clone(), self.temp.clone()];
        self.sandbox.clone().writing(own).reading([self.init.cache.shelf.clone()])
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Init {
    pub cache: Cache,
    /// What `init` gets beyond the engine's variables.
    pub variables: BTreeMap<String, String>,
    /// The options that name the files of values, if the engine can use those before it plans.
    #[serde(default)]
    pub early_values: Vec<String>,
    /// Whether the root has the backend that its recipe says, so that a shortcut is safe.
    pub is_as_laid_out: bool,
    pub memo: Option<InitCacheSlot>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct InitCacheSlot {
    pub file: PathBuf,
    /// Covers all that `init` depends on outside the checkout.
    pub basis: Digest,
    /// Someone asked for a plan, so it is made from the ground up.
    pub afresh: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Cache {
    /// One for each set of mirrors and registry credentials, since those decide what an address means.
    pub shelf: PathBuf,
    /// The host of a source that names none.
    pub registry: String,
    pub mirrors: Vec<PathBuf>,
    #[serde(default)]
    pub is_bypassed: bool,
}
