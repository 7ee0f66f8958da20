//! `job.json`: the commands that make up a run, as the service hands them to the runner. A run may outlive an upgrade,
//! so its field names must not change.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::checkout::local_state::LocalState;
use super::files::read_json;
use super::invocation::{Invocation, Stage};
use super::run_dir::JOB_FILE;
use super::sandbox::Sandbox;
use crate::model::{Digest, Engine, Hook, Sha, StateId, UnitSource};

/// How long an interrupted engine gets to save its state, and how long reading a state may take.
pub const GRACE: Duration = Duration::from_secs(10 * 60);
const SHORT_GRACE: Duration = Duration::from_secs(10);

/// The longest that a run can take. An engine that is interrupted at its time limit still saves its state, which is
/// then read.
pub fn longest_run(time_limit: Duration) -> Duration {
    time_limit + 2 * GRACE
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Job {
    pub program: PathBuf,
    #[serde(default)]
    pub engine: Engine,
    pub work: PathBuf,
    /// Where the engine works, inside `work`. For a unit that is known only once Terragrunt has copied its module.
    pub dir: PathBuf,
    pub time_limit: Duration,
    /// The runner refuses to start after this, since the run may have been abandoned.
    pub start_by: Option<SystemTime>,
    /// Whether it may change a state, and so needs time to save it when it is interrupted.
    pub writes: bool,
    /// Whether its plan file is saved, to be shown and applied. A trial's is not.
    #[serde(rename = "seals")]
    pub saves_plan: bool,
    #[serde(default)]
    pub applies: bool,
    /// Where the checkout's history and submodules come from.
    #[serde(default)]
    pub origin: Option<Origin>,
    pub conftest: Option<PathBuf>,
    /// Extra environment variables for the project's `steps`.
    pub hook_variables: BTreeMap<String, String>,
    #[serde(default)]
    pub hooks: Vec<Hook>,
    /// The project's `env`.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    pub temp: PathBuf,
    pub local_state: Option<LocalState>,
    /// The paths that every process of the run may use.
    pub sandbox: Sandbox,
    pub init: Init,
    #[serde(default)]
    pub unit: Option<UnitJob>,
    pub steps: Vec<Invocation>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UnitJob {
    /// Terragrunt.
    pub program: PathBuf,
    /// The top of the checkout.
    pub top: PathBuf,
    pub source: UnitSource,
    /// The engine's command that Terragrunt is asked to run. Empty if it is only to set up the backend.
    pub command: Vec<String>,
    /// What `output -json` prints for each unit that this one reads.
    pub answers: BTreeMap<String, String>,
    /// A trial has replaced the backend.
    pub has_scratch_state: bool,
}

impl UnitJob {
    pub fn dir(&self) -> PathBuf {
        self.top.join(&self.source.dir)
    }

    /// The call at which Terragrunt is to wait, after `init`.
    pub fn verb(&self) -> &str {
        self.command.first().map_or("output", String::as_str)
    }
}

/// Where a checkout comes from.
#[derive(Debug, Serialize, Deserialize)]
pub struct Origin {
    /// The top of the checkout.
    pub dir: PathBuf,
    pub mirror: PathBuf,
    /// The repository's URL, without a login.
    pub url: String,
    pub branch: String,
    pub commit: Sha,
    /// The commit that `commit` is merged into.
    pub base: Option<Sha>,
    /// A bundle has brought back what an earlier run made of the checkout, so only the history is missing.
    pub has_bundle: bool,
    pub has_attributes: bool,
    pub is_whole: bool,
    /// The module proxy's URL and token.
    pub proxy: Option<(String, String)>,
}

impl Origin {
    pub fn needs_git(&self) -> bool {
        self.is_whole || (self.has_attributes && !self.has_bundle)
    }
}

impl Job {
    /// Whether it is an apply that makes a state edit.
    pub fn edits_state(&self) -> bool {
        self.steps.iter().any(|step| step.stage == Stage::CheckState)
    }

    pub fn read(control: &Path) -> Option<Self> {
        read_json(&control.join(JOB_FILE))
    }

    /// How long an interrupted engine gets to end by itself.
    pub fn grace(&self) -> Duration {
        if self.writes { GRACE } else { SHORT_GRACE }
    }

    /// Where its steps run.
    pub fn project_dir(&self) -> PathBuf {
        self.unit.as_ref().map_or(self.dir.clone(), UnitJob::dir)
    }

    pub fn has_hooks(&self) -> bool {
        self.steps.iter().any(|invocation| matches!(invocation.stage, Stage::Hook(_)))
    }

    /// The sandbox for anything that works on the checkout.
    pub fn project_sandbox(&self) -> Sandbox {
        let own = [self.work.clone(), self.temp.clone()];
        let history = self.origin.iter().map(|origin| origin.mirror.join("objects"));
        self.sandbox.clone().writing(own).reading(history.chain([self.init.cache.dir.clone()]))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Init {
    pub cache: ProviderCache,
    /// Extra environment variables for `init`.
    pub variables: BTreeMap<String, String>,
    /// The `-var-file` and `-var` options, in order.
    #[serde(default)]
    pub variable_options: Vec<String>,
    /// The `-backend-config` options.
    #[serde(default)]
    pub backend_options: Vec<String>,
    #[serde(default)]
    pub workspace: String,
    #[serde(default)]
    pub expected: Expected,
    /// Whether `init` builds on what a step's own `init` has recorded.
    #[serde(default)]
    pub keeps_backend: bool,
    /// The run only reads the state, so it goes on if `init` fails after it has recorded the backend.
    #[serde(default)]
    pub needs_no_providers: bool,
    /// Whether furrow may write a local backend's `.terraform` files itself. A trial may swap the backend, so it may
    /// not.
    #[serde(rename = "is_as_laid_out")]
    pub allows_shortcuts: bool,
    #[serde(rename = "memo")]
    pub cache_slot: Option<InitCacheSlot>,
}

/// The state that `init` must arrive at.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Expected {
    /// The source was stored without an address, or the run works on a scratch state.
    #[default]
    Unchecked,
    /// The run is to find out.
    Any,
    Address(StateId),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct InitCacheSlot {
    pub file: PathBuf,
    /// A digest of everything outside the checkout that affects `init`.
    #[serde(rename = "basis")]
    pub fingerprint: Digest,
    /// Someone asked for this plan, so the cached entry is replaced without being used.
    #[serde(rename = "afresh")]
    pub ignores_entry: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProviderCache {
    /// Each set of mirrors and registry tokens has its own directory, since they decide what a provider's address
    /// means.
    #[serde(rename = "shelf")]
    pub dir: PathBuf,
    /// The registry of a provider source that names no host, such as `hashicorp/aws`.
    pub registry: String,
    pub mirrors: Vec<PathBuf>,
    #[serde(default)]
    pub is_bypassed: bool,
    /// In a pod, the URL and the token of the packages that furrow keeps for all pods.
    #[serde(default)]
    pub shared: Option<(String, String)>,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its `kept` is not a `local_state`: that run worked on the state itself, so it has no copy to rescue.
    #[test]
    fn a_job_of_the_previous_release_is_still_read() {
        let json = r#"{
            "program": "/bin/tofu", "work": "/d/work/a", "dir": "/d/work/a/source", "temp": "/d/work/a/tmp",
            "time_limit": {"secs": 60, "nanos": 0}, "start_by": null, "writes": true, "seals": false,
            "conftest": null, "hook_variables": {},
            "kept": {"dir": "/d/state/a", "workspace": "default", "scratch": "/d/work/a/home"},
            "sandbox": {"mode": "auto", "read": [], "write": [], "list": [], "prune": [], "hidden": [], "veiled": []},
            "init": {
                "cache": {"shelf": "/d/providers/a", "registry": "r", "mirrors": [], "is_bypassed": false},
                "variables": {}, "early_values": [], "is_as_laid_out": true,
                "memo": {"file": "/d/inits/a", "basis": "b", "afresh": false}
            },
            "steps": [
                {"name": {"hook": 0}, "when": "nothing_failed", "args": []},
                {"name": "leave", "when": "nothing_failed", "args": []},
                {"name": "main", "when": "nothing_failed", "args": ["apply"]}
            ]
        }"#;
        let job: Job = serde_json::from_str(json).unwrap();
        assert!(job.writes && job.local_state.is_none() && job.dir.starts_with(&job.work));
        assert_eq!((job.steps[2].stage, job.steps[2].args.join(" ")), (Stage::Main, "apply".to_owned()));
    }
}
