//! When a plan's findings are proven, and what they mean for its apply.

use std::rc::Rc;

use super::draft::Draft;
use super::members::{Member, Progress};
use crate::model::{FindingKind, Insight, Run, Task, Verdict};

/// Queues the proofs that the plans call for, with the report that first shows them, and cancels
/// those that no longer matter.
pub(super) fn follow(draft: &mut Draft, members: &[Member]) {
    let plans: Vec<&Rc<Run>> = members.iter().filter_map(finished_plan).collect();
    let is_idle = |run: &&Rc<Run>| {
        matches!(run.task, Task::Prove { .. }) && run.is_active() && plans.iter().all(|plan| plan.id != *run.plan_run())
    };
    let idle: Vec<_> = draft.runs.values().flatten().filter(is_idle).map(|run| run.id.clone()).collect();
    draft.writes.cancelled.extend(idle);
    if members.iter().any(Member::is_planning) {
        return;
    }
    for plan in plans {
        if let Some(task) = plan.plan_task().filter(|_| is_pending(draft, plan) && proof_of(draft, plan).is_none()) {
            let task = Task::Prove { plan: plan.id.clone(), planned: task.clone() };
            draft.add_run(&plan.address, &plan.project, task, plan.recipe.clone(), None);
        }
    }
}

/// A member's current plan, whether it succeeded or not, unless it has been started.
pub(super) fn finished_plan(member: &Member) -> Option<&Rc<Run>> {
    match &member.progress {
        Progress::Ready(run) | Progress::Failed(run) => run.plan_task().map(|_| run),
        _ => None,
    }
}

/// One that furrow itself cancelled does not count.
pub(super) fn proof_of<'a>(draft: &'a Draft, plan: &Run) -> Option<&'a Rc<Run>> {
    let counts = |run: &&Rc<Run>| {
        run.outcome.as_ref().is_none_or(|outcome| outcome.verdict != Verdict::Cancelled)
            || draft.memory.halted.contains(&run.id)
    };
    let proves_it = |run: &&Rc<Run>| matches!(&run.task, Task::Prove { plan: own, .. } if *own == plan.id);
    draft.runs_on(&plan.address).find(proves_it).filter(counts)
}

pub(super) fn is_pending(draft: &Draft, plan: &Run) -> bool {
    plan.outcome.as_ref().is_some_and(|outcome| outcome.insight.needs_proof)
        && proof_of(draft, plan).is_none_or(|proof| proof.is_active())
}

/// A writer who cancels a proof does not mean for the apply that waited for it to start.
pub(super) fn was_halted(draft: &Draft, plan: &Run) -> bool {
    proof_of(draft, plan).is_some_and(|proof| draft.memory.halted.contains(&proof.id))
}

/// What is known of a plan by now.
pub(super) fn insight(draft: &Draft, plan: &Run) -> Insight {
    let proven = proof_of(draft, plan).filter(|proof| proof.succeeded()).map_or(plan, Rc::as_ref);
    let known = proven.outcome.as_ref().map(|outcome| outcome.insight.clone()).unwrap_or_default();
    Insight { needs_proof: is_pending(draft, plan), ..known }
}

pub(super) fn has(plan: &Run, kind: FindingKind) -> bool {
    plan.outcome.as_ref().is_some_and(|outcome| outcome.insight.has(kind))
}

/// Whether a plan destroys something that had `prevent_destroy`, as far as it or the report from
/// before the merge can tell.
pub(super) fn loses_protection(draft: &Draft, plan: &Run) -> bool {
    let was_shown_to = draft.facts.is_merged()
        && draft.memory.shown.as_ref().is_some_and(|shown| shown.guarded.contains(&plan.address))
        && plan.changes().is_some_and(|changes| changes.destructive);
    has(plan, FindingKind::LostProtection) || was_shown_to
}

/// What its plan said would be next, once an apply has succeeded.
pub(super) fn next_steps(draft: &Draft, apply: &Run) -> Vec<String> {
    let plan = draft.runs_on(&apply.address).find(|run| run.id == *apply.plan_run() && apply.succeeded());
    plan.and_then(|plan| plan.outcome.as_ref()).map(|outcome| outcome.insight.next_steps.clone()).unwrap_or_default()
}
