//! Frees a pull request's locks, and finds pull requests that wait for each other's. `submit.rs` takes them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::decide::desired::{Pass, ProjectStatus, is_still_proposed};
use crate::decide::facts::Facts;
use crate::decide::lifecycle::Environment;
use crate::decide::pass_state::PassState;
use crate::model::{Actor, LocatedProject, PullNumber, Purpose, StateId, Topic};

/// Frees the locks whose work has been merged or undone.
pub fn free_finished(pass: &mut Pass, projects: &[ProjectStatus]) {
    let facts = pass.facts;
    for state_id in pass.held_locks() {
        let (environment, on_base) = (pass.environments.get(&state_id), facts.on_base(&state_id));
        let is_undone = match projects.iter().find(|project| project.is(&state_id)) {
            // An apply may yet get to it, so that is for `free_unused` to say.
            _ if pass.own_work(&state_id).is_none() => !facts.is_open(),
            _ if facts.blocker().is_some() => false,
            None => environment.is_none_or(|environment| !is_still_proposed(pass, environment)),
            Some(project) => {
                let is_as_on_base =
                    |located: &LocatedProject| on_base.is_some_and(|old| old.root.inputs == located.root.inputs);
                let restores = project.desired.spec().is_some_and(|spec| {
                    spec.purpose == Purpose::Rollback
                        || (spec.purpose == Purpose::Proposal && spec.located.as_ref().is_some_and(is_as_on_base))
                });
                restores && project.is_in_place()
            }
        };
        if is_undone || environment.is_none_or(|environment| environment.has_landed(facts)) {
            free(pass, &state_id);
        }
    }
}

/// Frees the locks under which nothing was changed. `approved` are the states of the applies that are under way.
pub fn free_unused(pass: &mut Pass, approved: &BTreeSet<StateId>) {
    for state_id in pass.held_locks() {
        if pass.own_work(&state_id).is_none() && !approved.contains(&state_id) {
            free(pass, &state_id);
        }
    }
}

/// Does nothing while a run is writing to the state.
fn free(pass: &mut Pass, state_id: &StateId) {
    if pass.environments.get(state_id).is_some_and(|environment| environment.writer.is_some()) {
        return;
    }
    let (facts, was_applied) = (pass.facts, pass.last_apply(state_id).is_some());
    pass.locks.remove(state_id);
    pass.audit(Actor::Rule, "unlock", Some(state_id));
    pass.edit(state_id, |environment| hand_over(facts, environment, was_applied));
}

/// Once a pull request's lock is freed, gives the environment a catch-up if it needs one, or marks it unmanaged if no
/// branch has its project.
fn hand_over(facts: &Facts, environment: &mut Environment, was_applied: bool) {
    environment.waits_for = None;
    environment.drop_work(facts);
    match facts.on_base(&environment.state_id) {
        // What was applied need not be what was merged, even if the merge changed nothing.
        Some(located) if was_applied && environment.has_landed(facts) && !environment.matches(&located.root.inputs) => {
            environment.pending_on.get_or_insert_with(|| facts.subject.topic.clone());
        }
        None if environment.tracked.is_none() && environment.may_hold_resources() => environment.unmanage(),
        _ => {}
    }
}

/// Notes on each environment whether this pull request waits for its lock, and wakes the holder to see that.
pub fn record_lock_waits(pass: &mut Pass) {
    let Some(number) = pass.facts.number() else { return };
    let holds_one = pass.facts.is_open() && !pass.held_locks().is_empty();
    let needed = |project: &ProjectStatus| {
        let state_id = project.desired.state_id.clone().filter(|_| holds_one && !project.desired.has_joined())?;
        let is_noted = pass.environments.get(&state_id)?.lock_waiters.contains(&number);
        // What is known stays so while the plan is made again.
        let is_needed = if project.is_planning() { is_noted } else { project.has_changes() };
        Some((state_id.clone(), pass.other_holder(&state_id).filter(|_| is_needed)?))
    };
    let awaited: BTreeMap<StateId, PullNumber> = pass.projects().iter().filter_map(needed).collect();
    let is_outdated = |it: &&Environment| it.lock_waiters.contains(&number) != awaited.contains_key(&it.state_id);
    for state_id in Vec::from_iter(pass.environments.values().filter(is_outdated).map(|it| it.state_id.clone())) {
        let holder = pass.other_holder(&state_id);
        pass.writes.wake.extend(holder.map(Topic::Pull));
        pass.edit(&state_id, |environment| match awaited.contains_key(&state_id) {
            true => drop(environment.lock_waiters.insert(number)),
            false => drop(environment.lock_waiters.remove(&number)),
        });
    }
}

/// A project's name, and the pull request that holds its lock.
pub type HeldLock<'a> = (&'a str, PullNumber);

/// The locks through which this pull request waits for itself: it needs the first, that holder needs the second, and it
/// holds the last.
pub fn deadlock<'a>(pass: &'a PassState) -> Option<Vec<HeldLock<'a>>> {
    let own = pass.facts.number().filter(|_| pass.facts.is_open())?;
    let (mut paths, mut seen) = (VecDeque::from([(own, Vec::new())]), BTreeSet::new());
    while let Some((waiter, path)) = paths.pop_front() {
        for (state_id, holder) in pass.locks.iter().filter(|(_, holder)| **holder != waiter) {
            let Some(awaited) = pass.environments.get(state_id).filter(|it| it.lock_waiters.contains(&waiter)) else {
                continue;
            };
            let longer = [&path[..], &[(awaited.project.as_str(), *holder)]].concat();
            if *holder == own {
                return Some(longer);
            }
            paths.extend(seen.insert(*holder).then_some((*holder, longer)));
        }
    }
    None
}
