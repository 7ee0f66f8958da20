//! Finishes what needs no further run: plans with no changes, empty environments, and locks that can be freed.

use super::locks;
use crate::decide::desired::{Pass, ProjectStatus};
use crate::decide::lifecycle::Environment;
use crate::model::{PlanOperation, Purpose, StateId};

/// How many addresses of a catch-up plan are kept. Every pass reads the record, so it stays small.
const SAMPLE: usize = 50;

/// Repeats until nothing changes, since one step can allow the next, as when a dependant turns out to be empty.
pub fn settle(pass: &mut Pass) {
    loop {
        let projects = pass.projects();
        projects.iter().for_each(|project| conclude(pass, project));
        for state_id in pass.owned_state_ids() {
            release(pass, &state_id);
        }
        locks::free_finished(pass, &projects);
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
        Purpose::CatchUp => {
            environment.behind_at = Some(operation.generation.clone());
            environment.behind_in = plan.objects().iter().take(SAMPLE).map(|object| object.address.clone()).collect();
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

/// Records which commit each preview is known to match, for the pipelines that wait to test it. The commit that was
/// last applied does not tell, since a push that leaves a project's inputs alone applies nothing.
pub fn record_served_commits(pass: &mut Pass) {
    let (projects, head) = (pass.projects(), pass.facts.open_head());
    for state_id in pass.owned_state_ids() {
        let is_in_place = projects.iter().any(|project| project.is(&state_id) && project.is_in_place());
        // Such a plan says nothing about the code.
        let plan = pass.last_plan(&state_id).filter(|plan| !pass.was_started(&state_id, &plan.id));
        let is_about_state = plan.and_then(|plan| plan.as_plan()).is_some_and(PlanOperation::changes_only_state);
        pass.edit(&state_id, |environment| {
            let is_in_place = is_in_place || (is_about_state && environment.serves.as_ref() == head);
            environment.serves = head.filter(|_| is_in_place && environment.is_live_preview()).cloned();
        });
    }
}
