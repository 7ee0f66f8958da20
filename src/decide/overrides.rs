//! `furrow override`: a named approver accepts the policy failures of the plans under one id.

use super::draft::Draft;
use super::members::{self, Member};
use super::speech::list;
use crate::command::Selector;
use crate::model::{Actor, AuditEntry, Order, PlanId, Run};

pub(super) fn grant(draft: &mut Draft, order: &Order, typed: &PlanId, selector: &Selector) {
    let members = members::of(draft);
    // The plans being made may keep this id.
    if members.iter().any(Member::is_planning) {
        return;
    }
    let plans = members.iter().filter(|member| member.is_selected(selector)).filter_map(Member::offered);
    let failing: Vec<&Run> =
        plans.map(|(plan, ..)| plan.as_ref()).filter(|plan| plan.policy_failure().is_some()).collect();
    let refusal = why_not(draft, order, typed, &failing);
    let addresses = failing.iter().map(|plan| Some(&plan.address)).chain(failing.is_empty().then_some(None));
    for address in addresses {
        let entry = draft.audit_entry(Actor::Person(order.author.clone()), "override", address);
        let refusal = refusal.as_ref().map(|(because, _)| because.clone());
        draft.writes.audit.push(AuditEntry { plan_id: Some(typed.clone()), refusal, ..entry });
    }
    if let Some((because, remedy)) = refusal {
        return draft.answer(order.id, format!("**Not overridden:** {because}. {remedy}"));
    }
    if let Some(offer) = &mut draft.memory.offer {
        offer.overridden.extend(failing.iter().map(|plan| (plan.address.clone(), order.author.clone())));
    }
    let projects = list(failing.iter().map(|plan| plan.project.as_str()));
    let reply = format!(
        "**Overridden:** the policy failures of {projects} no longer stop plan `{typed}`. That holds for this id only."
    );
    draft.answer(order.id, reply);
}

/// The cause, and the remedy.
fn why_not(draft: &Draft, order: &Order, typed: &PlanId, failing: &[&Run]) -> Option<(String, String)> {
    let facts = draft.facts;
    let approvers = &facts.policy.policy_approvers;
    Some(match &draft.memory.offer {
        _ if approvers.is_empty() => (
            "the server names no `policy_approvers` for this repository".into(),
            "Change the plan to meet the policy, or ask whoever runs furrow to name some.".into(),
        ),
        _ if !facts.writers.contains(&order.author.id) || !facts.is_among(&order.author, approvers) => (
            "that needs one of the `policy_approvers`, with write access".into(),
            super::speech::with_rights_unread(facts, format!("Ask one of {}.", list(approvers.names()))),
        ),
        None => ("there is no plan here".into(), "For a fresh one, comment `furrow plan`.".into()),
        Some(offer) if offer.id != *typed => (
            format!("`{typed}` is not the current plan, which is `{}`", offer.id),
            format!("Read the report, then comment `furrow override {}`.", offer.id),
        ),
        Some(_) if failing.is_empty() => ("no policy stops this plan".into(), "Nothing more is needed.".into()),
        Some(_) => return None,
    })
}

/// Whether a policy stops a member's plan. One that is for reading only has no id to override.
pub(super) fn is_stopped(draft: &Draft, member: &Member) -> bool {
    member.offered().is_some_and(|(plan, ..)| plan.policy_failure().is_some() && !draft.is_overridden(&plan.address))
}
