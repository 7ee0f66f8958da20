//! When an upstream project's apply makes a dependant's plan stale, and when that plan is made again.

use std::collections::HashSet;

use jiff::Timestamp;

use super::plan_spec::Approval;
use super::status::{Phase, ProjectStatus};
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
    for (name, state_id) in tree.read_by(located) {
        let Some(environment) = pass.environments.get(state_id) else { continue };
        let Some(applied) = &environment.applied else { continue };
        let harmless = plan.filter(|plan| plan.created_at < applied.at).and_then(|plan| {
            let apply = pass.last_apply(state_id).filter(|apply| apply.id == environment.generation)?;
            apply.as_apply().filter(|_| !may_affect(apply, name, plan, located))
        });
        times.now.push(applied.at);
        times.for_last_plan.extend(harmless.map_or(Some(applied.at), |apply| apply.follows));
    }
    times
}

/// Whether an apply of the project `upstream` may have changed what `plan` has read. Its `inputs` do not count here,
/// since their values are in its fingerprint.
fn may_affect(apply: &Run, upstream: &str, plan: &Run, located: &LocatedProject) -> bool {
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
        true => located.reads.iter().any(|it| it == upstream) && located.reads_any(upstream, &apply.changed_outputs()),
    }
}

/// Puts off the new plan of a dependant while more of its upstream projects are about to be applied, each of which
/// could make that plan stale again.
pub fn put_off_plans(pass: &PassState, projects: &mut [ProjectStatus]) {
    let is_put_off = |project: &ProjectStatus| matches!(project.phase, Phase::Needed) && is_overtaken(pass, project);
    let overtaken = Vec::from_iter((0..projects.len()).filter(|index| is_put_off(&projects[*index])));
    if overtaken.is_empty() {
        return;
    }
    let coming = projects.iter().filter(|project| is_about_to_be_applied(pass, project));
    let coming: HashSet<StateId> = coming.filter_map(|project| project.desired.state_id.clone()).collect();
    for index in overtaken {
        let project = &mut projects[index];
        if project.desired.spec().is_some_and(|spec| spec.upstream.iter().rev().any(|it| coming.contains(it))) {
            project.phase = Phase::AwaitsTurn;
        }
    }
}

/// Whether it has a plan of the same code, from before this subject applied an upstream project.
fn is_overtaken(pass: &PassState, project: &ProjectStatus) -> bool {
    let Some((spec, state_id)) = project.desired.spec().zip(project.desired.state_id.as_ref()) else { return false };
    let Some((plan, located)) = pass.last_plan(state_id).zip(spec.located.as_ref()) else { return false };
    let came_later = |upstream| pass.last_apply(upstream).is_some_and(|apply| apply.sequence > plan.sequence);
    !spec.destroy
        && plan.as_plan().is_some_and(|operation| operation.inputs.as_ref() == Some(&located.root.inputs))
        && !pass.was_started(state_id, &plan.id)
        && spec.upstream.iter().any(came_later)
}

fn is_about_to_be_applied(pass: &PassState, project: &ProjectStatus) -> bool {
    let is_approved = project.desired.state_id.as_ref().is_some_and(|state_id| pass.approved.contains(state_id));
    let has_rule =
        project.desired.spec().is_some_and(|it| matches!(it.approval, Approval::ByRule | Approval::ByRuleIfShown));
    match project.ready() {
        _ if matches!(project.phase, Phase::Applying(_)) => true,
        Some((plan, operation, _)) => {
            is_approved
                || (has_rule && project.has_changes() && !pass.was_tried(&plan.state_id, &operation.fingerprint))
        }
        None => (is_approved || has_rule) && (project.is_planning() || project.waits_for_upstream()),
    }
}
