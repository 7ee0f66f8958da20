//! When a plan's findings are proven, and what they mean for its apply.

use std::rc::Rc;

use crate::decide::pass_state::PassState;
use crate::model::{Analysis, FindingKind, Operation, Run, Verdict};

/// One that furrow itself cancelled does not count.
pub fn proof_of<'a>(pass: &'a PassState, plan: &Run) -> Option<&'a Rc<Run>> {
    let counts =
        |run: &&Rc<Run>| run.verdict() != Some(Verdict::Cancelled) || pass.subject_state.halted.contains(&run.id);
    let proves_it = |run: &&Rc<Run>| matches!(&run.operation, Operation::Prove { plan: own, .. } if *own == plan.id);
    pass.runs_on(&plan.state_id).find(proves_it).filter(counts)
}

pub fn is_pending(pass: &PassState, plan: &Run) -> bool {
    plan.analysis().is_some_and(|analysis| analysis.needs_proof)
        && proof_of(pass, plan).is_none_or(|proof| proof.is_active())
}

/// A writer who cancels a proof does not mean for the apply that waited for it to start.
pub fn was_halted(pass: &PassState, plan: &Run) -> bool {
    proof_of(pass, plan).is_some_and(|proof| pass.subject_state.halted.contains(&proof.id))
}

/// What is known of a plan by now.
pub fn analysis(pass: &PassState, plan: &Run) -> Analysis {
    let proven = proof_of(pass, plan).filter(|proof| proof.succeeded()).map_or(plan, Rc::as_ref);
    let known = proven.analysis().cloned().unwrap_or_default();
    Analysis { needs_proof: is_pending(pass, plan), ..known }
}

pub fn has(plan: &Run, kind: FindingKind) -> bool {
    plan.analysis().is_some_and(|analysis| analysis.has(kind))
}

/// Whether a plan destroys something that had `prevent_destroy`, as far as it or the report from
/// before the merge can tell.
pub fn loses_protection(pass: &PassState, plan: &Run) -> bool {
    let was_shown_to = pass.facts.is_merged()
        && pass.subject_state.shown.as_ref().is_some_and(|shown| shown.guarded.contains(&plan.state_id))
        && plan.changes().is_some_and(|changes| changes.destructive);
    has(plan, FindingKind::LostProtection) || was_shown_to
}

/// What its plan said would be next, once an apply has succeeded.
pub fn next_steps(pass: &PassState, apply: &Run) -> Vec<String> {
    let plan = pass.runs_on(&apply.state_id).find(|run| run.id == *apply.plan_run() && apply.succeeded());
    plan.and_then(|plan| plan.analysis()).map(|analysis| analysis.next_steps.clone()).unwrap_or_default()
}
