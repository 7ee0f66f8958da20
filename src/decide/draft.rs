//! The working copy that a decision edits. What differs from the records at the end is written.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::gate::{self, Chore, Refusal};
use super::speech::notes;
use super::{Facts, lifecycle};
use crate::model::{
    Actor, AuditEntry, Checkout, CommandRequest, CommandState, CommentId, Content, Digest, Environment, LocatedProject,
    Message, Operation, PullNumber, Records, Run, RunId, RunSource, StateId, StateStorage, SubjectState, UnmergedWork,
    Writes,
};

pub(super) struct PassState<'a> {
    pub facts: &'a Facts,
    pub subject_state: SubjectState,
    pub environments: BTreeMap<StateId, Environment>,
    pub locks: BTreeMap<StateId, PullNumber>,
    pub commands: Vec<CommandRequest>,
    /// Each state's runs, oldest first.
    pub runs: BTreeMap<StateId, Vec<Rc<Run>>>,
    pub sources: Vec<Checkout>,
    /// All but what `into_writes` derives.
    pub writes: Writes,
    pub read: Records,
    ids_made: u32,
}

impl<'a> PassState<'a> {
    pub fn new(facts: &'a Facts, mut read: Records) -> Self {
        let mut runs: BTreeMap<StateId, Vec<Rc<Run>>> = BTreeMap::new();
        for run in std::mem::take(&mut read.runs) {
            runs.entry(run.state_id.clone()).or_default().push(Rc::new(run));
        }
        Self {
            facts,
            subject_state: read.subject_state.clone(),
            environments: read.environments.clone(),
            locks: read.locks.clone(),
            commands: std::mem::take(&mut read.commands),
            runs,
            sources: Vec::new(),
            writes: Writes::default(),
            read,
            ids_made: 0,
        }
    }

    pub fn into_writes(mut self) -> Writes {
        let (environments, dropped) = environment_writes(&self.read.environments, self.environments);
        self.writes.environments = environments;
        self.writes.dropped = dropped;
        self.writes.locks_freed =
            self.read.locks.keys().filter(|state_id| !self.locks.contains_key(*state_id)).cloned().collect();
        self.writes.locks_taken =
            self.locks.into_iter().filter(|(state_id, _)| !self.read.locks.contains_key(state_id)).collect();
        self.writes.subject_state = (self.subject_state != self.read.subject_state).then_some(self.subject_state);
        self.writes.commands = self.commands;
        self.writes
    }

    pub fn new_id(&mut self, digits: usize) -> String {
        self.ids_made += 1;
        Digest::of(&(&self.facts.seed, self.ids_made)).prefix(digits)
    }

    /// The environments that this subject looks after.
    pub fn kept(&self) -> impl Iterator<Item = &Environment> {
        self.environments.values().filter(|environment| environment.owner().as_ref() == Some(&self.facts.subject.topic))
    }

    pub fn owned_state_ids(&self) -> Vec<StateId> {
        self.kept().map(|environment| environment.state_id.clone()).collect()
    }

    pub fn edit(&mut self, state_id: &StateId, change: impl FnOnce(&mut Environment)) {
        self.environments.get_mut(state_id).map(change);
    }

    pub fn holds_lock(&self, state_id: &StateId) -> bool {
        self.locks.get(state_id).is_some_and(|holder| Some(*holder) == self.facts.number())
    }

    pub fn held_locks(&self) -> Vec<StateId> {
        self.locks.keys().filter(|state_id| self.holds_lock(state_id)).cloned().collect()
    }

    pub fn other_holder(&self, state_id: &StateId) -> Option<PullNumber> {
        self.locks.get(state_id).copied().filter(|holder| Some(*holder) != self.facts.number())
    }

    /// Whether the pull request's own code may run.
    pub fn may_plan_head(&self) -> bool {
        self.facts.is_trusted()
            || self.facts.pull().is_some_and(|pull| self.subject_state.granted.as_ref() == Some(&pull.head))
    }

    /// Newest first.
    pub fn runs_on(&self, state_id: &StateId) -> impl Iterator<Item = &Rc<Run>> + use<'_> {
        self.runs.get(state_id).into_iter().flatten().rev()
    }

    pub fn last_plan(&self, state_id: &StateId) -> Option<&Rc<Run>> {
        self.runs_on(state_id).find(|run| run.as_plan().is_some())
    }

    pub fn last_apply(&self, state_id: &StateId) -> Option<&Rc<Run>> {
        self.runs_on(state_id).find(|run| run.as_apply().is_some())
    }

    pub fn is_busy(&self) -> bool {
        self.runs.values().flatten().any(|run| run.is_active())
    }

    pub fn last_read(&self, state_id: &StateId) -> Option<&Rc<Run>> {
        self.runs_on(state_id).find(|run| matches!(run.operation, Operation::Read { .. }))
    }

    /// Whether it may be going on, on a replica that no longer answers.
    pub fn is_silent(&self, run: &Run) -> bool {
        self.read.silent.contains(&run.id) && !self.writes.abandoned.contains(&run.id)
    }

    /// Whether an approver has accepted the policy failures of a state's plan, under the current id.
    pub fn is_overridden(&self, state_id: &StateId) -> bool {
        self.subject_state.plan_set.as_ref().is_some_and(|plan_set| plan_set.overridden.contains_key(state_id))
    }

    pub fn read_outputs_again(&mut self) {
        self.subject_state.reads_after = self.subject_state.runs_made;
    }

    /// Why no run may be made on a state, in Markdown.
    pub fn why_out_of_reach(&self, state_id: &StateId, home: &StateStorage) -> Option<String> {
        let has_no_home = *home == StateStorage::Local && !self.facts.settings.allows_local_state;
        has_no_home.then(notes::local_state).or_else(|| self.read.foreign.contains(state_id).then(notes::foreign_state))
    }

    /// Makes sure that a project has a record and its source is stored. Both come before its first
    /// run, which makes the workspace.
    pub fn prepare(&mut self, located: &LocatedProject, upstream: &[StateId]) {
        let facts = self.facts;
        self.sources.push(located.root.checkout.clone());
        let Some(location) =
            located.location.as_ref().ok().filter(|own| !self.environments.contains_key(&own.state_id))
        else {
            return;
        };
        let (rules, generation) = (facts.default.rules_for(located), RunId(self.new_id(20)));
        let home = facts
            .base
            .as_ref()
            .filter(|base| !located.entry.ephemeral && base.branch == facts.default.branch_of(&rules));
        let mut environment =
            lifecycle::begin(&facts.subject.repo, located, location, facts.number(), rules, generation, facts.now);
        environment.tracked = home.filter(|base| base.at(&location.state_id).is_some()).map(|base| base.branch.clone());
        environment.depends_on = upstream.to_vec();
        self.environments.insert(location.state_id.clone(), environment);
    }

    /// Whether the last apply, however it ended, was of a plan on this basis.
    pub fn was_tried(&self, state_id: &StateId, fingerprint: &Digest) -> bool {
        self.last_apply(state_id)
            .and_then(|last| last.as_apply())
            .is_some_and(|last| last.planned.fingerprint == *fingerprint)
    }

    pub fn was_started(&self, state_id: &StateId, plan: &RunId) -> bool {
        self.runs_on(state_id).filter_map(|run| run.as_apply()).any(|apply| apply.plan == *plan)
    }

    pub fn add_run(
        &mut self,
        state_id: &StateId,
        project: &str,
        operation: Operation,
        source: RunSource,
        request: Option<CommentId>,
    ) -> Rc<Run> {
        self.subject_state.runs_made += 1;
        let run = Rc::new(Run {
            id: RunId(self.new_id(20)),
            subject: self.facts.subject.clone(),
            sequence: self.subject_state.runs_made,
            state_id: state_id.clone(),
            project: project.to_owned(),
            created_at: self.facts.now,
            requested_by: request,
            operation,
            source,
            leaks: self.environments.get(state_id).map(|environment| environment.leaks.clone()).unwrap_or_default(),
            outcome: None,
        });
        self.writes.runs.push(Run::clone(&run));
        self.runs.entry(state_id.clone()).or_default().push(run.clone());
        run
    }

    /// Takes a chore to the gate, and queues it if it passes.
    pub fn start_chore(
        &mut self,
        state_id: &StateId,
        chore: Chore,
        actor: Actor,
        request: Option<CommentId>,
    ) -> Result<(), Refusal> {
        let (key, environment) = (Digest(self.new_id(32)), self.environments[state_id].clone());
        let (operation, source) =
            gate::pass_chore(chore, &environment, self.facts.settings.apply, (actor, key), &mut self.writes.audit)?;
        let run = self.add_run(state_id, &environment.project, operation, source, request);
        self.edit(state_id, |environment| lifecycle::start(environment, &run, None));
        Ok(())
    }

    /// What this pull request has applied to a state, and not merged.
    pub fn own_work(&self, state_id: &StateId) -> Option<&UnmergedWork> {
        self.environments.get(state_id)?.work_of(self.facts.subject.topic.pull())
    }

    pub fn run(&self, state_id: &StateId, id: &RunId) -> Option<&Rc<Run>> {
        self.runs_on(state_id).find(|run| run.id == *id)
    }

    /// Queues a message, unless one with this key has been queued before.
    pub fn send(&mut self, key: impl serde::Serialize, content: Content) {
        self.writes.messages.push(Message { key: Digest::of(&key).prefix(20), content });
    }

    /// Gives an order its one reply.
    pub fn answer(&mut self, request: CommentId, text: String) {
        self.send(("reply", request), Content::Comment(text));
        self.advance(request, CommandState::Answered);
    }

    pub fn advance(&mut self, request: CommentId, stage: CommandState) {
        if let Some(request) = self.commands.iter_mut().find(|own| own.id == request) {
            request.state = stage;
        }
    }

    /// Records something done to an environment that needs no plan.
    pub fn audit(&mut self, actor: Actor, action: &'static str, state_id: &StateId) {
        let entry = self.audit_entry(actor, action, Some(state_id));
        self.writes.audit.push(entry);
    }

    pub fn audit_entry(&mut self, actor: Actor, action: &'static str, state_id: Option<&StateId>) -> AuditEntry {
        let key = Digest(self.new_id(32));
        let project = state_id
            .and_then(|state_id| self.environments.get(state_id))
            .map(|environment| environment.project.clone());
        let commit = self.facts.pull().map(|pull| pull.head.clone());
        AuditEntry { key, actor, action, project, state_id: state_id.cloned(), plan_id: None, commit, refusal: None }
    }
}

/// The records to save and the records to drop, to get from `read` to `now`.
pub(super) fn environment_writes(
    read: &BTreeMap<StateId, Environment>,
    now: BTreeMap<StateId, Environment>,
) -> (Vec<Environment>, Vec<Environment>) {
    let dropped = read.values().filter(|old| !now.contains_key(&old.state_id)).cloned().collect();
    // A record that was dropped and begun again in one decision takes over the old row.
    let revised = now
        .into_values()
        .map(|new| Environment { revision: read.get(&new.state_id).map_or(0, |old| old.revision), ..new });
    (revised.filter(|new| read.get(&new.state_id) != Some(new)).collect(), dropped)
}
