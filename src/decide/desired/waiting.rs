//! Finds the dependants that wait for an upstream project: to be planned again, or for their plan to succeed.

use std::collections::{BTreeSet, HashSet};

use super::note::Fault;
use super::plan_spec::Approval;
use super::project::{Goal, Wait};
use super::status::{Phase, ProjectStatus};
use crate::decide::pass_state::PassState;
use crate::model::{StateId, Verdict};

pub fn follow_upstream(pass: &PassState, mut projects: Vec<ProjectStatus>) -> Vec<ProjectStatus> {
    put_off_plans(pass, &mut projects);
    account_for_upstream(&mut projects);
    projects
}

/// Puts off the new plan of a dependant while more of its upstream projects are about to be applied, each of which
/// could make that plan stale again.
fn put_off_plans(pass: &PassState, projects: &mut [ProjectStatus]) {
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

/// Tells a dependant that is only waiting for its upstream project from one that is broken.
fn account_for_upstream(projects: &mut [ProjectStatus]) {
    let state_ids = |projects: &[ProjectStatus], test: fn(&ProjectStatus) -> bool| -> BTreeSet<StateId> {
        projects.iter().filter(|project| test(project)).filter_map(|project| project.desired.state_id.clone()).collect()
    };
    loop {
        let pending = state_ids(projects, ProjectStatus::may_add_objects);
        let mut is_settled = true;
        for project in projects.iter_mut() {
            let (Phase::Failed(plan), Some(spec)) = (&project.phase, project.desired.spec()) else { continue };
            // A failed `init`, or a finding, shows that the cause is in the project itself.
            let may_be_early =
                plan.outcome.as_ref().is_some_and(|outcome| outcome.verdict == Verdict::Failed && outcome.prepared)
                    && plan.analysis().is_none_or(|analysis| analysis.findings.is_empty());
            let lacks_outputs = !plan.mocked().is_empty() || plan.lacks_outputs();
            if (may_be_early || lacks_outputs)
                && !spec.destroy
                && spec.upstream.iter().any(|state_id| pending.contains(state_id))
            {
                project.phase = Phase::AwaitsUpstream(plan.clone());
                is_settled = false;
            }
        }
        if is_settled {
            break;
        }
    }
    let unsettled = state_ids(projects, |project| project.may_add_objects() || project.has_failed());
    for project in projects {
        if let Goal::Wait(Wait::Upstream(awaited)) = &project.desired.goal
            && let Some((_, others)) = awaited.existing.as_ref().filter(|(state_id, _)| !unsettled.contains(state_id))
        {
            project.desired.goal =
                Goal::Fault(Fault::NoSuchOutput { wanted: awaited.output.clone(), others: others.clone() });
        }
    }
}
