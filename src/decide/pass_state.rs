//! The records with the changes that a pass has made so far, and the queries that the stages share.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::facts::Facts;
use super::lifecycle::Environment;
use super::records::{Records, Writes};
use crate::model::{
    CommandRequest, CommandState, Digest, Operation, PlanId, PullNumber, Run, RunId, StateId, SubjectState,
    UnmergedWork,
};

pub struct PassState<'a> {
    pub facts: &'a Facts,
    pub subject_state: SubjectState,
    pub environments: BTreeMap<StateId, Environment>,
    pub locks: BTreeMap<StateId, PullNumber>,
    /// This subject's runs on each state, oldest first.
    pub runs: BTreeMap<StateId, Vec<Rc<Run>>>,
    /// Runs that may be writing to a state, on a replica that cannot be reached.
    pub unreachable_runs: BTreeSet<RunId>,
    /// The states that unanswered `apply` commands have yet to get to.
    pub approved: BTreeSet<StateId>,
    /// The records as the store has them, without the runs.
    pub stored: Records,
}

impl<'a> PassState<'a> {
    pub fn new(facts: &'a Facts, mut stored: Records) -> Self {
        let mut runs: BTreeMap<StateId, Vec<Rc<Run>>> = BTreeMap::new();
        for run in std::mem::take(&mut stored.runs) {
            runs.entry(run.state_id.clone()).or_default().push(Rc::new(run));
        }
        let mut state = Self {
            facts,
            approved: BTreeSet::new(),
            subject_state: stored.subject_state.clone(),
            environments: stored.environments.clone(),
            locks: stored.locks.clone(),
            runs,
            unreachable_runs: stored.unreachable_runs.clone(),
            stored,
        };
        state.approved = state.left_by(facts.commands.iter().map(|pending| &pending.request));
        state
    }

    /// The states that these commands have approved, and not begun to apply.
    pub fn left_by<'r>(&self, requests: impl Iterator<Item = &'r CommandRequest>) -> BTreeSet<StateId> {
        let mut left = BTreeSet::new();
        for request in requests {
            let CommandState::Applying { state_ids, .. } = &request.state else { continue };
            let is_its_apply = |run: &Rc<Run>| run.requested_by == Some(request.id) && run.as_apply().is_some();
            left.extend(state_ids.iter().filter(|state_id| !self.runs_on(state_id).any(is_its_apply)).cloned());
        }
        left
    }

    /// Adds to `writes` everything that differs from the store.
    pub fn save_to(self, writes: &mut Writes) {
        let stored = self.stored;
        writes.change_environments(&stored.environments, self.environments);
        writes.locks_freed =
            stored.locks.keys().filter(|state_id| !self.locks.contains_key(*state_id)).cloned().collect();
        writes.locks_taken =
            self.locks.into_iter().filter(|(state_id, _)| !stored.locks.contains_key(state_id)).collect();
        writes.subject_state = (self.subject_state != stored.subject_state).then_some(self.subject_state);
    }

    /// The environments that this subject owns. See [`Environment::owner`].
    pub fn owned(&self) -> impl Iterator<Item = &Environment> {
        self.environments.values().filter(|environment| environment.owner().as_ref() == Some(&self.facts.subject.topic))
    }

    pub fn owned_state_ids(&self) -> Vec<StateId> {
        self.owned().map(|environment| environment.state_id.clone()).collect()
    }

    pub fn holds_lock(&self, state_id: &StateId) -> bool {
        self.locks.get(state_id).is_some_and(|holder| Some(*holder) == self.facts.number())
    }

    pub fn held_locks(&self) -> Vec<StateId> {
        self.locks.keys().filter(|state_id| self.holds_lock(state_id)).cloned().collect()
    }

    /// The pull request that holds a state's lock, unless it is this one.
    pub fn other_holder(&self, state_id: &StateId) -> Option<PullNumber> {
        self.locks.get(state_id).copied().filter(|holder| Some(*holder) != self.facts.number())
    }

    /// Whether the pull request's own code may run.
    pub fn may_plan_head(&self) -> bool {
        self.facts.is_trusted()
            || self.facts.head().is_some_and(|head| self.subject_state.trusted_head.as_ref() == Some(head))
    }

    pub fn all_runs(&self) -> impl Iterator<Item = &Rc<Run>> {
        self.runs.values().flatten()
    }

    /// Newest first.
    pub fn runs_on(&self, state_id: &StateId) -> impl Iterator<Item = &Rc<Run>> + use<'_> {
        self.runs.get(state_id).into_iter().flatten().rev()
    }

    pub fn run(&self, state_id: &StateId, id: &RunId) -> Option<&Rc<Run>> {
        self.runs_on(state_id).find(|run| run.id == *id)
    }

    pub fn last_plan(&self, state_id: &StateId) -> Option<&Rc<Run>> {
        self.runs_on(state_id).find(|run| run.as_plan().is_some())
    }

    pub fn last_apply(&self, state_id: &StateId) -> Option<&Rc<Run>> {
        self.runs_on(state_id).find(|run| run.as_apply().is_some())
    }

    /// The last apply on each state.
    pub fn last_applies(&self) -> impl Iterator<Item = &Rc<Run>> {
        self.runs.keys().filter_map(|state_id| self.last_apply(state_id))
    }

    pub fn last_read(&self, state_id: &StateId) -> Option<&Rc<Run>> {
        self.runs_on(state_id).find(|run| matches!(run.operation, Operation::ReadOutputs { .. }))
    }

    pub fn is_busy(&self) -> bool {
        self.all_runs().any(|run| run.is_active())
    }

    pub fn is_unreachable(&self, run: &Run) -> bool {
        self.unreachable_runs.contains(&run.id)
    }

    pub fn is_cancelled_by_writer(&self, run: &Run) -> bool {
        self.subject_state.cancelled_by_writer.contains(&run.id)
    }

    /// The id of the current plans.
    pub fn plan_id(&self) -> Option<&PlanId> {
        self.subject_state.plan_set.as_ref().map(|plan_set| &plan_set.id)
    }

    /// Whether a policy approver has accepted the policy failures of a state's plan, under the current id.
    pub fn is_overridden(&self, state_id: &StateId) -> bool {
        self.subject_state.plan_set.as_ref().is_some_and(|plan_set| plan_set.overridden.contains_key(state_id))
    }

    /// Whether the last apply, however it ended, was of a plan with this fingerprint.
    pub fn was_tried(&self, state_id: &StateId, fingerprint: &Digest) -> bool {
        self.last_apply(state_id)
            .and_then(|last| last.as_apply())
            .is_some_and(|last| last.planned.fingerprint == *fingerprint)
    }

    /// Whether an apply of this plan has been queued.
    pub fn was_started(&self, state_id: &StateId, plan: &RunId) -> bool {
        self.runs_on(state_id).filter_map(|run| run.as_apply()).any(|apply| apply.plan == *plan)
    }

    /// What this pull request has applied to a state, and not merged.
    pub fn own_work(&self, state_id: &StateId) -> Option<&UnmergedWork> {
        self.environments.get(state_id)?.work_of(self.facts.subject.topic.pull())
    }
}
