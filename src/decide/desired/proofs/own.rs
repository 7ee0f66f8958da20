//! A plan's own proof, which tests its fixes on its own state alone.

use std::rc::Rc;

use crate::decide::pass_state::PassState;
use crate::model::{Analysis, FindingKind, Fix, Operation, Run, Verdict};

/// The plan's latest proof, unless furrow itself cancelled it.
pub fn proof_of<'a>(pass: &'a PassState, plan: &Run) -> Option<&'a Rc<Run>> {
    let proves_it = |run: &&Rc<Run>| matches!(&run.operation, Operation::Prove { plan: own, scope, .. } if *own == plan.id && scope.task.is_none());
    pass.runs_on(&plan.state_id).find(proves_it).filter(|run| counts(pass, run))
}

/// A proof that furrow itself cancelled is made again.
pub fn counts(pass: &PassState, proof: &Run) -> bool {
    proof.verdict() != Some(Verdict::Cancelled) || pass.is_cancelled_by_writer(proof)
}

pub fn awaits_own_proof(pass: &PassState, plan: &Run) -> bool {
    plan.analysis().is_some_and(|analysis| analysis.needs_proof)
        && proof_of(pass, plan).is_none_or(|proof| proof.is_active())
}

/// The plan's findings. Their fixes must not be offered as they are, since other projects may read the same files.
pub fn own_analysis<'a>(pass: &'a PassState, plan: &'a Run) -> Option<&'a Analysis> {
    proof_of(pass, plan).filter(|proof| proof.succeeded()).map_or(plan, Rc::as_ref).analysis()
}

pub fn own_fix<'a>(pass: &'a PassState, plan: &'a Run, kind: FindingKind) -> Option<&'a Fix> {
    own_analysis(pass, plan)?.findings.iter().find(|finding| finding.kind == kind)?.fix.as_ref()
}
