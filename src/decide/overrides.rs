//! `furrow override`: a named approver accepts the policy failures of the plans under one id.

use super::draft::PassState;
use super::members::{self, ProjectStatus};
use super::speech::list;
use crate::command::Selector;
use crate::model::{Actor, AuditEntry, CommandRequest, PlanId, Run};

pub(super) fn grant(pass: &mut PassState, request: &CommandRequest, typed: &PlanId, selector: &Selector) {
    let members = members::of(pass);
    // The plans being made may keep this id.
    if members.iter().any(ProjectStatus::is_planning) {
        return;
    }
    let plans = members.iter().filter(|member| member.is_selected(selector)).filter_map(ProjectStatus::offered);
    let failing: Vec<&Run> =
        plans.map(|(plan, ..)| plan.as_ref()).filter(|plan| plan.policy_failure().is_some()).collect();
    let refusal = why_not(pass, request, typed, &failing);
    let state_ids = failing.iter().map(|plan| Some(&plan.state_id)).chain(failing.is_empty().then_some(None));
    for state_id in state_ids {
        let entry = pass.audit_entry(Actor::Person(request.author.clone()), "override", state_id);
        let refusal = refusal.as_ref().map(|(because, _)| because.clone());
        pass.writes.audit.push(AuditEntry { plan_id: Some(typed.clone()), refusal, ..entry });
    }
    if let Some((because, remedy)) = refusal {
        return pass.answer(request.id, format!("**Not overridden:** {because}. {remedy}"));
    }
    if let Some(plan_set) = &mut pass.subject_state.plan_set {
        plan_set.overridden.extend(failing.iter().map(|plan| (plan.state_id.clone(), request.author.clone())));
    }
    let projects = list(failing.iter().map(|plan| plan.project.as_str()));
    let reply = format!(
        "**Overridden:** the policy failures of {projects} no longer stop plan `{typed}`. That holds for this id only."
    );
    pass.answer(request.id, reply);
}

/// The cause, and the remedy.
fn why_not(pass: &PassState, request: &CommandRequest, typed: &PlanId, failing: &[&Run]) -> Option<(String, String)> {
    let facts = pass.facts;
    let approvers = &facts.settings.policy_approvers;
    Some(match &pass.subject_state.plan_set {
        _ if approvers.is_empty() => (
            "the server names no `policy_approvers` for this repository".into(),
            "Change the plan to meet the policy, or ask whoever runs furrow to name some.".into(),
        ),
        _ if !facts.writers.contains(&request.author.id) || !facts.is_among(&request.author, approvers) => (
            "that needs one of the `policy_approvers`, with write access".into(),
            super::speech::with_rights_unread(facts, format!("Ask one of {}.", list(approvers.names()))),
        ),
        None => ("there is no plan here".into(), "For a fresh one, comment `furrow plan`.".into()),
        Some(plan_set) if plan_set.id != *typed => (
            format!("`{typed}` is not the current plan, which is `{}`", plan_set.id),
            format!("Read the report, then comment `furrow override {}`.", plan_set.id),
        ),
        Some(_) if failing.is_empty() => ("no policy stops this plan".into(), "Nothing more is needed.".into()),
        Some(_) => return None,
    })
}

/// Whether a policy stops a member's plan. One that is for reading only has no id to override.
pub(super) fn is_stopped(pass: &PassState, member: &ProjectStatus) -> bool {
    member.offered().is_some_and(|(plan, ..)| plan.policy_failure().is_some() && !pass.is_overridden(&plan.state_id))
}
