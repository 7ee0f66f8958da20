//! Finishes what needs no further run: plans with no changes, empty environments, and locks that can be freed.

use crate::decide::desired::{Pass, ProjectStatus, is_still_proposed};
use crate::decide::facts::Facts;
use crate::decide::lifecycle::Environment;
use crate::model::{Actor, LocatedProject, Purpose, StateId};

/// Repeats until nothing changes, since one step can allow the next, as when a dependant turns out to be empty.
pub fn settle(pass: &mut Pass) {
    loop {
        let projects = pass.projects();
        projects.iter().for_each(|project| conclude(pass, project));
        for state_id in pass.owned_state_ids() {
            release(pass, &state_id);
        }
        free_locks(pass, &projects);
        if !pass.has_changed() {
            return;
        }
    }
}

/// Records the result of a plan that has no changes, which needs no approval.
fn conclude(pass: &mut Pass, project: &ProjectStatus) {
    let Some((plan, operation, _)) = project.ready().filter(|(_, operation, _)| operation.covers_all()) else { return };
    let now = pass.facts.now;
    let is_empty = plan.state().is_some_and(|state| state.resource_count == 0);
    pass.edit(&plan.state_id, |environment| match operation.purpose {
        _ if environment.writer.is_some() => {}
        Purpose::Teardown if is_empty && environment.is_tearing_down() => environment.found_empty(),
        Purpose::CatchUp | Purpose::Rollback if !project.has_changes() => {
            environment.found_matching(plan, operation, now)
        }
        _ => {}
    });
}

/// Ends this subject's teardown or catch-up of an environment, if nothing is left to do.
fn release(pass: &mut Pass, state_id: &StateId) {
    let is_running = pass.runs_on(state_id).any(|run| run.is_active());
    let (environment, on_base) = (&pass.environments[state_id], pass.facts.on_base(state_id));
    match environment.teardown().map(|teardown| teardown.reason.parks()) {
        _ if environment.writer.is_some() => {}
        Some(true) if !environment.may_hold_resources() => pass.edit(state_id, Environment::found_empty),
        Some(false) if !is_running && environment.has_no_trace() => drop(pass.environments.remove(state_id)),
        None if on_base.is_some_and(|located| environment.matches(&located.root.inputs)) => {
            pass.edit(state_id, |environment| (environment.pending_on, environment.waits_for) = (None, None))
        }
        _ => {}
    }
}

/// A lock is freed when no apply is running, and the pull request has merged or has no unmerged work left.
fn free_locks(pass: &mut Pass, projects: &[ProjectStatus]) {
    let (facts, held) = (pass.facts, pass.held_locks());
    let has_any_work = held.iter().any(|state_id| pass.own_work(state_id).is_some());
    for state_id in held {
        let environment = pass.environments.get(&state_id);
        let on_base = facts.on_base(&state_id);
        let is_undone = match projects.iter().find(|project| project.is(&state_id)) {
            _ if !has_any_work => true,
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
        let is_free =
            |environment: &Environment| environment.writer.is_none() && (is_undone || environment.has_landed(facts));
        if environment.is_none_or(is_free) {
            let was_applied = pass.last_apply(&state_id).is_some();
            pass.locks.remove(&state_id);
            pass.audit(Actor::Rule, "unlock", Some(&state_id));
            pass.edit(&state_id, |environment| hand_over(facts, environment, was_applied));
        }
    }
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

/// Records which commit each preview is known to match, for the pipelines that wait to test it. The commit that was
/// last applied does not tell, since a push that leaves a project's inputs alone applies nothing.
pub fn record_served_commits(pass: &mut Pass) {
    let (projects, head) = (pass.projects(), pass.facts.open_head());
    for state_id in pass.owned_state_ids() {
        let is_in_place = projects.iter().any(|project| project.is(&state_id) && project.is_in_place());
        pass.edit(&state_id, |environment| {
            environment.serves = head.filter(|_| is_in_place && environment.is_live_preview()).cloned();
        });
    }
}
