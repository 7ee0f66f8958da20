//! Runs of the engine: what each is to do, and how it ended.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Analysis, ApplyCommand, BlobId, Breakdown, CommentId, Digest, Engine, FindingKind, Hook, HookResult, Leak,
    ObjectChange, PlanId, Policies, PolicyVerdict, Rollback, RunId, Sha, StateId, Subject, User,
};
use crate::plan::{Counts, Diagnostic, Output};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub subject: Subject,
    /// Orders the runs of one subject.
    pub sequence: u64,
    #[serde(rename = "address")]
    pub state_id: StateId,
    pub project: String,
    pub created_at: Timestamp,
    /// The comment that asked for it.
    #[serde(rename = "order")]
    pub requested_by: Option<CommentId>,
    #[serde(rename = "task")]
    pub operation: Operation,
    #[serde(rename = "recipe")]
    pub source: RunSource,
    /// Its environment's, for it to look for in the state.
    #[serde(default)]
    pub leaks: Vec<Leak>,
    /// `None` while it is queued or running.
    pub outcome: Option<Outcome>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Plan(PlanOperation),
    Apply(ApplyOperation),
    /// Checks that the state is empty, and then deletes it if asked to.
    Cleanup {
        delete_state: bool,
        #[serde(default)]
        access: Access,
    },
    /// An operator's own engine command, or the `force-unlock` of a writer's `unlock --state`.
    Exec {
        args: Vec<String>,
        #[serde(default)]
        access: Access,
        /// The earlier version of a kept state that it starts from, and puts in force if it succeeds.
        #[serde(default)]
        restores: Option<String>,
    },
    /// Looks closer at a plan's findings, and tries their fixes. Its recipe is the plan's own.
    Prove {
        plan: RunId,
        planned: PlanOperation,
    },
    /// Reads outputs from the state, for a dependant's `inputs`.
    Read {
        outputs: BTreeSet<String>,
        /// The environment's generation when it was asked for.
        generation: RunId,
    },
}

/// Which credentials a run gets. Only the gate grants `Write`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// Those of a plan.
    #[default]
    Read,
    /// Also `apply_env`.
    Write,
}

impl Operation {
    pub fn access(&self) -> Access {
        match self {
            Self::Apply(_) => Access::Write,
            Self::Cleanup { access, .. } | Self::Exec { access, .. } => *access,
            Self::Plan(_) | Self::Prove { .. } | Self::Read { .. } => Access::Read,
        }
    }

    /// Whether it may change a state, and so has it to itself. Any other can be made again.
    pub fn writes(&self) -> bool {
        matches!(self, Self::Apply(_) | Self::Cleanup { .. } | Self::Exec { .. })
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Plan(_) => "plan",
            Self::Apply(_) => "apply",
            Self::Cleanup { .. } => "cleanup",
            Self::Exec { .. } => "exec",
            Self::Prove { .. } => "prove",
            Self::Read { .. } => "read",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PlanOperation {
    pub purpose: Purpose,
    pub destroy: bool,
    pub targets: Vec<String>,
    pub replaces: Vec<String>,
    /// The digest of the project's inputs.
    pub inputs: Option<Digest>,
    /// Covers all that makes the plan stale, but for `generation`.
    #[serde(rename = "basis")]
    pub fingerprint: Digest,
    /// The environment's generation when the plan was asked for.
    pub generation: RunId,
    /// The source from before the change that is planned, for findings to compare with.
    #[serde(default)]
    pub before: Option<BlobId>,
    #[serde(default)]
    pub ignore_findings: BTreeSet<FindingKind>,
    #[serde(default)]
    pub policies: Option<Policies>,
    /// An apply has died on this state, so the run also looks whether that left it locked.
    #[serde(default)]
    pub probes_lock: bool,
    #[serde(default)]
    pub rollback: Option<Rollback>,
}

impl PlanOperation {
    pub fn is_partial(&self) -> bool {
        !self.targets.is_empty()
    }

    /// Whether a writer gave it `-target` or `-replace`.
    pub fn is_shaped(&self) -> bool {
        self.is_partial() || !self.replaces.is_empty()
    }

    /// A writer's `-target`s, and those by which a take-back leaves other people's objects alone.
    pub fn all_targets(&self) -> impl Iterator<Item = &String> {
        self.targets.iter().chain(self.rollback.iter().flat_map(|rollback| &rollback.targets))
    }

    pub fn covers_all(&self) -> bool {
        self.all_targets().next().is_none()
    }

    /// Whether applying it leaves the state empty.
    pub fn destroys_all(&self) -> bool {
        self.destroy && self.covers_all()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// What an open pull request proposes.
    Proposal,
    /// Brings a standing environment up to its branch.
    CatchUp,
    /// Undoes what a pull request applied and did not merge.
    #[serde(rename = "take_back")]
    Rollback,
    /// Looks for changes made outside the code.
    Drift,
    /// Parks or ends an environment.
    Teardown,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ApplyOperation {
    /// The run that made the plan.
    pub plan: RunId,
    pub planned: PlanOperation,
    pub plan_id: PlanId,
    /// The engine's own tally does not tell these from deletions.
    pub replacements: usize,
    /// As in the plan's outcome.
    pub found_objects: bool,
    pub variables: Vec<String>,
    pub actor: Actor,
    /// As in the plan's changes.
    #[serde(default)]
    pub objects: Vec<ObjectChange>,
    /// As in the plan's insight.
    #[serde(default)]
    pub destroy_provisioners: BTreeSet<String>,
}

/// Who asks the gate.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Actor {
    Person(User),
    /// `approve: auto` or `approve_teardown: auto`.
    Rule,
    /// Someone with the server's configuration and store.
    Operator,
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Person(user) => write!(f, "user {}", user.login),
            Self::Rule => f.write_str("rule"),
            Self::Operator => f.write_str("operator"),
        }
    }
}

/// All that the engine needs to run on a project. It names nothing outside the store.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunSource {
    pub engine: Engine,
    /// The engine's key in the server's `engines`.
    #[serde(default)]
    pub binary: Option<String>,
    pub dir: String,
    pub workspace: String,
    pub ephemeral: bool,
    pub var_files: Vec<String>,
    pub variables: BTreeMap<String, String>,
    /// Upstream outputs, by variable. They go before any other value.
    #[serde(default)]
    pub inputs: BTreeMap<String, OutputValue>,
    #[serde(default)]
    pub steps: Vec<Hook>,
    pub backend_config: Vec<String>,
    #[serde(rename = "home")]
    pub storage: StateStorage,
    #[serde(rename = "source")]
    pub archive: BlobId,
    /// What `init` and `plan` wrote, laid over the source.
    pub bundle: Option<BlobId>,
    /// The pull request's head, or the branch's tip.
    pub commit: Sha,
    pub branch: String,
    /// The base's tip, if the source is a merge of `commit` into it.
    pub merged_into: Option<Sha>,
}

impl RunSource {
    pub fn sensitive_inputs(&self) -> Vec<OutputValue> {
        self.inputs.values().filter(|value| value.sensitive).cloned().collect()
    }

    pub fn blobs(&self) -> impl Iterator<Item = &BlobId> {
        std::iter::once(&self.archive).chain(&self.bundle)
    }
}

/// An output as the state has it, in clear.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputValue {
    pub json: String,
    pub sensitive: bool,
}

impl fmt::Debug for OutputValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutputValue").finish_non_exhaustive()
    }
}

/// A backend's lock on a state, as the engine describes it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StateLock {
    pub id: String,
    pub who: String,
    pub created: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StateStorage {
    /// Under `data_dir`, because the root has no backend or a local one.
    #[serde(rename = "kept")]
    Local,
    /// The `http` backend, whose states the engine cannot delete.
    Http {
        address: String,
        username: Option<String>,
        password: Option<String>,
    },
    Backend,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub verdict: Verdict,
    pub finished_at: Timestamp,
    /// It got as far as its workspace, which therefore exists.
    pub prepared: bool,
    pub engine_version: Option<String>,
    pub diagnostics: Vec<Diagnostic>,
    /// What a plan would change.
    pub changes: Option<Changes>,
    /// A plan started from objects that existed already.
    pub found_objects: bool,
    /// The names of the `TF_VAR_` variables that the engine had.
    pub variables: Vec<String>,
    /// What an apply added, changed and destroyed.
    pub applied: Option<[usize; 3]>,
    /// The state afterwards, if it was read.
    pub state: Option<StateSummary>,
    pub state_deleted: bool,
    #[serde(default, rename = "insight")]
    pub analysis: Analysis,
    #[serde(default)]
    pub hooks: Vec<HookResult>,
    /// `None` if the plan was held against no policy.
    #[serde(default)]
    pub policy: Option<PolicyVerdict>,
    /// What a [`Operation::Read`] found of the outputs that it names.
    #[serde(default)]
    pub values: BTreeMap<String, OutputValue>,
    /// The lock that stood in the run's way, or that a probe found.
    #[serde(default)]
    pub state_lock: Option<StateLock>,
    /// An apply is known to have ended before it touched any object.
    #[serde(default)]
    pub changed_nothing: bool,
    /// What an apply did, or may have done. `None` if nothing is known of it.
    #[serde(default)]
    pub did: Option<Vec<ObjectChange>>,
    #[serde(default)]
    pub breakdown: Option<Breakdown>,
    /// Those of the run's that it did not find in the state, and an apply's own. `None` if it could not tell.
    #[serde(default)]
    pub leaks: Option<Vec<Leak>>,
}

impl Outcome {
    pub fn new(verdict: Verdict, finished_at: Timestamp) -> Self {
        Self {
            verdict,
            finished_at,
            prepared: false,
            engine_version: None,
            diagnostics: Vec::new(),
            changes: None,
            found_objects: false,
            variables: Vec::new(),
            applied: None,
            state: None,
            state_deleted: false,
            analysis: Analysis::default(),
            hooks: Vec::new(),
            policy: None,
            values: BTreeMap::new(),
            state_lock: None,
            changed_nothing: false,
            did: None,
            breakdown: None,
            leaks: None,
        }
    }

    pub fn succeeded(&self) -> bool {
        self.verdict == Verdict::Succeeded
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Succeeded,
    Failed,
    Cancelled,
    /// The runner died, so what it did is not known.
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

impl Run {
    pub fn as_plan(&self) -> Option<&PlanOperation> {
        match &self.operation {
            Operation::Plan(operation) => Some(operation),
            _ => None,
        }
    }

    pub fn as_apply(&self) -> Option<&ApplyOperation> {
        match &self.operation {
            Operation::Apply(operation) => Some(operation),
            _ => None,
        }
    }

    /// The plan that it makes, applies or proves.
    pub fn plan_run(&self) -> &RunId {
        match &self.operation {
            Operation::Apply(ApplyOperation { plan, .. }) | Operation::Prove { plan, .. } => plan,
            _ => &self.id,
        }
    }

    /// What must stay in the store for as long as the run matters.
    pub fn blobs(&self) -> Vec<BlobId> {
        let planned = match &self.operation {
            Operation::Plan(planned) | Operation::Prove { planned, .. } => Some(planned),
            _ => None,
        };
        let compared = planned.into_iter().flat_map(|planned| {
            planned.before.iter().chain(planned.policies.iter().flat_map(|policies| &policies.source))
        });
        let plan = self.plan_run();
        self.source.blobs().chain(compared).cloned().chain([plan.plan_json(), plan.bundle()]).collect()
    }

    pub fn is_active(&self) -> bool {
        self.outcome.is_none()
    }

    pub fn succeeded(&self) -> bool {
        self.outcome.as_ref().is_some_and(Outcome::succeeded)
    }

    pub fn failed(&self) -> bool {
        !self.is_active() && !self.succeeded()
    }

    pub fn changes(&self) -> Option<&Changes> {
        self.outcome.as_ref()?.changes.as_ref()
    }

    /// Equal for two plans that make the same changes and run the same commands.
    pub fn changes_digest(&self) -> Option<Digest> {
        let (digest, commands) = (&self.changes()?.digest, self.commands());
        Some(if commands.is_empty() { digest.clone() } else { Digest::of(&(digest, commands)) })
    }

    pub fn commands(&self) -> &[ApplyCommand] {
        self.outcome.as_ref().map_or(&[], |outcome| &outcome.analysis.commands)
    }

    /// What a plan would do.
    pub fn objects(&self) -> &[ObjectChange] {
        self.changes().map_or(&[], |changes| &changes.objects)
    }

    pub fn changed_nothing(&self) -> bool {
        self.outcome.as_ref().is_some_and(|outcome| outcome.changed_nothing)
    }

    pub fn state(&self) -> Option<&StateSummary> {
        self.outcome.as_ref()?.state.as_ref()
    }

    /// The verdict on a plan that did not pass its policies.
    pub fn policy_failure(&self) -> Option<&PolicyVerdict> {
        self.outcome.as_ref()?.policy.as_ref().filter(|verdict| !verdict.allows())
    }

    pub fn diagnostics(&self) -> &[Diagnostic] {
        self.outcome.as_ref().map_or(&[], |outcome| &outcome.diagnostics)
    }
}

impl RunId {
    /// The plan file and what else `init` and `plan` wrote.
    pub fn bundle(&self) -> BlobId {
        BlobId(format!("bundle/{self}"))
    }

    pub fn plan_json(&self) -> BlobId {
        BlobId(format!("plan/{self}"))
    }

    pub fn log(&self) -> BlobId {
        BlobId(format!("log/{self}"))
    }
}
