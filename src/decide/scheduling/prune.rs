//! Drops the runs that no report needs, and the records of projects that were planned but never applied or merged.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::proofs::needed_proofs;
use crate::decide::desired::{Goal, Pass, ProjectStatus, proofs};
use crate::decide::lifecycle::Environment;
use crate::decide::pass_state::PassState;
use crate::model::{Run, RunId, StateId};

/// `approved` are the plans of the `apply` commands that are under way.
pub fn prune(pass: &mut Pass, approved: &[RunId]) {
    let projects = pass.projects();
    let state_ids: Vec<StateId> = pass.runs.keys().cloned().collect();
    let proofs: BTreeSet<u64> = needed_proofs(pass, &projects).found.iter().map(|run| run.sequence).collect();
    for state_id in &state_ids {
        let mut needed = needed_runs(pass, state_id, approved);
        needed.extend(pass.runs_on(state_id).map(|run| run.sequence).filter(|run| proofs.contains(run)));
        let is_inspected =
            |project: &ProjectStatus| matches!(&project.desired.goal, Goal::Inspect(own) if own.id == *state_id);
        needed.extend(
            pass.runs_on(state_id).next().filter(|_| projects.iter().any(is_inspected)).map(|run| run.sequence),
        );
        let unneeded = pass.runs[state_id].iter().filter(|run| !run.is_active() && !needed.contains(&run.sequence));
        let unneeded: Vec<_> = unneeded.map(|run| run.id.clone()).collect();
        if unneeded.iter().any(|id| pass.subject_state.cancelled_by_writer.contains(id)) {
            pass.subject_state.cancelled_by_writer.retain(|id| !unneeded.contains(id));
        }
        pass.writes.retired.extend(unneeded);
        // A project that never reached a branch, and has no resources, needs no record.
        let was_only_proposed = |environment: &Environment| {
            !environment.is_ephemeral()
                && environment.tracked.is_none()
                && !environment.may_hold_resources()
                && environment.teardown().is_none()
                && environment.leaks.is_empty()
                && !environment.is_unmanaged()
        };
        let is_wanted = projects.iter().any(|project| project.is(state_id)) || pass.locks.contains_key(state_id);
        if pass.facts.is_closed() && !is_wanted && pass.environments.get(state_id).is_some_and(was_only_proposed) {
            pass.environments.remove(state_id);
        }
    }

    if pass.facts.pull.is_none() {
        pass.subject_state.was_busy = pass.is_busy();
    }
}

/// The runs to keep: the last of each kind, the last good plan before that, the reviewed plans with their applies, and
/// the plan that the report compares with.
fn needed_runs(pass: &PassState, state_id: &StateId, approved: &[RunId]) -> BTreeSet<u64> {
    let plans = || pass.runs_on(state_id).filter(|run| run.as_plan().is_some());
    let cleanup = pass.runs_on(state_id).find(|run| run.is_cleanup());
    let current = pass.subject_state.plan_set.as_ref().and_then(|plan_set| plan_set.plans.get(state_id));
    let reviewed: Vec<_> = approved.iter().chain(current.map(|plan| &plan.run)).collect();
    let is_reviewed = |run: &&Rc<Run>| reviewed.contains(&run.as_apply().map_or(&run.id, |apply| &apply.plan));
    let previous = pass.subject_state.previous.get(state_id).and_then(|id| pass.run(state_id, id));
    let proof = plans().next().and_then(|plan| proofs::proof_of(pass, plan));
    let last = [
        plans().next(),
        plans().skip(1).find(|plan| plan.succeeded()),
        pass.last_apply(state_id),
        pass.last_read(state_id),
        cleanup,
        proof,
        previous,
    ];
    last.into_iter().flatten().chain(pass.runs_on(state_id).filter(is_reviewed)).map(|run| run.sequence).collect()
}
