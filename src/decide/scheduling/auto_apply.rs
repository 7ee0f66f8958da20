//! `approve: auto` and `approve_teardown: auto`: submits the plans that need no comment to the gate.

use std::collections::{BTreeMap, BTreeSet};

use super::submit::{next_in_line, submit};
use crate::decide::desired::{Approval, Pass, ProjectStatus, any_planning, ownership, proofs};
use crate::decide::gate::{IdReason, Refusal};
use crate::decide::pass_state::PassState;
use crate::model::{ApplyOperation, AwaitedApproval, Purpose, Run, StateId};

/// Why a plan that a rule would apply is held back, by state.
pub type HeldBack = BTreeMap<StateId, Refusal>;

pub fn auto_apply(pass: &mut Pass) -> HeldBack {
    let projects = &pass.projects();
    submit_due(pass, projects, projects.iter())
}

/// The same, but the gate is not asked about projects that wait for others: in a long chain, that is most of them.
pub fn auto_apply_next(pass: &mut Pass) {
    let projects = &pass.projects();
    let next = next_in_line(pass, projects);
    submit_due(pass, projects, next.into_iter());
}

fn submit_due<'a>(
    pass: &mut Pass,
    projects: &[ProjectStatus],
    among: impl Iterator<Item = &'a ProjectStatus>,
) -> HeldBack {
    let mut held_back = HeldBack::new();
    if any_planning(projects) {
        return held_back;
    }
    let due = among.filter(|project| is_due(pass, project));
    for (project, is_for_a_person) in due.map(|project| (project, moves_objects(pass, project))).collect::<Vec<_>>() {
        let id = pass.plan_id().cloned();
        let refusal = match is_for_a_person {
            true => id.map(|id| Refusal::NeedsId {
                project: project.desired.name.clone(),
                id,
                because: IdReason::KindOfPlan,
            }),
            false => submit(pass, projects, &[project], None, id).err(),
        };
        held_back.extend(project.desired.state_id.clone().zip(refusal));
    }
    held_back
}

/// Whether a project's plan is to be applied automatically now.
pub fn is_automatic(pass: &PassState, project: &ProjectStatus) -> bool {
    is_due(pass, project) && !moves_objects(pass, project)
}

/// The plans that no rule applies. A draft, and a project that was only asked about, wait for nobody.
pub fn awaited_approval(pass: &PassState, projects: &[ProjectStatus]) -> Option<AwaitedApproval> {
    let is_draft = pass.facts.is_open() && pass.facts.pull().is_some_and(|pull| pull.draft);
    let id = pass.plan_id().filter(|_| !is_draft && !any_planning(projects))?.clone();
    let waits = |project: &&ProjectStatus| {
        let is_meant = !project.desired.has_joined() || project.edit().is_some();
        is_meant && project.has_changes() && !project.waits_for_merge() && !is_automatic(pass, project)
    };
    let plans = Vec::from_iter(projects.iter().filter(waits).filter_map(ProjectStatus::approvable));
    (!plans.is_empty()).then(|| AwaitedApproval {
        id,
        projects: plans.iter().map(|(plan, ..)| plan.project.clone()).collect(),
        is_destructive: plans.iter().any(|(plan, operation, _)| {
            operation.edit.is_none() && plan.changes().is_some_and(|changes| changes.destructive)
        }),
    })
}

/// Whether its plan is one of an unfixed `moved-across-roots` pair.
fn moves_objects(pass: &PassState, project: &ProjectStatus) -> bool {
    project.approvable().is_some_and(|(plan, ..)| proofs::needs_a_person(pass, plan))
}

fn is_due(pass: &PassState, project: &ProjectStatus) -> bool {
    let Some((plan, operation, spec)) = project.approvable() else { return false };
    let shown = pass.subject_state.shown.as_ref().filter(|shown| pass.facts.head() == Some(&shown.head));
    let has_rule = match spec.approval {
        Approval::ByRule => others_deleted(pass, plan) == 0,
        Approval::ByRuleIfShown => {
            shown.and_then(|shown| shown.last.get(&plan.state_id)) == plan.changes_digest().as_ref()
                || is_rest_of_approved_teardown(pass, plan)
        }
        Approval::ByComment | Approval::AfterMerge | Approval::Never => false,
    };
    // Each fingerprint is applied automatically only once, so that furrow neither repeats a failure nor undoes what a
    // person did next. Only a teardown is retried, since it creates nothing.
    let was_tried = pass.was_tried(&plan.state_id, &operation.fingerprint)
        || pass.last_apply(&plan.state_id).is_some_and(|apply| spec.repeats(pass, apply));
    let is_due = match pass.environments.get(&plan.state_id).and_then(|environment| environment.teardown()) {
        Some(teardown) => teardown.may_try(pass.facts.now),
        None => !was_tried || plan.requested_by.is_some(),
    };
    let needs_a_person = operation.is_custom() || project.destroys_protected;
    has_rule && is_due && !needs_a_person && !proofs::was_cancelled(pass, plan)
}

/// How many objects a preview's teardown deletes that its pull request did not create. Any at all need a person's
/// approval.
pub fn others_deleted(pass: &PassState, plan: &Run) -> usize {
    let is_teardown =
        plan.source.ephemeral && plan.as_plan().is_some_and(|operation| operation.purpose == Purpose::Teardown);
    pass.own_work(&plan.state_id)
        .filter(|_| is_teardown)
        .map_or(0, |work| ownership::others_deleted(work, plan.objects()))
}

/// Whether a teardown's plan only has changes that its last attempt, which passed the gate, did not finish.
fn is_rest_of_approved_teardown(pass: &PassState, plan: &Run) -> bool {
    let last = pass.last_apply(&plan.state_id).and_then(|apply| apply.as_apply());
    let is_same_teardown = |last: &&ApplyOperation| {
        last.planned.purpose == Purpose::Teardown && plan.as_plan().is_some_and(|operation| operation.destroy)
    };
    last.filter(is_same_teardown).is_some_and(|last| {
        let approved: BTreeSet<_> = last.objects.iter().map(|change| (&change.address, &change.id)).collect();
        plan.objects().iter().all(|change| approved.contains(&(&change.address, &change.id)))
    })
}
