//! Queues the runs that prove fixes.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::runs::prepare;
use crate::decide::desired::proofs::{self, Needs, Target};
use crate::decide::desired::{Pass, ProjectStatus, Reading, any_planning};
use crate::decide::gate::NewRun;
use crate::decide::pass_state::PassState;
use crate::model::{Operation, Run, RunId};

/// The proofs that the finished plans need: each plan's own, and those that their fixes need of other projects.
pub(super) fn needed_proofs(pass: &PassState, projects: &[ProjectStatus]) -> Needs {
    let plans: Vec<&Run> = projects.iter().filter_map(ProjectStatus::finished_plan).map(Rc::as_ref).collect();
    proofs::fixes(pass, &plans, |_| true).needs
}

/// Queues the missing proofs, once all plans are made, and cancels those that are no longer needed.
pub fn start_proofs(pass: &mut Pass) {
    let projects = &pass.projects();
    let Needs { found, missing, readings, .. } = needed_proofs(pass, projects);
    let needed: BTreeSet<&RunId> = found.iter().map(|run| &run.id).collect();
    let is_obsolete = |run: &&Rc<Run>| {
        matches!(run.operation, Operation::Prove { .. }) && run.is_active() && !needed.contains(&run.id)
    };
    let obsolete: Vec<_> = pass.all_runs().filter(is_obsolete).map(|run| run.id.clone()).collect();
    pass.writes.cancelled.extend(obsolete);
    if any_planning(projects) {
        return;
    }
    for (Target { state_id, project, plan, planned, source, checkout }, scope) in missing {
        pass.writes.checkouts.extend(checkout);
        pass.queue(&state_id, &project, NewRun::read_only(Operation::Prove { plan, planned, scope }, source), None);
    }
    let by_state = readings.into_iter().filter_map(|reading| Some((reading.located.state_id()?.clone(), reading)));
    for (state_id, Reading { located, source, checkout, outputs }) in BTreeMap::from_iter(by_state) {
        pass.writes.checkouts.push(checkout);
        prepare(pass, &located);
        let read = Operation::ReadOutputs { outputs, generation: pass.environments[&state_id].generation.clone() };
        pass.queue(&state_id, &located.entry.name, NewRun::read_only(read, source), None);
    }
}
