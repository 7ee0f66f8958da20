//! `furrow override`: a policy approver accepts the policy failures of the plans under one id.

use super::reply::{OverrideRefusal, Reply};
use super::{Call, Next};
use crate::decide::desired::{Pass, ProjectStatus, any_planning};
use crate::decide::pass_state::PassState;
use crate::model::PlanId;

pub(super) fn run(pass: &mut Pass, call: &Call, typed: &PlanId) -> Next {
    let projects = &pass.projects();
    // The plans being made may keep this id.
    if any_planning(projects) {
        return Next::NotYet;
    }
    let plans =
        projects.iter().filter(|project| project.is_selected(call.selector)).filter_map(ProjectStatus::approvable);
    let failing: Vec<_> = plans.map(|(plan, ..)| plan).filter(|plan| plan.policy_failure().is_some()).collect();
    let refusal = why_not(pass, call, typed).or(failing.is_empty().then_some(OverrideRefusal::NothingToOverride));
    for state_id in failing.iter().map(|plan| Some(&plan.state_id)).chain(failing.is_empty().then_some(None)) {
        let entry = pass.audit(call.actor(), "override", state_id);
        (entry.plan_id, entry.refusal) = (Some(typed.clone()), refusal.as_ref().map(ToString::to_string));
    }
    if let Some(refusal) = refusal {
        return Next::Reply(Reply::NotOverridden(refusal));
    }
    if let Some(plan_set) = &mut pass.subject_state.plan_set {
        plan_set.overridden.extend(failing.iter().map(|plan| (plan.state_id.clone(), call.request.author.clone())));
    }
    let projects = failing.iter().map(|plan| plan.project.clone()).collect();
    Next::Reply(Reply::Overridden { id: typed.clone(), projects })
}

fn why_not(pass: &PassState, call: &Call, typed: &PlanId) -> Option<OverrideRefusal> {
    let (facts, approvers) = (pass.facts, &pass.facts.settings.policy_approvers);
    match pass.plan_id() {
        _ if approvers.is_empty() => Some(OverrideRefusal::NoApprovers),
        _ if !call.may_write(facts) || !facts.is_among(&call.request.author, approvers) => {
            Some(OverrideRefusal::NotAnApprover)
        }
        None => Some(OverrideRefusal::NoPlan),
        Some(id) => (id != typed).then(|| OverrideRefusal::Superseded { typed: typed.clone(), current: id.clone() }),
    }
}
