//! The working copy that a decision edits. What differs from the records at the end is written.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::gate::{self, Chore, Refusal};
use super::speech::notes;
use super::{Facts, lifecycle};
use crate::model::{
    Actor, Address, AuditEntry, Checkout, CommentId, Content, Digest, Environment, Memory, Message, Order, PullNumber,
    Recipe, Records, Run, RunId, Site, Stage, StateHome, Task, Work, Writes,
};

pub(super) struct Draft<'a> {
    pub facts: &'a Facts,
    pub memory: Memory,
    pub environments: BTreeMap<Address, Environment>,
    pub locks: BTreeMap<Address, PullNumber>,
    pub orders: Vec<Order>,
    /// Each state's runs, oldest first.
    pub runs: BTreeMap<Address, Vec<Rc<Run>>>,
    pub sources: Vec<Checkout>,
    /// All but what `into_writes` derives.
    pub writes: Writes,
    pub read: Records,
    ids_made: u32,
}

impl<'a> Draft<'a> {
    pub fn new(facts: &'a Facts, mut read: Records) -> Self {
        let mut runs: BTreeMap<Address, Vec<Rc<Run>>> = BTreeMap::new();
        for run in std::mem::take(&mut read.runs) {
            runs.entry(run.address.clone()).or_default().push(Rc::new(run));
        }
        Self {
            facts,
            memory: read.memory.clone(),
            environments: read.environments.clone(),
            locks: read.locks.clone(),
            orders: std::mem::take(&mut read.orders),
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
            self.read.locks.keys().filter(|address| !self.locks.contains_key(*address)).cloned().collect();
        self.writes.locks_taken =
            self.locks.into_iter().filter(|(address, _)| !self.read.locks.contains_key(address)).collect();
        self.writes.memory = (self.memory != self.read.memory).then_some(self.memory);
        self.writes.orders = self.orders;
        self.writes
    }

    pub fn new_id(&mut self, digits: usize) -> String {
        self.ids_made += 1;
        Digest::of(&(&self.facts.seed, self.ids_made)).prefix(digits)
    }

    /// The environments that this subject looks after.
    pub fn kept(&self) -> impl Iterator<Item = &Environment> {
        self.environments
            .values()
            .filter(|environment| environment.keeper().as_ref() == Some(&self.facts.subject.topic))
    }

    pub fn kept_addresses(&self) -> Vec<Address> {
        self.kept().map(|environment| environment.address.clone()).collect()
    }

    pub fn edit(&mut self, address: &Address, change: impl FnOnce(&mut Environment)) {
        self.environments.get_mut(address).map(change);
    }

    pub fn holds_lock(&self, address: &Address) -> bool {
        self.locks.get(address).is_some_and(|holder| Some(*holder) == self.facts.number())
    }

    pub fn held_locks(&self) -> Vec<Address> {
        self.locks.keys().filter(|address| self.holds_lock(address)).cloned().collect()
    }

    pub fn other_holder(&self, address: &Address) -> Option<PullNumber> {
        self.locks.get(address).copied().filter(|holder| Some(*holder) != self.facts.number())
    }

    /// Whether the pull request's own code may run.
    pub fn may_plan_head(&self) -> bool {
        self.facts.is_trusted()
            || self.facts.pull().is_some_and(|pull| self.memory.granted.as_ref() == Some(&pull.head))
    }

    /// Newest first.
    pub fn runs_on(&self, address: &Address) -> impl Iterator<Item = &Rc<Run>> + use<'_> {
        self.runs.get(address).into_iter().flatten().rev()
    }

    pub fn last_plan(&self, address: &Address) -> Option<&Rc<Run>> {
        self.runs_on(address).find(|run| run.plan_task().is_some())
    }

    pub fn last_apply(&self, address: &Address) -> Option<&Rc<Run>> {
        self.runs_on(address).find(|run| run.apply_task().is_some())
    }

    pub fn is_busy(&self) -> bool {
        self.runs.values().flatten().any(|run| run.is_active())
    }

    pub fn last_read(&self, address: &Address) -> Option<&Rc<Run>> {
        self.runs_on(address).find(|run| matches!(run.task, Task::Read { .. }))
    }

    /// Whether it may be going on, on a replica that no longer answers.
    pub fn is_silent(&self, run: &Run) -> bool {
        self.read.silent.contains(&run.id) && !self.writes.abandoned.contains(&run.id)
    }

    /// Whether an approver has accepted the policy failures of a state's plan, under the current id.
    pub fn is_overridden(&self, address: &Address) -> bool {
        self.memory.offer.as_ref().is_some_and(|offer| offer.overridden.contains_key(address))
    }

    pub fn read_outputs_again(&mut self) {
        self.memory.reads_after = self.memory.runs_made;
    }

    /// Why no run may be made on a state, in Markdown.
    pub fn why_out_of_reach(&self, address: &Address, home: &StateHome) -> Option<String> {
        let has_no_home = *home == StateHome::Kept && !self.facts.policy.keeps_state;
        has_no_home.then(notes::local_state).or_else(|| self.read.foreign.contains(address).then(notes::foreign_state))
    }

    /// Makes sure that a project has a record and its source is stored. Both come before its first
    /// run, which makes the workspace.
    pub fn prepare(&mut self, site: &Site, upstream: &[Address]) {
        let facts = self.facts;
        self.sources.push(site.root.checkout.clone());
        let Some(location) = site.location.as_ref().ok().filter(|own| !self.environments.contains_key(&own.address))
        else {
            return;
        };
        let (rules, generation) = (facts.default.rules_for(site), RunId(self.new_id(20)));
        let home =
            facts.base.as_ref().filter(|base| !site.entry.ephemeral && base.branch == facts.default.branch_of(&rules));
        let mut environment =
            lifecycle::begin(&facts.subject.repo, site, location, facts.number(), rules, generation, facts.now);
        environment.tracked = home.filter(|base| base.at(&location.address).is_some()).map(|base| base.branch.clone());
        environment.depends_on = upstream.to_vec();
        self.environments.insert(location.address.clone(), environment);
    }

    /// Whether the last apply, however it ended, was of a plan on this basis.
    pub fn was_tried(&self, address: &Address, basis: &Digest) -> bool {
        self.last_apply(address).and_then(|last| last.apply_task()).is_some_and(|last| last.planned.basis == *basis)
    }

    pub fn was_started(&self, address: &Address, plan: &RunId) -> bool {
        self.runs_on(address).filter_map(|run| run.apply_task()).any(|apply| apply.plan == *plan)
    }

    pub fn add_run(
        &mut self,
        address: &Address,
        project: &str,
        task: Task,
        recipe: Recipe,
        order: Option<CommentId>,
    ) -> Rc<Run> {
        self.memory.runs_made += 1;
        let run = Rc::new(Run {
            id: RunId(self.new_id(20)),
            subject: self.facts.subject.clone(),
            sequence: self.memory.runs_made,
            address: address.clone(),
            project: project.to_owned(),
            created_at: self.facts.now,
            order,
            task,
            recipe,
            leaks: self.environments.get(address).map(|environment| environment.leaks.clone()).unwrap_or_default(),
            outcome: None,
        });
        self.writes.runs.push(Run::clone(&run));
        self.runs.entry(address.clone()).or_default().push(run.clone());
        run
    }

    /// Takes a chore to the gate, and queues it if it passes.
    pub fn start_chore(
        &mut self,
        address: &Address,
        chore: Chore,
        actor: Actor,
        order: Option<CommentId>,
    ) -> Result<(), Refusal> {
        let (key, environment) = (Digest(self.new_id(32)), self.environments[address].clone());
        let (task, recipe) =
            gate::pass_chore(chore, &environment, self.facts.policy.apply, (actor, key), &mut self.writes.audit)?;
        let run = self.add_run(address, &environment.project, task, recipe, order);
        self.edit(address, |environment| lifecycle::start(environment, &run, None));
        Ok(())
    }

    /// What this pull request has applied to a state, and not merged.
    pub fn own_work(&self, address: &Address) -> Option<&Work> {
        self.environments.get(address)?.work_of(self.facts.subject.topic.pull())
    }

    pub fn run(&self, address: &Address, id: &RunId) -> Option<&Rc<Run>> {
        self.runs_on(address).find(|run| run.id == *id)
    }

    /// Queues a message, unless one with this key has been queued before.
    pub fn send(&mut self, key: impl serde::Serialize, content: Content) {
        self.writes.messages.push(Message { key: Digest::of(&key).prefix(20), content });
    }

    /// Gives an order its one reply.
    pub fn answer(&mut self, order: CommentId, text: String) {
        self.send(("reply", order), Content::Comment(text));
        self.advance(order, Stage::Answered);
    }

    pub fn advance(&mut self, order: CommentId, stage: Stage) {
        if let Some(order) = self.orders.iter_mut().find(|own| own.id == order) {
            order.stage = stage;
        }
    }

    /// Records something done to an environment that needs no plan.
    pub fn audit(&mut self, actor: Actor, action: &'static str, address: &Address) {
        let entry = self.audit_entry(actor, action, Some(address));
        self.writes.audit.push(entry);
    }

    pub fn audit_entry(&mut self, actor: Actor, action: &'static str, address: Option<&Address>) -> AuditEntry {
        let key = Digest(self.new_id(32));
        let project =
            address.and_then(|address| self.environments.get(address)).map(|environment| environment.project.clone());
        let commit = self.facts.pull().map(|pull| pull.head.clone());
        AuditEntry { key, actor, action, project, address: address.cloned(), plan_id: None, commit, refusal: None }
    }
}

/// The records to save and the records to drop, to get from `read` to `now`.
pub(super) fn environment_writes(
    read: &BTreeMap<Address, Environment>,
    now: BTreeMap<Address, Environment>,
) -> (Vec<Environment>, Vec<Environment>) {
    let dropped = read.values().filter(|old| !now.contains_key(&old.address)).cloned().collect();
    // A record that was dropped and begun again in one decision takes over the old row.
    let revised = now
        .into_values()
        .map(|new| Environment { revision: read.get(&new.address).map_or(0, |old| old.revision), ..new });
    (revised.filter(|new| read.get(&new.address) != Some(new)).collect(), dropped)
}
