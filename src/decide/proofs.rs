//! When a plan's findings are proven, and what they mean for its apply.

use std::rc::Rc;

use super::draft::PassState;
use super::members::{Progress, ProjectStatus};
use crate::model::{Analysis, FindingKind, Operation, Run, Verdict};

/// Queues the proofs that the plans call for, with the report that first shows them, and cancels
/// those that no longer matter.
pub(super) fn follow(pass: &mut PassState, members: &[ProjectStatus]) {
    let plans: Vec<&Rc<Run>> = members.iter().filter_map(finished_plan).collect();
    let is_idle = |run: &&Rc<Run>| {
        matches!(run.operation, Operation::Prove { .. })
            && run.is_active()
            && plans.iter().all(|plan| plan.id != *run.plan_run())
    };
    let idle: Vec<_> = pass.runs.values().flatten().filter(is_idle).map(|run| run.id.clone()).collect();
    pass.writes.cancelled.extend(idle);
    if members.iter().any(ProjectStatus::is_planning) {
        return;
    }
    for plan in plans {
        if let Some(operation) = plan.as_plan().filter(|_| is_pending(pass, plan) && proof_of(pass, plan).is_none()) {
            let operation = Operation::Prove { plan: plan.id.clone(), planned: operation.clone() };
            pass.add_run(&plan.state_id, &plan.project, operation, plan.source.clone(), None);
        }
    }
}

/// A member's current plan, whether it succeeded or not, unless it has been started.
pub(super) fn finished_plan(member: &ProjectStatus) -> Option<&Rc<Run>> {
    match &member.progress {
        Progress::Ready(run) | Progress::Failed(run) => run.as_plan().map(|_| run),
        _ => None,
    }
}

/// One that furrow itself cancelled does not count.
pub(super) fn proof_of<'a>(pass: &'a PassState, plan: &Run) -> Option<&'a Rc<Run>> {
    let counts = |run: &&Rc<Run>| {
        run.outcome.as_ref().is_none_or(|outcome| outcome.verdict != Verdict::Cancelled)
            || pass.subject_state.halted.contains(&run.id)
    };
    let proves_it = |run: &&Rc<Run>| matches!(&run.operation, Operation::Prove { plan: own, .. } if *own == plan.id);
    pass.runs_on(&plan.state_id).find(proves_it).filter(counts)
}

pub(super) fn is_pending(pass: &PassState, plan: &Run) -> bool {
    plan.outcome.as_ref().is_some_and(|outcome| outcome.analysis.needs_proof)
        && proof_of(pass, plan).is_none_or(|proof| proof.is_active())
}

/// A writer who cancels a proof does not mean for the apply that waited for it to start.
pub(super) fn was_halted(pass: &PassState, plan: &Run) -> bool {
    proof_of(pass, plan).is_some_and(|proof| pass.subject_state.halted.contains(&proof.id))
}

/// What is known of a plan by now.
pub(super) fn analysis(pass: &PassState, plan: &Run) -> Analysis {
    let proven = proof_of(pass, plan).filter(|proof| proof.succeeded()).map_or(plan, Rc::as_ref);
    let known = proven.outcome.as_ref().map(|outcome| outcome.analysis.clone()).unwrap_or_default();
    Analysis { needs_proof: is_pending(pass, plan), ..known }
}

pub(super) fn has(plan: &Run, kind: FindingKind) -> bool {
    plan.outcome.as_ref().is_some_and(|outcome| outcome.analysis.has(kind))
}

/// Whether a plan destroys something that had `prevent_destroy`, as far as it or the report from
/// before the merge can tell.
pub(super) fn loses_protection(pass: &PassState, plan: &Run) -> bool {
    let was_shown_to = pass.facts.is_merged()
        && pass.subject_state.shown.as_ref().is_some_and(|shown| shown.guarded.contains(&plan.state_id))
        && plan.changes().is_some_and(|changes| changes.destructive);
    has(plan, FindingKind::LostProtection) || was_shown_to
}

/// What its plan said would be next, once an apply has succeeded.
pub(super) fn next_steps(pass: &PassState, apply: &Run) -> Vec<String> {
    let plan = pass.runs_on(&apply.state_id).find(|run| run.id == *apply.plan_run() && apply.succeeded());
    plan.and_then(|plan| plan.outcome.as_ref()).map(|outcome| outcome.analysis.next_steps.clone()).unwrap_or_default()
}
