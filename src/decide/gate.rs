//! The one gate. Nothing changes a state or gets write credentials except through [`pass`] or [`pass_chore`].
//!
//! It judges plain facts, which the caller has read just now, and leaves an audit entry either way.

use std::collections::BTreeSet;

use super::{Review, lifecycle};
use crate::model::{
    Access, Actor, ApplyOperation, AuditEntry, Condition, Digest, Environment, Mergeability, Operation, People, PlanId,
    PlanOperation, RequirePlanId, Requirement, Run, RunSource, UserId,
};

pub(super) struct Request<'a> {
    pub actor: Actor,
    /// Makes the audit entry's key, so that one attempt is recorded once.
    pub occasion: String,
    pub may_write: bool,
    pub applies_allowed: bool,
    pub require_plan_id: RequirePlanId,
    /// The id that was given. `None` is a bare `apply`.
    pub named: Option<PlanId>,
    /// The id of the plans on offer, or why there is none.
    pub current: Result<PlanId, Refusal>,
    /// Whether that id was on the forge before the comment was written.
    pub posted_first: bool,
    pub review: &'a Review,
    pub author: Option<UserId>,
    pub is_draft: bool,
    /// How many more ephemeral environments may go live, and the cap.
    pub room: Option<(usize, usize)>,
    pub candidates: Vec<Candidate<'a>>,
}

/// One saved plan.
pub(super) struct Candidate<'a> {
    pub plan: &'a Run,
    pub operation: &'a PlanOperation,
    pub environment: &'a Environment,
    /// What the plan would be based on if it were made now.
    pub fingerprint: &'a Digest,
    pub needs_id: bool,
    /// It has the changes that this head's first report showed.
    pub as_first_shown: bool,
    pub waits_for_merge: bool,
    pub require: BTreeSet<Requirement>,
    /// It runs the pull request's code from another commit than the head, which is all that reviews tell of.
    pub is_off_the_head: bool,
    /// A list of `appliers` that the person who asks is not on.
    pub outside: Option<&'a People>,
    /// A key that could have stopped it, and that is not honoured.
    pub barred_by: Option<&'a str>,
    /// An approver has accepted its policy failures under the current id.
    pub overridden: bool,
    /// It destroys something that had `prevent_destroy`.
    pub guarded: bool,
    pub awaits_proof: bool,
    /// A project that must be locked for it, and a link to the pull request that has the lock.
    pub locked: Option<(String, String)>,
    /// A project that it depends on, with changes that are neither applied nor part of the request.
    pub upstream: Option<String>,
    /// It is to start now, rather than after another of the request.
    pub starts: bool,
}

impl Candidate<'_> {
    /// Whether it takes up one of `max_environments`.
    pub fn goes_live(&self) -> bool {
        self.environment.is_ephemeral() && self.environment.condition != Condition::Live && !self.operation.destroy
    }
}

/// A field that is text is a project's name, unless it says otherwise.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Refusal {
    NotAWriter,
    NotAnApplier { project: String, appliers: People },
    Frozen,
    NoPlan,
    StillPlanning,
    Superseded { typed: PlanId, current: PlanId },
    AlreadyApplied(PlanId),
    NeedsId { id: PlanId, because: &'static str },
    Stale(String),
    Busy(String),
    AppliesOnMerge(String),
    Draft,
    Unhonoured { project: String, key: String },
    Policy { project: String, id: PlanId },
    AwaitsProof(String),
    Unmet(Requirement, &'static str),
    Locked { project: String, holder: String },
    Upstream { project: String, upstream: String },
    Full { cap: usize },
}

/// What to run for one candidate that passed.
pub(super) struct Permit {
    pub index: usize,
    pub operation: Operation,
    pub source: RunSource,
}

/// Lets all of a request through, or none of it.
pub(super) fn pass(request: &Request, audit: &mut Vec<AuditEntry>) -> Result<Vec<Permit>, Refusal> {
    let verdict = judge(request);
    let entry = |candidate: Option<&Candidate>| AuditEntry {
        key: Digest::of(&(&request.occasion, candidate.map(|candidate| &candidate.plan.id), format!("{verdict:?}"))),
        actor: request.actor.clone(),
        action: if candidate.is_some_and(|candidate| candidate.operation.destroy) { "destroy" } else { "apply" },
        project: candidate.map(|candidate| candidate.plan.project.clone()),
        state_id: candidate.map(|candidate| candidate.plan.state_id.clone()),
        plan_id: request.named.clone().or_else(|| request.current.clone().ok()),
        commit: candidate.map(|candidate| candidate.plan.source.commit.clone()),
        refusal: verdict.as_ref().err().map(ToString::to_string),
    };
    let decided = request.candidates.iter().filter(|candidate| candidate.starts || verdict.is_err());
    audit.extend(decided.map(Some).chain(request.candidates.is_empty().then_some(None)).map(entry));
    let plan_id = verdict?;
    let permit = |(index, candidate): (usize, &Candidate)| {
        let plan = candidate.plan;
        let operation = ApplyOperation {
            plan: plan.id.clone(),
            planned: candidate.operation.clone(),
            plan_id: plan_id.clone(),
            replacements: plan.changes().map_or(0, |changes| changes.counts.replace),
            found_objects: plan.outcome.as_ref().is_none_or(|outcome| outcome.found_objects),
            variables: plan.outcome.iter().flat_map(|outcome| outcome.variables.clone()).collect(),
            actor: request.actor.clone(),
            objects: plan.objects().to_vec(),
            destroy_provisioners: plan
                .outcome
                .iter()
                .flat_map(|outcome| outcome.analysis.destroy_provisioners.clone())
                .collect(),
        };
        Permit {
            index,
            operation: Operation::Apply(operation),
            source: RunSource { bundle: Some(plan.id.bundle()), ..plan.source.clone() },
        }
    };
    Ok(request.candidates.iter().enumerate().filter(|(_, candidate)| candidate.starts).map(permit).collect())
}

/// Work on a state that needs no plan.
pub(super) enum Chore {
    Cleanup,
    /// A writer's `unlock --state`, with the lock's id.
    ForceUnlock(String),
    /// The operator's own arguments.
    Exec(Vec<String>),
    /// Of this earlier version of a kept state.
    Restore(String),
}

/// Lets a chore run on the environment's stored source, which starts the code in it. Write credentials go only to
/// code that is approved, and to none under `apply = false`: any other gets a plan's, as it did when it was planned.
pub(super) fn pass_chore(
    chore: Chore,
    environment: &Environment,
    applies_allowed: bool,
    (actor, key): (Actor, Digest),
    audit: &mut Vec<AuditEntry>,
) -> Result<(Operation, RunSource), Refusal> {
    let is_trusted = applies_allowed && lifecycle::has_approved_code(environment);
    let access = if is_trusted { Access::Write } else { Access::Read };
    let exec = |args: &[&str], restores| Operation::Exec {
        args: args.iter().map(|arg| (*arg).to_owned()).collect(),
        access,
        restores,
    };
    let is_frozen = !applies_allowed && matches!(chore, Chore::ForceUnlock(_));
    let (action, operation) = match chore {
        // Its workspace is needed for as long as something may be imported into it.
        Chore::Cleanup => (
            "cleanup",
            Operation::Cleanup { delete_state: environment.rules.delete_state && environment.leaks.is_empty(), access },
        ),
        Chore::ForceUnlock(id) => ("unlock-state", exec(&["force-unlock", "-no-color", "-force", "--", &id], None)),
        Chore::Exec(args) => ("exec", Operation::Exec { args, access, restores: None }),
        // The engine must be able to open it.
        Chore::Restore(version) => ("restore", exec(&["state", "list", "-no-color"], Some(version))),
    };
    let source = lifecycle::teardown_source(environment);
    let verdict = check(!is_frozen, || Refusal::Frozen)
        .and_then(|()| check(environment.writer.is_none(), || Refusal::Busy(environment.project.clone())))
        .and_then(|()| Ok((operation, source.ok_or(Refusal::NoPlan)?.clone())));
    audit.push(AuditEntry {
        key,
        actor,
        action,
        project: Some(environment.project.clone()),
        state_id: Some(environment.state_id.clone()),
        plan_id: None,
        commit: source.map(|source| source.commit.clone()),
        refusal: verdict.as_ref().err().map(ToString::to_string),
    });
    verdict
}

/// The first check that fails is the reason given, so they go from who asks to what is asked.
fn judge(request: &Request) -> Result<PlanId, Refusal> {
    check(request.may_write, || Refusal::NotAWriter)?;
    check(request.applies_allowed, || Refusal::Frozen)?;
    let id = request.current.clone()?;
    check(!request.candidates.is_empty(), || Refusal::AlreadyApplied(id.clone()))?;
    if let Some(typed) = request.named.as_ref().filter(|typed| **typed != id) {
        return Err(Refusal::Superseded { typed: typed.clone(), current: id });
    }
    for candidate in &request.candidates {
        if let Some(appliers) = candidate.outside {
            return Err(Refusal::NotAnApplier { project: candidate.plan.project.clone(), appliers: appliers.clone() });
        }
        let is_named = request.named.is_some() && !(candidate.guarded && request.actor == Actor::Rule);
        if let Some(because) = why_id_is_needed(request, candidate).filter(|_| !is_named) {
            return Err(Refusal::NeedsId { id, because });
        }
        judge_one(request, candidate, &id)?;
    }
    match request.room {
        Some((room, cap)) if request.candidates.iter().filter(|candidate| candidate.goes_live()).count() > room => {
            Err(Refusal::Full { cap })
        }
        _ => Ok(id),
    }
}

fn judge_one(request: &Request, candidate: &Candidate, id: &PlanId) -> Result<(), Refusal> {
    let Candidate { plan, operation, environment, .. } = candidate;
    let project = || plan.project.clone();
    check(
        plan.succeeded()
            && operation.fingerprint == *candidate.fingerprint
            && operation.generation == environment.generation,
        || Refusal::Stale(project()),
    )?;
    check(!candidate.waits_for_merge, || Refusal::AppliesOnMerge(project()))?;
    check(!request.is_draft || environment.is_ephemeral(), || Refusal::Draft)?;
    if let Some(key) = candidate.barred_by {
        return Err(Refusal::Unhonoured { project: project(), key: key.to_owned() });
    }
    let verdict = plan.outcome.as_ref().and_then(|outcome| outcome.policy.as_ref());
    let is_allowed =
        operation.policies.is_none() || verdict.is_some_and(|verdict| verdict.allows() || candidate.overridden);
    check(is_allowed, || Refusal::Policy { project: project(), id: id.clone() })?;
    check(!candidate.awaits_proof || request.actor != Actor::Rule, || Refusal::AwaitsProof(project()))?;
    for requirement in &candidate.require {
        if let Some(because) = why_unmet(request, candidate, *requirement) {
            return Err(Refusal::Unmet(*requirement, because));
        }
    }
    if let Some((project, holder)) = candidate.locked.clone() {
        return Err(Refusal::Locked { project, holder });
    }
    check(environment.writer.is_none(), || Refusal::Busy(project()))?;
    candidate.upstream.clone().map_or(Ok(()), |upstream| Err(Refusal::Upstream { project: project(), upstream }))
}

fn why_id_is_needed(request: &Request, candidate: &Candidate) -> Option<&'static str> {
    let is_destructive = candidate.plan.changes().is_none_or(|changes| changes.destructive);
    match request.require_plan_id {
        _ if candidate.guarded => Some("this plan destroys something that `prevent_destroy` protected"),
        _ if candidate.needs_id || (candidate.operation.destroy && candidate.operation.is_partial()) => {
            Some("a plan of this kind is applied only by its id")
        }
        _ if !request.posted_first => Some("the plan was posted after your comment"),
        RequirePlanId::Never => None,
        RequirePlanId::Always => Some("this repository always asks for the plan's id"),
        RequirePlanId::Destructive if is_destructive => Some("this plan deletes or replaces something"),
        RequirePlanId::Destructive => {
            (!candidate.as_first_shown).then_some("the plan has changed since this commit's first report")
        }
    }
}

fn why_unmet(request: &Request, candidate: &Candidate, requirement: Requirement) -> Option<&'static str> {
    let review = request.review;
    match (requirement, &review.mergeability, &request.actor) {
        (Requirement::Approved | Requirement::Mergeable | Requirement::UpToDate, ..) if candidate.is_off_the_head => {
            Some("the plan is from another commit than this pull request's last")
        }
        (Requirement::Approved, ..) => (!review.approved).then_some("no other writer has approved the latest commit"),
        (Requirement::UpToDate, ..) => (!review.up_to_date).then_some("the branch is behind its base"),
        (Requirement::Mergeable, Mergeability::Yes, _) => None,
        (Requirement::Mergeable, Mergeability::No(because), _) => Some(because),
        (Requirement::Mergeable, Mergeability::Unknown, _) => Some("the forge has not said whether it can be merged"),
        (Requirement::NotAuthor, _, Actor::Person(user)) => {
            (request.author == Some(user.id)).then_some("you opened this pull request")
        }
        (Requirement::NotAuthor, ..) => None,
    }
}

fn check(holds: bool, otherwise: impl FnOnce() -> Refusal) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(otherwise()) }
}
