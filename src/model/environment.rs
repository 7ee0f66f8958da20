//! The record of one state. `decide::lifecycle` holds the rules by which it changes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Digest, Leak, PullNumber, RepoKey, Rules, RunId, RunSource, Sha, StateId, StateLock, StateSummary, Topic,
    UnmergedWork,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Environment {
    #[serde(rename = "address")]
    pub state_id: StateId,
    pub repo: RepoKey,
    pub project: String,
    pub dir: String,
    pub workspace: String,
    /// The pull request that an ephemeral environment belongs to.
    pub pull: Option<PullNumber>,
    pub created_at: Timestamp,
    /// As last read; they go on holding once the entry is gone.
    pub rules: Rules,
    pub depends_on: Vec<StateId>,
    pub condition: Condition,
    /// Changes whenever the state may have: it is the last run that could write to it.
    pub generation: RunId,
    /// The run that may be writing to the state now.
    pub writer: Option<RunId>,
    /// Of the last apply, or until then of the last plan that reached its workspace.
    #[serde(rename = "recipe")]
    pub source: Option<RunSource>,
    pub applied: Option<Applied>,
    /// As last seen. A parked environment keeps its last outputs.
    pub state: StateSummary,
    /// A destroy has run since `state` was seen, and what it left could not be read.
    pub unverified: bool,
    /// Its state held objects before furrow's first apply.
    pub inherited: bool,
    /// Its project was deleted, and its infrastructure kept.
    pub unmanaged: bool,
    /// Parked by a writer or by its `ttl`, so that only `up` brings it back.
    pub asleep: bool,
    /// The branch that a standing environment's project was last seen on.
    pub tracked: Option<String>,
    pub extended_until: Option<Timestamp>,
    /// Where a standing environment's catch-up or teardown is offered.
    #[serde(rename = "steward")]
    pub pending_on: Option<Topic>,
    #[serde(rename = "ending")]
    pub teardown: Option<Teardown>,
    /// One plain phrase for the operator.
    pub waits_for: Option<String>,
    /// What pull requests have applied to it and not merged.
    #[serde(default)]
    pub work: Vec<UnmergedWork>,
    /// What applies left outside the reach of a destroy. The record stays while there is any.
    #[serde(default)]
    pub leaks: Vec<Leak>,
    /// To go back to, if the apply under way turns out to change nothing.
    #[serde(default)]
    pub before_apply: Option<Box<BeforeApply>>,
    /// When a run that may have left the state locked was queued, and when it was found dead.
    #[serde(default, rename = "casualty")]
    pub crashed_run: Option<(Timestamp, Timestamp)>,
    /// The lock that such a run was seen to have left.
    #[serde(default)]
    pub state_lock: Option<StateLock>,
    /// The pull request's head, while a live ephemeral environment is known to match it.
    #[serde(default)]
    pub serves: Option<Sha>,
    /// Counts the row's updates, so that two writers cannot both win.
    #[serde(skip)]
    pub revision: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    /// furrow has applied nothing.
    Planned,
    /// An apply has started, so there may be resources.
    Live,
    /// Destroyed, and seen to be empty.
    Parked,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    pub at: Timestamp,
    pub commit: Sha,
    /// The inputs that the infrastructure matches. `None` after a failed or partial apply.
    pub inputs: Option<Digest>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BeforeApply {
    pub condition: Condition,
    pub inherited: bool,
    #[serde(rename = "recipe")]
    pub source: Option<RunSource>,
    pub had_begun_to_end: bool,
    /// The applying pull request had work here already.
    pub had_work: bool,
}

/// The way down, from the decision to destroy until the environment is parked or dropped.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Teardown {
    pub cause: TeardownReason,
    pub since: Timestamp,
    /// Used in place of the last apply's.
    #[serde(rename = "recipe")]
    pub source: Option<RunSource>,
    /// That recipe is the default branch's, and not a pull request's.
    #[serde(default)]
    pub is_from_default: bool,
    /// A destroy has begun, so it can no longer be called off.
    pub started: bool,
    pub failures: u32,
    /// When to try again by itself. `None` after a failure that will not pass.
    pub retry_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TeardownReason {
    /// Its pull request closed or merged.
    Closed,
    /// Its project was deleted under `on_delete: destroy`.
    Deleted,
    /// An operator's `envs destroy`.
    Operator,
    Expired,
    /// A writer's `destroy`.
    Asked,
}

impl TeardownReason {
    /// Whether the record and the state stay afterwards.
    pub fn parks(self) -> bool {
        matches!(self, Self::Expired | Self::Asked)
    }
}

/// The name under which operators and the forge see an environment.
pub fn label(project: &str, pull: Option<PullNumber>) -> String {
    pull.map_or_else(|| project.to_owned(), |number| format!("{project}/pr-{number}"))
}

impl Environment {
    pub fn is_ephemeral(&self) -> bool {
        self.pull.is_some()
    }

    pub fn label(&self) -> String {
        label(&self.project, self.pull)
    }

    /// Whether it counts towards `max_environments`.
    pub fn takes_room(&self) -> bool {
        self.is_ephemeral() && self.condition == Condition::Live
    }

    pub fn may_hold_resources(&self) -> bool {
        self.condition == Condition::Live || self.state.resource_count > 0
    }

    pub fn work_of(&self, pull: Option<PullNumber>) -> Option<&UnmergedWork> {
        self.work.iter().find(|work| Some(work.pull) == pull)
    }

    /// Every recipe whose source must stay in the store.
    pub fn sources(&self) -> impl Iterator<Item = &RunSource> {
        let earlier = self.before_apply.iter().flat_map(|before| &before.source);
        self.source.iter().chain(self.teardown.iter().flat_map(|teardown| &teardown.source)).chain(earlier)
    }

    pub fn is_terminating(&self) -> bool {
        self.teardown.as_ref().is_some_and(|teardown| !teardown.cause.parks())
    }

    /// The subject whose pass looks after it.
    pub fn owner(&self) -> Option<Topic> {
        self.pull.map(Topic::Pull).or_else(|| self.pending_on.clone())
    }

    pub fn expires_at(&self) -> Option<Timestamp> {
        let applied = self.applied.as_ref().filter(|_| self.is_ephemeral() && self.condition == Condition::Live)?;
        Some(applied.at + self.rules.ttl?).max(self.extended_until)
    }

    /// What it waits for. The record may know better than `waits_for`, since the service may be stopped.
    pub fn awaited(&self) -> Option<&str> {
        let has_failed = self.teardown.as_ref().is_some_and(|teardown| teardown.failures > 0);
        let own = self.writer.as_ref().map(|_| "the engine").or(has_failed.then_some("a retry: the teardown failed"));
        let leaks = (!self.leaks.is_empty() && self.writer.is_none()).then_some("a writer: objects were left behind");
        leaks.or(self.waits_for.as_deref()).or(own)
    }

    /// Its place in the lifecycle, in one word.
    pub fn phase(&self) -> &'static str {
        match self.condition {
            _ if self.is_terminating() => "terminating",
            _ if self.writer.is_some() => "applying",
            _ if self.unmanaged => "unmanaged",
            _ if self.teardown.is_some() => "parking",
            Condition::Planned => "planned",
            Condition::Live => "live",
            Condition::Parked => "parked",
        }
    }
}
