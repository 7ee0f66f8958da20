//! Proofs are the runs that test a plan's fixes. An automatic apply waits for them.

use std::rc::Rc;

use crate::decide::pass_state::PassState;
use crate::model::{Analysis, FindingKind, Operation, Run, Verdict};

/// The plan's latest proof, unless furrow itself cancelled it.
pub fn proof_of<'a>(pass: &'a PassState, plan: &Run) -> Option<&'a Rc<Run>> {
    let counts = |run: &&Rc<Run>| run.verdict() != Some(Verdict::Cancelled) || pass.is_cancelled_by_writer(run);
    let proves_it = |run: &&Rc<Run>| matches!(&run.operation, Operation::Prove { plan: own, .. } if *own == plan.id);
    pass.runs_on(&plan.state_id).find(proves_it).filter(counts)
}

pub fn is_pending(pass: &PassState, plan: &Run) -> bool {
    plan.analysis().is_some_and(|analysis| analysis.needs_proof)
        && proof_of(pass, plan).is_none_or(|proof| proof.is_active())
}

/// Whether a writer cancelled the plan's proof. That must not start the automatic apply that was waiting for it.
pub fn was_cancelled(pass: &PassState, plan: &Run) -> bool {
    proof_of(pass, plan).is_some_and(|proof| pass.is_cancelled_by_writer(proof))
}

/// The plan's findings, with their fixes once the proof has succeeded.
pub fn analysis(pass: &PassState, plan: &Run) -> Analysis {
    let proven = proof_of(pass, plan).filter(|proof| proof.succeeded()).map_or(plan, Rc::as_ref);
    let known = proven.analysis().cloned().unwrap_or_default();
    Analysis { needs_proof: is_pending(pass, plan), ..known }
}

pub fn has(plan: &Run, kind: FindingKind) -> bool {
    plan.analysis().is_some_and(|analysis| analysis.findings.iter().any(|finding| finding.kind == kind))
}

/// Whether a plan destroys something that had `prevent_destroy`, as far as it or the report from
/// before the merge can tell.
pub fn loses_protection(pass: &PassState, plan: &Run) -> bool {
    let was_shown_to = pass.facts.is_merged()
        && pass.subject_state.shown.as_ref().is_some_and(|shown| shown.destroys_protected.contains(&plan.state_id))
        && plan.changes().is_some_and(|changes| changes.destructive);
    has(plan, FindingKind::LostProtection) || was_shown_to
}

/// The next steps that an apply's plan suggested. Empty unless the apply succeeded.
pub fn next_steps(pass: &PassState, apply: &Run) -> Vec<String> {
    let plan = pass.run(&apply.state_id, apply.plan_run()).filter(|_| apply.succeeded());
    plan.and_then(|plan| plan.analysis()).map(|analysis| analysis.next_steps.clone()).unwrap_or_default()
}
