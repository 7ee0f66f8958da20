//! Queues the runs that prove fixes.

use std::rc::Rc;

use crate::decide::desired::{Pass, ProjectStatus, any_planning, proofs};
use crate::decide::gate::NewRun;
use crate::model::{Operation, ProofScope, Run};

/// Queues the proofs that the finished plans need, once all plans are made, and cancels those of older plans.
pub fn start_proofs(pass: &mut Pass) {
    let projects = &pass.projects();
    let plans: Vec<&Rc<Run>> = projects.iter().filter_map(ProjectStatus::finished_plan).collect();
    let is_obsolete = |run: &&Rc<Run>| {
        matches!(run.operation, Operation::Prove { .. })
            && run.is_active()
            && plans.iter().all(|plan| plan.id != *run.plan_run())
    };
    let obsolete: Vec<_> = pass.all_runs().filter(is_obsolete).map(|run| run.id.clone()).collect();
    pass.writes.cancelled.extend(obsolete);
    for plan in plans.into_iter().filter(|_| !any_planning(projects)) {
        let needs_proof = proofs::is_pending(pass, plan) && proofs::proof_of(pass, plan).is_none();
        if let Some(planned) = plan.as_plan().filter(|_| needs_proof).cloned() {
            let operation = Operation::Prove { plan: plan.id.clone(), planned, scope: ProofScope::default() };
            let proof = NewRun::read_only(operation, plan.source.clone());
            pass.queue(&plan.state_id, &plan.project, proof, None);
        }
    }
}
