//! The gate's checks. The first that fails is the reason given, so they start with who asks and end with the plan's
//! details.

use super::refusal::{IdReason, Refusal, Unmet};
use super::request::{ApplyRequest, Candidate};
use crate::model::{Actor, Mergeability, PlanId, RequirePlanId, Requirement};

/// Returns the id under which the plans are applied.
pub fn check(request: &ApplyRequest) -> Result<PlanId, Refusal> {
    require(request.may_write, || Refusal::NotAWriter)?;
    require(request.applies_allowed, || Refusal::AppliesDisabled)?;
    let id = request.current_id.clone()?;
    require(!request.candidates.is_empty(), || Refusal::AlreadyApplied(id.clone()))?;
    if let Some(typed) = request.typed_id.as_ref().filter(|typed| **typed != id) {
        return Err(Refusal::Superseded { typed: typed.clone(), current: id });
    }
    request.candidates.iter().try_for_each(|candidate| check_plan(request, candidate, &id))?;
    match request.room {
        Some((room, cap)) if request.candidates.iter().filter(|candidate| candidate.goes_live()).count() > room => {
            Err(Refusal::Full { cap })
        }
        _ => Ok(id),
    }
}

pub fn check_plan(request: &ApplyRequest, candidate: &Candidate, id: &PlanId) -> Result<(), Refusal> {
    let Candidate { plan, operation, environment, fingerprint, conditions } = candidate;
    let project = || plan.project.clone();
    if let Some(appliers) = conditions.excluded_by {
        return Err(Refusal::NotAnApplier { project: project(), appliers: appliers.clone() });
    }
    // An automatic apply passes the current id, but nobody has read its plan.
    let has_id = request.typed_id.is_some() && !(conditions.destroys_protected && request.actor == Actor::Rule);
    if let Some(because) = why_id_is_needed(request, candidate).filter(|_| !has_id) {
        return Err(Refusal::NeedsId { project: project(), id: id.clone(), because });
    }
    let is_fresh = operation.fingerprint == **fingerprint && operation.generation == environment.generation;
    require(plan.succeeded() && is_fresh, || Refusal::Stale(project()))?;
    require(!conditions.waits_for_merge, || Refusal::AppliesOnMerge(project()))?;
    require(!request.is_draft || environment.is_ephemeral(), || Refusal::Draft(project()))?;
    if let Some(key) = &conditions.unsupported {
        return Err(Refusal::Unsupported { project: project(), key: key.clone() });
    }

    let passes =
        operation.policies.is_none() || plan.policy().is_some_and(|verdict| verdict.allows() || conditions.overridden);
    require(passes, || Refusal::Policy { project: project(), id: id.clone() })?;
    require(!conditions.awaits_proof || request.actor != Actor::Rule, || Refusal::AwaitsProof(project()))?;
    for requirement in &conditions.require {
        if let Some(because) = why_unmet(request, candidate, *requirement) {
            return Err(Refusal::Unmet { project: project(), requirement: *requirement, because });
        }
    }
    if let Some(holder) = conditions.locked_by.clone() {
        return Err(Refusal::Locked { project: project(), holder });
    }
    require(environment.writer.is_none(), || Refusal::Busy(project()))?;
    if let Some(upstream) = conditions.upstream.clone() {
        return Err(Refusal::Upstream { project: project(), upstream });
    }
    conditions.importer.clone().map_or(Ok(()), |importer| Err(Refusal::Importer { project: project(), importer }))
}

fn why_id_is_needed(request: &ApplyRequest, candidate: &Candidate) -> Option<IdReason> {
    let is_destructive = candidate.plan.changes().is_none_or(|changes| changes.destructive);
    let is_partial_destroy = candidate.operation.destroy && candidate.operation.is_partial();
    match request.require_plan_id {
        _ if candidate.operation.edit.is_some() => Some(IdReason::StateEdit),
        _ if candidate.conditions.destroys_protected => Some(IdReason::DestroysProtected),
        _ if candidate.conditions.needs_id || is_partial_destroy => Some(IdReason::KindOfPlan),
        _ if !request.posted_first => Some(IdReason::PostedAfterComment),
        RequirePlanId::Never => None,
        RequirePlanId::Always => Some(IdReason::AlwaysRequired),
        RequirePlanId::Destructive if is_destructive => Some(IdReason::Destructive),
        RequirePlanId::Destructive => {
            (!candidate.conditions.as_first_shown).then_some(IdReason::ChangedSinceFirstReport)
        }
    }
}

fn why_unmet(request: &ApplyRequest, candidate: &Candidate, requirement: Requirement) -> Option<Unmet> {
    let review = &request.review;
    match (requirement, &review.mergeability, &request.actor) {
        (Requirement::NotAuthor, _, Actor::Person(user)) => {
            (request.author == Some(user.id)).then_some(Unmet::IsAuthor)
        }
        (Requirement::NotAuthor, ..) => None,
        _ if candidate.conditions.is_not_from_head => Some(Unmet::NotFromHead),
        (Requirement::Approved, ..) => (!review.approved).then_some(Unmet::NoApproval),
        (Requirement::UpToDate, ..) => (!review.up_to_date).then_some(Unmet::BehindBase),
        (Requirement::Mergeable, Mergeability::Yes, _) => None,
        (Requirement::Mergeable, Mergeability::No(because), _) => Some(Unmet::NotMergeable(because)),
        (Requirement::Mergeable, Mergeability::Unknown, _) => Some(Unmet::MergeabilityUnknown),
    }
}

fn require(holds: bool, otherwise: impl FnOnce() -> Refusal) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(otherwise()) }
}
