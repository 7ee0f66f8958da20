//! Works out what new commits on a base branch mean for its standing projects.
//!
//! It plans nothing itself. It records which pull request or drift issue is to plan each catch-up or teardown, and
//! wakes that subject.

mod adoption;
mod facts;
mod inspections;

use std::collections::{BTreeMap, BTreeSet};

pub use adoption::Adoption;
pub use facts::{Advance, BranchFacts, Merge};

use super::facts::{Presence, ProjectTree};
use super::lifecycle::{Environment, EnvironmentState};
use super::records::{Records, Writes};
use crate::model::{Checkout, LocatedProject, Location, RunSource, StateId, Topic};

pub struct BranchDecision {
    pub writes: Writes,
    /// It gives a drift issue a plan to make, because no merged pull request accounts for a change.
    pub blames_a_push: bool,
    /// It has compared no commits, and only waits for inspections. Each wakes the branch when it ends.
    pub is_waiting: bool,
}

struct Tracker<'a> {
    facts: &'a BranchFacts,
    environments: BTreeMap<StateId, Environment>,
    foreign: &'a BTreeSet<StateId>,
    sources: Vec<Checkout>,
}

pub fn decide(facts: &BranchFacts, records: &Records) -> BranchDecision {
    let mut writes = Writes::default();
    if inspections::inspect(facts, records, &mut writes) {
        return BranchDecision { writes, blames_a_push: false, is_waiting: true };
    }
    let mut tracker =
        Tracker { facts, environments: records.environments.clone(), foreign: &records.foreign, sources: Vec::new() };
    let mut before = facts.before.as_ref();
    before.into_iter().chain(facts.steps.iter().map(|step| &step.tree)).for_each(|tree| tracker.correct_guesses(tree));
    for step in &facts.steps {
        tracker.follow_deletions(before, step);
        tracker.follow_changes(before, step);
        before = Some(&step.tree);
    }
    let mut wake: BTreeSet<Topic> =
        facts.steps.iter().filter_map(|step| Some(Topic::Pull(step.merge.as_ref()?.pull))).collect();
    let checks_drift =
        |tree: &&ProjectTree| facts.settings.drift_interval.is_some() && tree.branch == facts.default.branch;
    if let Some(tree) = before.filter(checks_drift) {
        for (located, location) in tree.standing().filter(|(it, _)| tree.branch_of(&it.entry.rules) == tree.branch) {
            wake.extend(tracker.record(tree, located, location).map(|_| Topic::Drift(location.state_id.clone())));
        }
    }
    writes.checkouts.extend(tracker.sources);
    writes.wake = wake;
    writes.change_environments(&records.environments, tracker.environments);
    let mut blames_a_push = false;
    for environment in &writes.environments {
        let former = records.environments.get(&environment.state_id).and_then(|old| old.pending_on.clone());
        blames_a_push |= former != environment.pending_on && matches!(environment.pending_on, Some(Topic::Drift(_)));
        writes.wake.extend(former.into_iter().chain(environment.pending_on.clone()));
    }
    BranchDecision { writes, blames_a_push, is_waiting: false }
}

impl Tracker<'_> {
    /// The tree that has the rules for `tree`: itself if it is on the default branch, and otherwise the default
    /// branch's.
    fn rules_tree<'t>(&'t self, tree: &'t ProjectTree) -> &'t ProjectTree {
        if tree.branch == self.facts.default.branch { tree } else { &self.facts.default }
    }

    fn belongs_on(&self, tree: &ProjectTree, located: &LocatedProject) -> bool {
        self.facts.default.branch_of(&self.rules_tree(tree).rules_for(located)) == tree.branch
    }

    /// Creates or updates a standing project's record from `tree`. `None` if a preview or another repository has its
    /// state.
    fn record(
        &mut self,
        tree: &ProjectTree,
        located: &LocatedProject,
        location: &Location,
    ) -> Option<&mut Environment> {
        let facts = self.facts;
        if self.foreign.contains(&location.state_id) {
            return None;
        }
        let rules = self.rules_tree(tree).rules_for(located);
        let subject = facts.repo.subject(Topic::Branch(tree.branch.clone()));
        let new = || Environment::new(&subject, located, location, rules.clone(), &facts.seed, facts.now);
        let environment = self.environments.entry(location.state_id.clone()).or_insert_with(new);
        if environment.is_ephemeral() {
            return None;
        }
        environment.rules = rules;
        (environment.project, environment.dir) = (located.entry.name.clone(), located.entry.dir.clone());
        environment.depends_on = located.upstream.to_vec();
        environment.tracked = Some(tree.branch.clone());
        Some(environment)
    }

    /// Moves each record that was made for a guess to the state that `init` chose, with the catch-up that it awaits.
    fn correct_guesses(&mut self, tree: &ProjectTree) {
        for (located, location) in tree.standing() {
            let Some(guess) = location.wrong_guess.as_ref().filter(|guess| tree.at(guess).is_none()) else { continue };
            let is_unused =
                |old: &Environment| old.is_only_planned() && old.writer.is_none() && old.dir == located.entry.dir;
            if !self.environments.get(guess).is_some_and(is_unused) {
                continue;
            }
            let pending_on = self.environments.remove(guess).and_then(|old| old.pending_on).map(|topic| match topic {
                Topic::Drift(_) => Topic::Drift(location.state_id.clone()),
                pull => pull,
            });
            if let Some(environment) = self.record(tree, located, location) {
                environment.pending_on = environment.pending_on.take().or(pending_on);
            }
        }
    }

    fn follow_changes(&mut self, before: Option<&ProjectTree>, step: &Advance) {
        for (located, location) in step.tree.standing() {
            let known = self.environments.get(&location.state_id);
            let changed = match before {
                Some(before) => !before.has_unchanged(located),
                None => known.is_some_and(|environment| environment.applied.is_some()),
            };
            if !(changed || known.is_some()) || !self.belongs_on(&step.tree, located) {
                continue;
            }
            let pending_on = pending_on(step, &location.state_id, |parent| !parent.has_unchanged(located));
            let Some(environment) = self.record(&step.tree, located, location) else { continue };
            environment.project_present();
            if changed && environment.teardown().is_none() {
                // A run under way may be about to change what was last applied.
                let is_up_to_date = environment.writer.is_none() && environment.matches(&located.root.inputs);
                environment.pending_on = (!is_up_to_date).then_some(pending_on);
                (environment.waits_for, environment.behind_at) = (None, None);
                // Infrastructure that furrow did not apply presumably came from this source, so findings compare with
                // it.
                if let Some((before, (old, _))) =
                    before.and_then(|before| Some((before, before.at(&location.state_id)?)))
                    && environment.source.is_none()
                {
                    environment.source = Some(before.source(old, None));
                    self.sources.push(before.checkout(old));
                }
            }
        }
    }

    fn follow_deletions(&mut self, before: Option<&ProjectTree>, step: &Advance) {
        let facts = self.facts;
        let mut removed = BTreeMap::new();
        for (before, (located, location)) in
            before.into_iter().flat_map(|before| before.standing().map(move |located| (before, located)))
        {
            if step.tree.at(&location.state_id).is_some() || !self.belongs_on(before, located) {
                continue;
            }
            // This is the last source that has the project, so it is what a teardown runs from.
            if let Some(environment) = self.record(before, located, location) {
                let inputs = environment.source.take().map(|applied| applied.inputs).unwrap_or_default();
                environment.source = Some(RunSource { inputs, ..before.source(located, None) });
                self.sources.push(before.checkout(located));
                removed.insert(&location.state_id, step.tree.presence_since(before, located, location));
            }
        }
        let is_followed = |environment: &&mut Environment| {
            environment.tracked.as_ref() == Some(&step.tree.branch) && *environment.state() == EnvironmentState::Managed
        };
        for environment in self.environments.values_mut().filter(is_followed) {
            let state_id = environment.state_id.clone();
            let presence = removed.get(&state_id).copied().unwrap_or_else(|| environment.presence_in(&step.tree));
            match presence {
                Presence::Present => continue,
                // Without the commit that deleted it, a move cannot be told from a deletion.
                Presence::Deleted if removed.contains_key(&state_id) => environment.project_deleted(facts.now),
                Presence::Deleted | Presence::Unlisted | Presence::NewState(_) | Presence::Misplaced(_) => {
                    environment.unmanage()
                }
            }
            let subject = pending_on(step, &state_id, |parent| parent.at(&state_id).is_some());
            environment.pending_on = environment.is_tearing_down().then_some(subject);
            environment.waits_for = None;
        }
    }
}

/// Where a catch-up or teardown is planned: on the merged pull request if that touched the project, and otherwise on
/// the project's drift issue.
fn pending_on(step: &Advance, state_id: &StateId, last_commit_did: impl Fn(&ProjectTree) -> bool) -> Topic {
    let touched =
        |merge: &&Merge| merge.planned.contains(state_id) || merge.parent.as_ref().is_some_and(&last_commit_did);
    step.merge.as_ref().filter(touched).map_or_else(|| Topic::Drift(state_id.clone()), |merge| Topic::Pull(merge.pull))
}
