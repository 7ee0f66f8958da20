//! An environment's record, and the queries on it.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::decide::facts::{Facts, Presence, ProjectTree};
use crate::model::{
    Digest, Entry, Leak, Operation, PlanOperation, PullNumber, RepoKey, Rules, Run, RunId, RunSource, Sha, StateId,
    StateLock, StateSummary, Topic, UnmergedWork, Verdict,
};

const LONGEST_EXPIRY_WARNING: Duration = Duration::from_secs(24 * 3600);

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
    /// The project's rules as last read. They still hold once the project is deleted.
    pub rules: Rules,
    pub depends_on: Vec<StateId>,
    pub(super) state: EnvironmentState,
    #[serde(rename = "condition")]
    pub(super) resources: Resources,
    /// The last run that could write to the state. A plan made under another generation is stale.
    pub generation: RunId,
    /// The run that may be writing to the state now.
    pub writer: Option<RunId>,
    /// The source of the last apply. Before the first apply, that of the last plan that created the workspace.
    #[serde(rename = "recipe")]
    pub source: Option<RunSource>,
    pub applied: Option<Applied>,
    /// The last apply, if it failed and nothing has made up for that. A teardown counts its own failures.
    #[serde(default)]
    pub failed_apply: Option<FailedApply>,
    /// What the engine's state held when furrow last read it. A parked environment keeps its last outputs.
    pub last_seen: StateSummary,
    /// The state's lineage as a plan last saw it, which is known even if furrow has applied nothing.
    #[serde(default)]
    pub planned_lineage: Option<String>,
    /// How many objects a plan last saw in the state. `last_seen` has only what furrow's own changes left there.
    #[serde(default)]
    pub planned_count: Option<usize>,
    /// A destroy has run since `last_seen`, and the state could not be read afterwards.
    pub unverified: bool,
    /// Its state held objects before furrow's first apply.
    pub inherited: bool,
    /// The branch that a standing environment's project was last seen on.
    pub tracked: Option<String>,
    pub extended_until: Option<Timestamp>,
    /// The pull request or drift issue that has a standing environment's catch-up or teardown plan.
    #[serde(rename = "steward")]
    pub pending_on: Option<Topic>,
    /// The generation at which the plan on `pending_on` was seen to have changes.
    #[serde(default)]
    pub behind_at: Option<RunId>,
    /// Some of the addresses that that plan changes.
    #[serde(default)]
    pub behind_in: BTreeSet<String>,
    /// The pull requests that wait for its lock while they hold another.
    #[serde(default)]
    pub lock_waiters: BTreeSet<PullNumber>,
    /// A phrase for `furrow envs` and the dashboard, such as "approval of plan 3f9a1c2b".
    pub waits_for: Option<String>,
    /// What pull requests have applied to it and not merged.
    pub work: Vec<UnmergedWork>,
    /// Objects that an apply made and a destroy would not remove. The record stays while there are any.
    #[serde(default)]
    pub leaks: Vec<Leak>,
    /// The values to restore if the running apply turns out to have changed nothing.
    pub(super) before_apply: Option<Box<BeforeApply>>,
    /// The time in which a crashed apply may have locked the state: from when it was queued until it was found dead.
    #[serde(rename = "casualty")]
    pub crashed_run: Option<(Timestamp, Timestamp)>,
    /// The backend's lock that the crashed run was seen to have left.
    pub state_lock: Option<StateLock>,
    /// The pull request's head, while a live preview is known to match it.
    pub serves: Option<Sha>,
    /// Counts the row's updates, so that two writers cannot both win.
    #[serde(skip)]
    pub revision: i64,
}

/// What furrow is to do with an environment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EnvironmentState {
    /// It follows its project's code.
    Managed,
    /// Its project was deleted under `on_delete: keep`, so its infrastructure is left alone.
    Unmanaged,
    /// It is being destroyed, or its destroy plan waits for approval.
    TearingDown(Box<Teardown>),
    /// `furrow destroy` or its `ttl` destroyed it, and only `furrow up` brings it back.
    Parked,
}

/// What furrow has done to the infrastructure so far.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Resources {
    /// furrow has applied nothing.
    Planned,
    /// An apply has started, so resources may exist.
    Live,
    /// Destroyed, and the state was seen to be empty.
    #[serde(rename = "parked")]
    Destroyed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    pub at: Timestamp,
    pub commit: Sha,
    /// The digest of the inputs that the infrastructure matches. `None` after a failed or partial apply.
    pub inputs: Option<Digest>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FailedApply {
    pub run: RunId,
    pub topic: Topic,
    pub verdict: Verdict,
    pub at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct BeforeApply {
    pub resources: Resources,
    pub inherited: bool,
    pub source: Option<RunSource>,
    pub teardown_had_started: bool,
    /// The applying pull request had unmerged work here already.
    pub had_work: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Teardown {
    #[serde(rename = "cause")]
    pub reason: TeardownReason,
    pub since: Timestamp,
    /// The source that `destroy --from` chose, in place of the last apply's.
    #[serde(rename = "recipe")]
    pub source: Option<RunSource>,
    /// That source is the default branch's, and not a pull request's.
    #[serde(default)]
    pub is_from_default: bool,
    /// If the teardown is called off, the environment is parked again.
    pub was_parked: bool,
    /// A destroy has begun, so the teardown can no longer be called off.
    pub started: bool,
    pub failures: u32,
    /// When furrow tries again by itself. `None` after a failure that needs a person.
    pub retry_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TeardownReason {
    /// Its pull request closed or merged.
    Closed,
    /// Its project was deleted under `on_delete: destroy`.
    Deleted,
    /// Its `label` was taken off the pull request.
    Unlabelled,
    /// `furrow envs destroy`.
    Operator,
    /// Its `ttl` has passed.
    Expired,
    /// A `furrow destroy` comment.
    Asked,
}

impl TeardownReason {
    /// Whether the record and the state stay afterwards.
    pub fn parks(self) -> bool {
        matches!(self, Self::Expired | Self::Asked)
    }
}

impl Teardown {
    /// Whether furrow may try it now, without a new `furrow destroy`.
    pub fn may_try(&self, now: Timestamp) -> bool {
        self.failures == 0 || self.retry_at.is_some_and(|at| at <= now)
    }
}

/// The name under which operators and the forge see an environment, such as `web/pr-7`.
pub fn label(project: &str, pull: Option<PullNumber>) -> String {
    pull.map_or_else(|| project.to_owned(), |number| format!("{project}/pr-{number}"))
}

impl Environment {
    pub fn state(&self) -> &EnvironmentState {
        &self.state
    }

    pub fn teardown(&self) -> Option<&Teardown> {
        if let EnvironmentState::TearingDown(teardown) = &self.state { Some(teardown) } else { None }
    }

    pub fn is_tearing_down(&self) -> bool {
        self.teardown().is_some()
    }

    pub fn is_parked(&self) -> bool {
        self.state == EnvironmentState::Parked
    }

    pub fn is_unmanaged(&self) -> bool {
        self.state == EnvironmentState::Unmanaged
    }

    /// Whether its state is or was that of another project than this one. A pull request's plan alone makes no claim.
    pub fn is_of_another(&self, entry: &Entry) -> bool {
        let is_claimed = !self.is_only_planned() || self.tracked.is_some() || self.is_unmanaged();
        is_claimed && (&self.project, &self.dir) != (&entry.name, &entry.dir)
    }

    /// Whether its teardown ends with the record dropped.
    pub fn is_terminating(&self) -> bool {
        self.teardown().is_some_and(|teardown| !teardown.reason.parks())
    }

    pub fn is_only_planned(&self) -> bool {
        self.resources == Resources::Planned
    }

    pub fn is_live(&self) -> bool {
        self.resources == Resources::Live
    }

    pub fn is_destroyed(&self) -> bool {
        self.resources == Resources::Destroyed
    }

    pub fn is_ephemeral(&self) -> bool {
        self.pull.is_some()
    }

    pub fn label(&self) -> String {
        label(&self.project, self.pull)
    }

    /// Live previews count towards `max_environments`, and expire.
    pub fn is_live_preview(&self) -> bool {
        self.is_ephemeral() && self.is_live()
    }

    pub fn may_hold_resources(&self) -> bool {
        self.is_live() || self.last_seen.resource_count > 0
    }

    /// How many objects its state was last seen to hold. `None` if furrow has not seen it.
    pub fn resource_count(&self) -> Option<usize> {
        let was_read = self.last_seen.lineage.is_some() || self.is_destroyed() || self.is_ephemeral();
        self.planned_count.or(was_read.then_some(self.last_seen.resource_count))
    }

    /// Whether no run has written to the state since this plan was asked for.
    pub fn is_as_planned(&self, plan: &PlanOperation) -> bool {
        plan.generation == self.generation && self.writer.is_none()
    }

    /// The subject that has merged changes which are not applied, if `plan` makes one of them. They may have been
    /// applied by hand since, which moves no generation.
    pub fn unapplied_on(&self, plan: &Run) -> Option<&Topic> {
        let is_behind = self.behind_at.as_ref() == Some(&self.generation)
            && plan.objects().iter().any(|object| self.behind_in.contains(&object.address));
        self.pending_on.as_ref().filter(|_| is_behind)
    }

    /// Whether its state is empty, but leaked objects may still exist.
    pub fn has_only_leaks(&self) -> bool {
        !self.leaks.is_empty() && !self.may_hold_resources()
    }

    pub fn work_of(&self, pull: Option<PullNumber>) -> Option<&UnmergedWork> {
        self.work.iter().find(|work| Some(work.pull) == pull)
    }

    /// Every run source that the store must keep for this environment.
    pub fn sources(&self) -> impl Iterator<Item = &RunSource> {
        let earlier = self.before_apply.iter().flat_map(|before| &before.source);
        self.source.iter().chain(self.teardown_source()).chain(earlier)
    }

    pub fn teardown_source(&self) -> Option<&RunSource> {
        self.teardown().and_then(|teardown| teardown.source.as_ref()).or(self.source.as_ref())
    }

    /// Whether [`Self::teardown_source`] has passed the gate before, or is a branch's own code.
    pub fn has_approved_code(&self) -> bool {
        // Only an apply gives an ephemeral environment's source a bundle.
        let applied = self.source.as_ref().filter(|source| source.bundle.is_some());
        match self.teardown().and_then(|teardown| Some((teardown, teardown.source.as_ref()?))) {
            Some((teardown, newer)) => {
                teardown.is_from_default
                    || applied.is_some_and(|applied| {
                        RunSource { bundle: None, known_as: newer.known_as.clone(), ..applied.clone() } == *newer
                    })
            }
            None => applied.is_some() || !self.is_ephemeral(),
        }
    }

    /// The subject that plans for it: a preview's pull request, or the one that a standing environment is pending on.
    pub fn owner(&self) -> Option<Topic> {
        self.pull.map(Topic::Pull).or_else(|| self.pending_on.clone())
    }

    pub fn expires_at(&self) -> Option<Timestamp> {
        let applied = self.applied.as_ref().filter(|_| self.is_live_preview())?;
        Some(applied.at + self.rules.ttl?).max(self.extended_until)
    }

    /// A quarter of the `ttl` before it expires, and at most a day.
    pub fn expiry_warning_at(&self) -> Option<Timestamp> {
        self.expires_at()?.checked_sub((self.rules.ttl?.duration() / 4).min(LONGEST_EXPIRY_WARNING)).ok()
    }

    /// Whether the infrastructure is known to match the inputs with this digest.
    pub fn matches(&self, inputs: &Digest) -> bool {
        self.applied.as_ref().is_some_and(|applied| applied.inputs.as_ref() == Some(inputs))
    }

    /// Whether furrow never created a workspace for it, so that there is nothing to clean up.
    pub fn has_no_trace(&self) -> bool {
        !self.is_live() && self.writer.is_none() && self.leaks.is_empty() && self.teardown_source().is_none()
    }

    /// Whether `seen` is empty or has another lineage, though furrow recorded resources in the state. A destroy on it
    /// would succeed and remove nothing, or remove the wrong things.
    pub fn is_state_lost(&self, seen: &StateSummary) -> bool {
        let is_emptied = seen.resource_count == 0 && !self.unverified;
        self.last_seen.resource_count > 0 && (seen.lineage != self.last_seen.lineage || is_emptied)
    }

    pub fn lineage(&self) -> Option<&String> {
        self.last_seen.lineage.as_ref().or(self.planned_lineage.as_ref())
    }

    /// Another environment that is in use, and whose state has the lineage of `seen`. A copy of a state lists the same
    /// objects, so destroying either would destroy both.
    pub fn twin_in_use<'a>(&self, seen: &StateSummary, mut all: impl Iterator<Item = &'a Self>) -> Option<&'a Self> {
        let lineage = seen.lineage.as_ref().filter(|_| seen.resource_count > 0)?;
        all.find(|other| {
            other.state_id != self.state_id
                && other.state == EnvironmentState::Managed
                && !other.is_destroyed()
                && other.lineage() == Some(lineage)
        })
    }

    /// Whether `tree` still has its project.
    pub fn presence_in<'t>(&self, tree: &'t ProjectTree) -> Presence<'t> {
        tree.presence(&self.state_id, &self.project, &self.dir, &self.workspace)
    }

    /// Whether the pull request has merged into this standing environment's branch, so that its work is now the
    /// branch's.
    pub fn has_landed(&self, facts: &Facts) -> bool {
        let base = facts.base.as_ref().filter(|base| base.branch == facts.default.branch_of(&self.rules));
        facts.is_merged() && base.is_some_and(|base| self.tracked.is_some() || base.at(&self.state_id).is_some())
    }

    /// The last step of a teardown. The workspace stays while leaked objects may yet be imported into it.
    pub fn cleanup(&self) -> Operation {
        Operation::Cleanup { delete_state: self.rules.delete_state && self.leaks.is_empty() }
    }

    /// Its `state` in `furrow envs`, the API and metrics.
    pub fn phase(&self) -> &'static str {
        match (&self.state, self.resources) {
            _ if self.is_terminating() => "terminating",
            _ if self.writer.is_some() => "applying",
            (EnvironmentState::Unmanaged, _) => "unmanaged",
            (EnvironmentState::TearingDown(_), _) => "parking",
            (_, Resources::Planned) => "planned",
            (_, Resources::Live) => "live",
            (_, Resources::Destroyed) => "parked",
        }
    }
}
