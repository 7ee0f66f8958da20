//! What a subject wants of each project, whatever has been run so far.

mod proposed;
mod recorded;
mod take_back;

use std::collections::BTreeSet;

use self::recorded::{catch_up, drift, follower, left_over, teardown};
pub(super) use self::take_back::is_still_proposed;
use self::take_back::{is_reverted, take_back};
use super::dependants::dependants;
use super::draft::PassState;
use super::inputs::{Awaited, Lack, Reading};
use super::target::{Approval, PlanSpec};
use crate::model::{Environment, LocatedProject, PullNumber, StateId, Topic};

/// The word for a deleted project whose infrastructure stays.
pub(super) const KEPT: &str = "deleted, and kept";

pub(super) struct DesiredProject {
    pub project: String,
    pub dir: String,
    pub workspace: String,
    /// `None` if its state cannot be located.
    pub state_id: Option<StateId>,
    pub standing: bool,
    pub goal: Goal,
    pub notes: Vec<String>,
    /// Why an open pull request plans it.
    pub reason: Option<Reason>,
    pub takes_inputs: bool,
}

pub(super) enum Reason {
    /// Its inputs are not those on the base.
    Changed,
    AppliedHere,
    /// This ephemeral dependant needs it in its own environment.
    NeededBy(String),
    /// This upstream project's apply changed an output that it takes.
    FedBy(String),
}

pub(super) enum Goal {
    Plan(Box<PlanSpec>),
    /// It is planned once its upstream outputs have been read.
    Read(Vec<Reading>),
    /// Verify that its state is empty, and drop it.
    Cleanup,
    /// It cannot be planned until someone changes something. Markdown.
    Fault(String),
    /// It goes on by itself later.
    Wait(Wait),
    /// There is nothing to do. The word says why.
    Rest(&'static str),
}

pub(super) enum Wait {
    /// For a writer to let this head be planned.
    Trust,
    /// For these live environments to go first.
    Dependants(Vec<String>),
    Lock(PullNumber),
    Upstream(Awaited),
}

impl DesiredProject {
    fn for_site(located: &LocatedProject, goal: Goal) -> Self {
        let entry = &located.entry;
        Self {
            project: entry.name.clone(),
            dir: entry.dir.clone(),
            workspace: located.location.as_ref().map_or(&entry.workspace, |location| &location.workspace).clone(),
            state_id: located.state_id().cloned(),
            standing: !entry.ephemeral,
            goal,
            notes: Vec::new(),
            reason: None,
            takes_inputs: !entry.inputs.is_empty(),
        }
    }

    pub fn for_record(environment: &Environment, goal: Goal) -> Self {
        Self {
            project: environment.project.clone(),
            dir: environment.dir.clone(),
            workspace: environment.workspace.clone(),
            state_id: Some(environment.state_id.clone()),
            standing: !environment.is_ephemeral(),
            goal,
            notes: Vec::new(),
            reason: None,
            takes_inputs: false,
        }
    }

    fn noting(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        self.notes.extend(notes);
        self
    }

    pub fn is_blocked(&self) -> bool {
        matches!(self.goal, Goal::Wait(Wait::Dependants(_) | Wait::Lock(_) | Wait::Upstream(_)))
    }

    pub fn spec(&self) -> Option<&PlanSpec> {
        match &self.goal {
            Goal::Plan(spec) => Some(spec),
            _ => None,
        }
    }
}

/// The first want for a state wins, so an ending goes before anything else.
pub(super) fn of(pass: &PassState) -> Vec<DesiredProject> {
    let facts = pass.facts;
    let mut wants: Vec<DesiredProject> = pass.kept().filter_map(|environment| teardown(pass, environment)).collect();
    if let (Some(merged), Some(base)) = (facts.merged_tree(), &facts.base) {
        wants.extend(proposed::of(pass, merged, base));
    }
    if facts.merged_tree().is_some() || facts.is_closed() {
        let is_owed = |state_id: &&StateId| pass.holds_lock(state_id) || is_reverted(pass, state_id);
        let held = pass.held_locks();
        let owed: BTreeSet<_> = held.iter().chain(pass.runs.keys()).filter(is_owed).collect();
        wants.extend(owed.into_iter().filter_map(|state_id| take_back(pass, pass.environments.get(state_id)?)));
    }
    wants.extend(pass.kept().filter_map(|environment| catch_up(pass, environment).or_else(|| left_over(environment))));
    if let Some(base) = facts.base.as_ref().filter(|_| !facts.is_open()) {
        wants.extend(base.standing().filter_map(|(located, location)| follower(pass, base, located, location)));
    }
    if let Topic::Drift(state_id) = &facts.subject.topic {
        wants.extend(pass.environments.get(state_id).and_then(|environment| drift(pass, environment)));
    }
    let mut seen = BTreeSet::new();
    wants.retain(|desired| desired.state_id.clone().is_none_or(|state_id| seen.insert(state_id)));
    wants
}

/// Plans, unless something must go first.
fn pursue(pass: &PassState, state_id: &StateId, mut spec: PlanSpec) -> Goal {
    if !pass.facts.settings.apply {
        spec.approval = Approval::Never;
    }
    if let Some(why) = pass.why_out_of_reach(state_id, &spec.source.storage) {
        return Goal::Fault(why);
    }
    let is_proposed = pass.facts.is_open() && spec.located.is_some();
    let dependants = if spec.destroy { dependants(pass, state_id) } else { Vec::new() };
    match pass.other_holder(state_id) {
        _ if is_proposed && !pass.may_plan_head() => Goal::Wait(Wait::Trust),
        _ if !dependants.is_empty() => Goal::Wait(Wait::Dependants(dependants)),
        Some(holder) if !is_proposed => Goal::Wait(Wait::Lock(holder)),
        _ => match spec.lack.take() {
            None => Goal::Plan(Box::new(spec)),
            Some(Lack::Unread(readings)) => Goal::Read(readings),
            Some(Lack::Awaited(awaited)) => Goal::Wait(Wait::Upstream(awaited)),
            Some(Lack::Fault(why)) => Goal::Fault(why),
        },
    }
}
