//! How a run ended, and what its operation produced. Every text here is redacted, unless its type says otherwise.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::checks::{HookResult, PolicyVerdict};
use super::finding::Analysis;
use super::ids::Digest;
use super::objects::{Breakdown, Leak, ObjectChange};
use super::run_source::OutputValue;
use super::state_edit::TriedEdit;
use crate::plan::{Counts, Diagnostic, Output};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub verdict: Verdict,
    pub finished_at: Timestamp,
    /// The run selected its workspace, so that workspace may exist.
    pub prepared: bool,
    /// `init` chose another state than the run's, so the run stopped there.
    #[serde(default)]
    pub wrong_state: bool,
    /// It failed in Terragrunt, perhaps for want of a dependency's output.
    #[serde(default)]
    pub lacks_outputs: bool,
    pub engine_version: Option<String>,
    pub diagnostics: Vec<Diagnostic>,
    /// The state afterwards, if it was read.
    pub state: Option<StateSummary>,
    #[serde(default)]
    pub hooks: Vec<HookResult>,
    /// The backend's lock that stopped the run, or that a probe found.
    pub state_lock: Option<StateLock>,
    /// The leaked objects that are still missing from the state. `None` if the run could not tell.
    pub leaks: Option<Vec<Leak>>,
    /// `None` for a state command, and for a run that left nothing to read.
    pub result: Option<OperationResult>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OperationResult {
    Plan(Box<PlanResult>),
    Apply(ApplyResult),
    Cleanup {
        state_deleted: bool,
    },
    /// The plan's analysis again, with the fixes that were proven.
    Proof(Analysis),
    /// The requested outputs, without those that the state lacks.
    Outputs(BTreeMap<String, OutputValue>),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlanResult {
    /// `None` unless the plan succeeded.
    pub changes: Option<Changes>,
    /// The state already held objects.
    pub found_objects: bool,
    /// A provider that has changes to make logs in with a value that a data source gave the plan. That may have
    /// expired by the apply, and is the plan's identity, so the apply makes the plan again.
    pub holds_login: bool,
    /// See [`crate::plan::Plan::is_self_contained`].
    pub is_self_contained: bool,
    /// The names of the `TF_VAR_` variables that the engine had.
    pub variables: Vec<String>,
    /// The Terragrunt dependencies whose mock outputs it was made with. Such a plan is never applied.
    pub mocked: Vec<String>,
    /// It failed because the unit's `exclude` block leaves it out.
    pub is_excluded: bool,
    #[serde(rename = "insight")]
    pub analysis: Analysis,
    /// `None` if no policy applies to the plan.
    pub policy: Option<PolicyVerdict>,
    pub tried_edit: Option<TriedEdit>,
    /// How many objects the state held, if the plan shows that.
    pub object_count: Option<usize>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ApplyResult {
    /// How many objects the engine added, changed and destroyed.
    pub applied: Option<[usize; 3]>,
    /// The apply is known to have ended before it touched any object.
    pub changed_nothing: bool,
    /// The changes that it made, or may have made. `None` if nothing is known.
    pub objects: Option<Vec<ObjectChange>>,
    /// Set only if the apply failed.
    pub breakdown: Option<Breakdown>,
}

impl Outcome {
    pub fn new(verdict: Verdict, finished_at: Timestamp) -> Self {
        Self { verdict, finished_at, ..Self::default() }
    }

    pub fn succeeded(&self) -> bool {
        self.verdict == Verdict::Succeeded
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Succeeded,
    Failed,
    Cancelled,
    /// The runner died, so what it did is not known.
    #[default]
    Interrupted,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    pub digest: Digest,
    pub counts: Counts,
    pub empty: bool,
    pub destructive: bool,
    #[serde(default)]
    pub objects: Vec<ObjectChange>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StateSummary {
    pub lineage: Option<String>,
    pub resource_count: usize,
    /// The first few addresses.
    pub resources: Vec<String>,
    pub outputs: Vec<Output>,
}

/// A backend's lock on a state, as the engine describes it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StateLock {
    pub id: String,
    pub who: String,
    pub created: Option<Timestamp>,
}
