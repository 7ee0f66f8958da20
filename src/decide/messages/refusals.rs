//! Why the gate said no, and what to do about it.

use std::fmt;

use itertools::chain;

use super::text::{list, paragraphs};
use crate::decide::commands::OverrideRefusal;
use crate::decide::facts::Facts;
use crate::decide::gate::{IdReason, Refusal, Unmet};
use crate::model::Requirement;
use crate::report::markdown::{code, fence};

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotAWriter => f.write_str("that needs write access to this repository"),
            Self::NotAnApplier { project, .. } => write!(f, "you are not one of the `appliers` of {}", code(project)),
            Self::Unsupported { project, key } => write!(f, "{} is blocked by {}", code(project), code(&key.key)),
            Self::Policy { project, .. } => write!(f, "the plan for {} has not passed its policies", code(project)),
            Self::AwaitsProof(project) => write!(f, "the findings of {} are still being checked", code(project)),
            Self::AppliesDisabled => f.write_str("the server has `apply = false` for this repository"),
            Self::NoPlan => f.write_str("the report has no plan that can be applied"),
            Self::StillPlanning => f.write_str("the plan is still being made"),
            Self::Superseded { typed, current } => write!(f, "`{typed}` is not the current plan, which is `{current}`"),
            Self::AlreadyApplied(id) => {
                write!(f, "nothing that you named is left to apply in `{id}`, and a plan runs only once")
            }
            Self::NeedsId { because, .. } => f.write_str(why_id_is_needed(*because)),
            Self::Stale(project) => write!(f, "the plan for {} is out of date", code(project)),
            Self::Busy(project) => write!(f, "another run is changing the state of {}", code(project)),
            Self::AppliesOnMerge(project) => {
                write!(f, "{} has `approve: auto`, so it is applied after the merge", code(project))
            }
            Self::Draft => {
                f.write_str("this pull request is a draft, and a draft is not applied to a standing project")
            }
            Self::Unmet(requirement, because) => write!(f, "`{requirement}` is required, but {}", why_unmet(*because)),
            Self::Locked { project, holder } => {
                write!(f, "{} is locked by {holder}, which has applied changes that are not merged", code(project))
            }
            Self::Upstream { project, upstream } => {
                write!(f, "{} depends on {}, which is not applied yet", code(project), code(upstream))
            }
            Self::Full { cap } => {
                write!(f, "this repository is at its limit of live environments (`max_environments = {cap}`)")
            }
        }
    }
}

fn why_id_is_needed(reason: IdReason) -> &'static str {
    match reason {
        IdReason::DestroysProtected => "this plan destroys something that `prevent_destroy` protected",
        IdReason::KindOfPlan => "a plan of this kind is applied only by its id",
        IdReason::PostedAfterComment => "the plan was posted after your comment",
        IdReason::AlwaysRequired => "this repository always asks for the plan's id",
        IdReason::Destructive => "this plan deletes or replaces something",
        IdReason::ChangedSinceFirstReport => "the plan has changed since this commit's first report",
    }
}

fn why_unmet(reason: Unmet) -> &'static str {
    match reason {
        Unmet::NotFromHead => "the plan is from another commit than this pull request's head",
        Unmet::NoApproval => "no other writer has approved the latest commit",
        Unmet::BehindBase => "the branch is behind its base",
        Unmet::NotMergeable(because) => because,
        Unmet::MergeabilityUnknown => "the forge is still working out whether it can be merged",
        Unmet::IsAuthor => "you opened this pull request",
    }
}

pub fn remedy(refusal: &Refusal) -> String {
    let again = |first: &str| format!("{first}, then comment `furrow apply` with the report's id.");
    match refusal {
        Refusal::NotAWriter => "Ask someone who has it to read the plan and comment `furrow apply` with its id.".into(),
        Refusal::NotAnApplier { appliers, .. } => {
            format!("Ask one of {} to comment `furrow apply` with the report's id.", list(appliers.names()))
        }
        Refusal::Unsupported { key, .. } => key.instead.clone(),
        Refusal::Policy { id, .. } => format!(
            "Push a change that passes them, or have one of the `policy_approvers` comment `furrow override {id}`."
        ),
        Refusal::AwaitsProof(_) => "The automatic apply continues once that is done.".into(),
        Refusal::AppliesDisabled => "Ask the operator to allow applies.".into(),
        Refusal::NoPlan | Refusal::AlreadyApplied(_) | Refusal::Stale(_) => {
            "For a fresh plan, comment `furrow plan`.".into()
        }
        Refusal::StillPlanning => again("Read it when the report shows it"),
        Refusal::Superseded { current: id, .. } | Refusal::NeedsId { id, .. } => {
            format!("Read the report, then comment `furrow apply {id}`.")
        }
        Refusal::Busy(_) => again("Wait for the new plan that follows it"),
        Refusal::AppliesOnMerge(_) => "Merge the pull request.".into(),
        Refusal::Draft => again("Mark the pull request as ready"),
        Refusal::Unmet(Requirement::Approved, _) => again("Get an approving review"),
        Refusal::Unmet(_, Unmet::MergeabilityUnknown) => again("Wait a minute"),
        Refusal::Unmet(Requirement::Mergeable, _) => again("Fix whatever blocks the merge"),
        Refusal::Unmet(Requirement::UpToDate, _) => again("Merge the base into this branch or rebase it"),
        Refusal::Unmet(Requirement::NotAuthor, _) => {
            "Ask another writer to comment `furrow apply` with the report's id.".into()
        }
        Refusal::Locked { holder, .. } => {
            format!(
                "The lock frees when {holder} is merged or rolled back, or someone comments `furrow unlock` on it. The \
                 project is then planned again."
            )
        }
        Refusal::Upstream { .. } => {
            again("Apply the upstream project first, which under `approve: auto` means to merge")
        }
        Refusal::Full { .. } => again("Close another pull request or comment `furrow destroy` on one"),
    }
}

pub fn refused(facts: &Facts, refusal: &Refusal) -> String {
    with_rights_unread(facts, format!("**Not applied:** {refusal}. {}", remedy(refusal)))
}

impl fmt::Display for OverrideRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoApprovers => f.write_str("the server names no `policy_approvers` for this repository"),
            Self::NotAnApprover => f.write_str("that needs one of the `policy_approvers`, with write access"),
            Self::NoPlan => f.write_str("the report has no plan"),
            Self::Superseded { typed, current } => write!(f, "`{typed}` is not the current plan, which is `{current}`"),
            Self::NothingToOverride => f.write_str("no policy stops this plan"),
        }
    }
}

pub fn not_overridden(facts: &Facts, refusal: &OverrideRefusal) -> String {
    let remedy = match refusal {
        OverrideRefusal::NoApprovers => "Change the plan to meet the policy, or ask the operator to name some.".into(),
        OverrideRefusal::NotAnApprover => {
            with_rights_unread(facts, format!("Ask one of {}.", list(facts.settings.policy_approvers.names())))
        }
        OverrideRefusal::NoPlan => "For a fresh one, comment `furrow plan`.".into(),
        OverrideRefusal::Superseded { current, .. } => {
            format!("Read the report, then comment `furrow override {current}`.")
        }
        OverrideRefusal::NothingToOverride => "Nothing more is needed.".into(),
    };
    format!("**Not overridden:** {refusal}. {remedy}")
}

fn with_rights_unread(facts: &Facts, text: String) -> String {
    paragraphs(chain!([text], rights_unread(facts)))
}

pub fn rights_unread(facts: &Facts) -> Option<String> {
    let why = facts.rights_unread.as_ref()?;
    Some(format!("What the forge does not let furrow read counts as a no. The forge said:\n\n{}", fence("text", why)))
}
