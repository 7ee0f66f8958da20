//! What a run is to do.

use std::collections::BTreeSet;

use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::checks::Policies;
use super::engine::Version;
use super::finding::{FindingKind, ProofScope};
use super::forge::User;
use super::ids::{BlobId, Digest, PlanId, RunId};
use super::objects::{ObjectChange, Rollback};
use super::state_edit::StateEdit;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Operation {
    Plan(PlanOperation),
    Apply(ApplyOperation),
    /// Checks that the state is empty, and then deletes it if asked to.
    Cleanup {
        delete_state: bool,
    },
    /// Tries the fixes for a plan's findings on a scratch copy of its source.
    Prove {
        plan: RunId,
        planned: PlanOperation,
        #[serde(default)]
        scope: ProofScope,
    },
    /// Reads outputs from the state, for a dependant's `inputs`.
    #[serde(rename = "read")]
    #[strum(serialize = "read")]
    ReadOutputs {
        outputs: BTreeSet<String>,
        /// The environment's generation when the read was queued.
        generation: RunId,
    },
    /// Runs `init`, to learn what the source does not say. It creates no workspace, and needs no record.
    Inspect(Question),
    /// Frees the backend's lock with this id.
    #[strum(serialize = "exec")]
    ForceUnlock(String),
    /// Replaces a local state with this earlier version, if the engine can read that version.
    #[strum(serialize = "exec")]
    Restore(String),
    /// The operator's own engine command.
    Exec {
        args: Vec<String>,
        #[serde(default)]
        effect: ExecEffect,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    /// Which backend does the root end up with?
    State,
    /// Which other states do the data sources in its state read?
    Reads,
}

/// What an operator's command does to the state if it succeeds, as far as its arguments tell.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExecEffect {
    Import,
    StateMove,
    StateRemove,
    StatePush,
    ForceUnlock,
    /// A command that only reads, or whose options (such as `-dry-run`) may leave the state as it is.
    #[default]
    Unknown,
}

impl Operation {
    /// Whether it may change the state. Such a run has the state to itself.
    pub fn writes(&self) -> bool {
        !matches!(self, Self::Plan(_) | Self::Prove { .. } | Self::ReadOutputs { .. } | Self::Inspect(_))
    }

    /// Whether it may be started again after it has begun.
    pub fn is_repeatable(&self) -> bool {
        !self.writes() || matches!(self, Self::Cleanup { .. })
    }

    /// Whether it is one engine command that changes the state directly, with no plan.
    pub fn is_state_command(&self) -> bool {
        matches!(self, Self::ForceUnlock(_) | Self::Restore(_) | Self::Exec { .. })
    }

    /// The edit that it makes to the real state, in place of applying a plan.
    pub fn applied_edit(&self) -> Option<&StateEdit> {
        self.as_apply()?.planned.edit.as_ref()
    }

    /// The run's `kind` in the API, in metrics and in logs.
    pub fn name(&self) -> &'static str {
        self.into()
    }

    pub fn as_plan(&self) -> Option<&PlanOperation> {
        if let Self::Plan(plan) = self { Some(plan) } else { None }
    }

    pub fn as_apply(&self) -> Option<&ApplyOperation> {
        if let Self::Apply(apply) = self { Some(apply) } else { None }
    }

    /// The options of the plan that it makes, applies or proves.
    pub fn planned(&self) -> Option<&PlanOperation> {
        match self {
            Self::Plan(planned) | Self::Prove { planned, .. } | Self::Apply(ApplyOperation { planned, .. }) => {
                Some(planned)
            }
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlanOperation {
    pub purpose: Purpose,
    pub destroy: bool,
    pub targets: Vec<String>,
    pub replaces: Vec<String>,
    pub refresh: Refresh,
    /// It is tried on a copy of the state, and the plan is made on that copy. An apply then makes only the edit.
    pub edit: Option<StateEdit>,
    /// The digest of the project's inputs.
    pub inputs: Option<Digest>,
    /// A digest of the variables and the engine that the server gives it.
    pub server_inputs: Option<Digest>,
    /// A digest of everything but `generation` that can make the plan stale.
    #[serde(rename = "basis")]
    pub fingerprint: Digest,
    /// The environment's generation when the plan was asked for.
    pub generation: RunId,
    /// The source from before the change that is planned, for findings to compare with.
    pub before: Option<BlobId>,
    pub ignore_findings: BTreeSet<FindingKind>,
    pub policies: Option<Policies>,
    /// An apply has crashed on this state, so the run also checks whether the state is still locked.
    pub probes_lock: bool,
    /// The state's lineage is not on record, so the run also reads the state.
    pub needs_lineage: bool,
    pub rollback: Option<Rollback>,
}

/// Whether a plan reads the real objects, as a comment asks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Refresh {
    /// As the project's own options have it.
    #[default]
    Usual,
    /// `-refresh=false`.
    Skip,
    /// `-refresh-only`.
    Only,
}

impl PlanOperation {
    /// Whether applying it leaves some of the code's changes unapplied.
    pub fn is_partial(&self) -> bool {
        !self.targets.is_empty() || self.changes_only_state()
    }

    pub fn changes_only_state(&self) -> bool {
        self.refresh == Refresh::Only || self.edit.is_some()
    }

    /// Whether a writer asked for other changes than the code calls for, as with `-target` or `-replace`.
    pub fn is_custom(&self) -> bool {
        self.is_partial() || !self.replaces.is_empty()
    }

    /// A writer's `-target`s, and those that keep a rollback away from other people's objects.
    pub fn all_targets(&self) -> impl Iterator<Item = &String> {
        self.targets.iter().chain(self.rollback.iter().flat_map(|rollback| &rollback.targets))
    }

    /// Whether it reads the real objects even if the project's options say not to.
    pub fn must_refresh(&self) -> bool {
        self.destroy || self.purpose == Purpose::Drift || self.refresh == Refresh::Only
    }

    pub fn covers_all(&self) -> bool {
        self.all_targets().next().is_none() && !self.changes_only_state()
    }

    pub fn is_full_teardown(&self) -> bool {
        self.purpose == Purpose::Teardown && self.destroys_all()
    }

    /// Whether applying it leaves the state empty.
    pub fn destroys_all(&self) -> bool {
        self.destroy && self.covers_all()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Purpose {
    /// What an open pull request proposes.
    #[default]
    Proposal,
    /// Brings a standing environment up to its branch.
    CatchUp,
    /// Undoes what a pull request applied and did not merge.
    #[serde(rename = "take_back")]
    #[strum(serialize = "take_back")]
    Rollback,
    /// Looks for changes made outside the code.
    Drift,
    /// Destroys an environment, to park it or for good.
    Teardown,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ApplyOperation {
    /// The run that made the plan.
    pub plan: RunId,
    pub planned: PlanOperation,
    pub plan_id: PlanId,
    /// From the plan, since the engine counts a replacement as one addition and one deletion.
    pub replacements: usize,
    /// Copied from the plan's result, as are `variables`, `objects` and `destroy_provisioners`.
    pub found_objects: bool,
    pub variables: Vec<String>,
    pub actor: Actor,
    #[serde(default)]
    pub objects: Vec<ObjectChange>,
    #[serde(default)]
    pub destroy_provisioners: BTreeSet<String>,
    /// See [`super::PlanResult::holds_login`].
    #[serde(default)]
    pub renews_login: bool,
    /// The version that made the plan, and that alone can apply it.
    #[serde(default)]
    pub engine_version: Option<Version>,
    /// For a state edit, [`super::TriedEdit::state`].
    #[serde(default)]
    pub tried_on: Option<Digest>,
    /// When the state's last apply before this one ended.
    #[serde(default)]
    pub follows: Option<Timestamp>,
}

/// Who asks for a change to a state.
#[derive(Debug, Display, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[display(rename_all = "lowercase")]
pub enum Actor {
    #[display("user {}", _0.login)]
    Person(User),
    /// `approve: auto` or `approve_teardown: auto`.
    Rule,
    /// Someone with the server's configuration and store.
    Operator,
}
