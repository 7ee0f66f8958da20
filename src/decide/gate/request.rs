//! The facts that the gate needs to decide on an apply.

use std::collections::BTreeSet;

use super::refusal::Refusal;
use crate::decide::facts::Review;
use crate::decide::lifecycle::Environment;
use crate::model::{
    Actor, Digest, People, PlanId, PlanOperation, RequirePlanId, Requirement, Run, Unsupported, UserId,
};

pub struct ApplyRequest<'a> {
    pub actor: Actor,
    /// Part of the audit entry's key, so that one attempt is recorded once however many passes make it.
    pub attempt: String,
    /// The actor has write access to the repository.
    pub may_write: bool,
    /// The server's `apply` setting.
    pub applies_allowed: bool,
    pub require_plan_id: RequirePlanId,
    /// `None` is a bare `furrow apply`.
    pub typed_id: Option<PlanId>,
    /// The id of the current plans, or why there is none.
    pub current_id: Result<PlanId, Refusal>,
    /// The current id was on the forge before the comment was written.
    pub posted_first: bool,
    pub review: Review,
    /// The pull request's author.
    pub author: Option<UserId>,
    pub is_draft: bool,
    /// How many more previews may go live, and `max_environments`.
    pub room: Option<(usize, usize)>,
    pub candidates: Vec<Candidate<'a>>,
}

/// One saved plan that the request would apply.
pub struct Candidate<'a> {
    pub plan: &'a Run,
    pub operation: &'a PlanOperation,
    pub environment: &'a Environment,
    /// The fingerprint that the plan would have if it were made now.
    pub fingerprint: &'a Digest,
    pub conditions: Conditions<'a>,
}

/// What the pull request and its rules mean for one plan. The default puts nothing in the plan's way.
#[derive(Default)]
pub struct Conditions<'a> {
    /// A bare `apply` is not enough for this kind of plan.
    pub needs_id: bool,
    /// The plan has the same changes as the first report on this head.
    pub as_first_shown: bool,
    pub waits_for_merge: bool,
    pub require: BTreeSet<Requirement>,
    /// The plan runs unapproved code from a commit that is not the head, so the head's reviews do not cover it.
    pub is_not_from_head: bool,
    /// A list of `appliers` that the actor is not on.
    pub excluded_by: Option<&'a People>,
    /// A setting that furrow does not support, and that might have stopped the apply.
    pub unsupported: Option<Unsupported>,
    /// A policy approver has accepted its policy failures under the current id.
    pub overridden: bool,
    /// The plan destroys something that had `prevent_destroy`.
    pub destroys_protected: bool,
    pub awaits_proof: bool,
    /// A link to another pull request that holds its project's lock.
    pub locked_by: Option<String>,
    /// A project that it depends on, with changes that are neither applied nor part of the request.
    pub upstream: Option<String>,
    /// The same, for a project that may import an object which this plan forgets.
    pub importer: Option<String>,
    /// The plan depends on another plan of the request, and comes to the gate again once that one is applied.
    pub starts_later: bool,
}

impl<'a> Candidate<'a> {
    /// A plan that needs its id, and to which no pull request's rules apply. The operator's destroy is one.
    pub fn by_id(plan: &'a Run, operation: &'a PlanOperation, environment: &'a Environment) -> Self {
        let conditions = Conditions { needs_id: true, ..Conditions::default() };
        Self { plan, operation, environment, fingerprint: &operation.fingerprint, conditions }
    }

    /// Whether applying it adds a live preview, which counts towards `max_environments`.
    pub fn goes_live(&self) -> bool {
        self.environment.is_ephemeral() && !self.environment.is_live() && !self.operation.destroy
    }
}
