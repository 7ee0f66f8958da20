//! When an upstream project's apply makes a dependant's plan stale.

use jiff::Timestamp;

use crate::decide::facts::ProjectTree;
use crate::decide::pass_state::PassState;
use crate::model::{Effect, LocatedProject, Run, StateId};

/// When the states that a project may read were last applied. Those that never were are left out.
#[derive(Default)]
pub struct AppliedTimes {
    pub now: Vec<Timestamp>,
    /// The same without this subject's applies that changed nothing which the project's last plan has read. If these
    /// give that plan's fingerprint, it still stands.
    pub for_last_plan: Vec<Timestamp>,
}

pub fn applied_times(pass: &PassState, tree: &ProjectTree, located: &LocatedProject, own: &StateId) -> AppliedTimes {
    let plan = pass.last_plan(own).filter(|plan| plan.succeeded() && plan.mocked().is_empty());
    let mut times = AppliedTimes::default();
    for state_id in located.upstream.iter().chain(&located.also_read) {
        let Some(environment) = pass.environments.get(state_id) else { continue };
        let Some(applied) = &environment.applied else { continue };
        let harmless = plan.filter(|plan| plan.created_at < applied.at).and_then(|plan| {
            let apply = pass.last_apply(state_id).filter(|apply| apply.id == environment.generation)?;
            apply.as_apply().filter(|_| !may_affect(apply, tree, plan, located))
        });
        times.now.push(applied.at);
        times.for_last_plan.extend(harmless.map_or(Some(applied.at), |apply| apply.follows));
    }
    times
}

/// Whether an upstream project's apply may have changed what `plan` has read. Its `inputs` do not count here,
/// since their values are in its fingerprint.
fn may_affect(apply: &Run, tree: &ProjectTree, plan: &Run, located: &LocatedProject) -> bool {
    let Some(operation) = apply.as_apply().filter(|it| apply.succeeded() && it.planned.edit.is_none()) else {
        return true;
    };
    let runs_commands = |run: &Run| !run.source.steps.is_empty() || run.source.unit.is_some();
    let reads_only_states = plan.plan_result().is_some_and(|result| result.is_self_contained)
        && !runs_commands(plan)
        && !located.root.follows_commit;
    let has_unknown_reads = located.has_hidden_reads || located.root.remote_states.len() > located.reads.len();
    match reads_only_states {
        // A script or a provider can read a state too.
        false => runs_commands(apply) || !operation.objects.is_empty(),
        true if has_unknown_reads => operation.objects.iter().any(|change| change.effect == Effect::Output),
        true => located.reads.iter().any(|name| {
            let is_applied = tree.named(name).is_some_and(|read| read.state_id() == Some(&apply.state_id));
            is_applied && located.reads_any(name, &apply.changed_outputs())
        }),
    }
}
