//! Why the gate said no, and what to do about it.

use std::fmt;

use itertools::{Itertools, chain};

use super::locks;
use super::text::{list, paragraphs};
use crate::decide::commands::OverrideRefusal;
use crate::decide::facts::Facts;
use crate::decide::gate::{IdReason, Refusal, Unmet};
use crate::decide::pass_state::PassState;
use crate::model::{PlanId, Requirement};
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
            Self::NeedsId { project, because, .. } => f.write_str(&why_id_is_needed(&code(project), *because)),
            Self::Stale(project) => write!(f, "the plan for {} is out of date", code(project)),
            Self::Busy(project) => write!(f, "another run is changing the state of {}", code(project)),
            Self::AppliesOnMerge(project) => {
                write!(f, "{} has `approve: auto`, so it is applied after the merge", code(project))
            }
            Self::Draft(project) => {
                write!(f, "this pull request is a draft, and {} is a standing project", code(project))
            }
            Self::Unmet { project, requirement, because } => {
                write!(f, "for {}, `{requirement}` is required, but {}", code(project), why_unmet(*because))
            }
            Self::Locked { project, holder } => {
                write!(f, "{} is locked by {holder}, which has applied changes that are not merged", code(project))
            }
            Self::Upstream { project, upstream } => {
                write!(f, "{} depends on {}, which is not applied yet", code(project), code(upstream))
            }
            Self::Importer { project, importer } => write!(
                f,
                "{} forgets objects that may be meant for {}, which is not applied yet",
                code(project),
                code(importer)
            ),
            Self::Full { cap } => {
                write!(f, "this repository is at its limit of live environments (`max_environments = {cap}`)")
            }
        }
    }
}

fn why_id_is_needed(project: &str, reason: IdReason) -> String {
    match reason {
        IdReason::DestroysProtected => {
            format!("the plan for {project} destroys something that `prevent_destroy` protected")
        }
        IdReason::KindOfPlan => format!("the plan for {project} is of a kind that is applied only by its id"),
        IdReason::StateEdit => format!("a change to the state of {project} is made only by its id"),
        IdReason::PostedAfterComment => "the plan was posted after your comment".into(),
        IdReason::AlwaysRequired => "this repository always asks for the plan's id".into(),
        IdReason::Destructive => format!("the plan for {project} deletes or replaces something"),
        IdReason::ChangedSinceFirstReport => {
            format!("the plan for {project} has changed since this commit's first report")
        }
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

/// `id` is that of the current plans.
pub fn remedy(refusal: &Refusal, id: Option<&PlanId>) -> String {
    let apply = id.map_or("`furrow apply` with the report's id".to_owned(), |id| format!("`furrow apply {id}`"));
    let again = |first: &str| format!("{first}, then comment {apply}.");
    // These lead to a new plan, under another id.
    let anew = |first: &str| format!("{first}, then comment `furrow apply` with the report's id.");
    match refusal {
        Refusal::NotAWriter => format!("Ask someone who has it to read the plan and comment {apply}."),
        Refusal::NotAnApplier { appliers, .. } => {
            format!("Ask one of {} to comment {apply}.", list(appliers.names()))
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
        Refusal::StillPlanning => anew("Read it when the report shows it"),
        Refusal::Superseded { current: id, .. } | Refusal::NeedsId { id, .. } => {
            format!("Read the report, then comment `furrow apply {id}`.")
        }
        Refusal::Busy(_) => anew("Wait for the new plan that follows it"),
        Refusal::AppliesOnMerge(_) => "Merge the pull request.".into(),
        Refusal::Draft(_) => again("Mark the pull request as ready"),
        Refusal::Unmet { requirement: Requirement::Approved, .. } => again("Get an approving review"),
        Refusal::Unmet { because: Unmet::MergeabilityUnknown, .. } => again("Wait a minute"),
        Refusal::Unmet { requirement: Requirement::Mergeable, .. } => again("Fix whatever blocks the merge"),
        Refusal::Unmet { requirement: Requirement::UpToDate, .. } => {
            anew("Merge the base into this branch or rebase it")
        }
        Refusal::Unmet { requirement: Requirement::NotAuthor, .. } => {
            format!("Ask another writer to comment {apply}.")
        }
        Refusal::Locked { holder, .. } => {
            format!("Wait until {holder} is merged, rolled back or unlocked: the project is then planned again.")
        }
        Refusal::Upstream { .. } => {
            anew("Apply the upstream project first, which under `approve: auto` means to merge")
        }
        Refusal::Importer { importer, .. } => {
            anew(&format!("So that no object is left without a state, apply {} first", code(importer)))
        }
        Refusal::Full { .. } => again("Close another pull request or comment `furrow destroy` on one"),
    }
}

const IN_SERVER_FILE: &str = "in this repository's `[[repo]]` of the server file";

/// Where the rule behind a refusal is written, if anyone wrote it.
fn source(facts: &Facts, refusal: &Refusal) -> Option<String> {
    let (settings, default) = (&facts.settings, &facts.default);
    let in_projects_file = match &default.common.file_name {
        Some(name) => format!("in {} on {}", code(name), code(&default.branch)),
        None => "in the server's `projects_file`".to_owned(),
    };
    let located = |project: &str| facts.current_tree().and_then(|tree| tree.named(project));
    let inherited = |project: &str| match located(project).is_some_and(|it| default.ruling_entry(it).is_none()) {
        true => format!("{in_projects_file}, for another project: one that is not listed there gets the rules of all"),
        false => in_projects_file.clone(),
    };
    let (key, place) = match refusal {
        Refusal::Unmet { project, requirement, .. } => {
            let is_preview = located(project).is_some_and(|located| located.entry.ephemeral);
            let bound = &default.common.rules;
            match () {
                () if is_preview && settings.require_ephemeral.contains(requirement) => {
                    ("`require_ephemeral`", IN_SERVER_FILE.into())
                }
                () if !is_preview && settings.require.contains(requirement) => ("`require`", IN_SERVER_FILE.into()),
                () if bound.require.contains(requirement) || bound.require_for_edits.contains(requirement) => {
                    ("a requirement", "in the server's `atlantis_config`".into())
                }
                () if default.common.is_atlantis => ("a requirement", inherited(project)),
                () => ("`require`", inherited(project)),
            }
        }
        Refusal::NotAnApplier { appliers, .. } if *appliers == settings.appliers => {
            ("`appliers`", IN_SERVER_FILE.into())
        }
        Refusal::NotAnApplier { project, .. } => ("`appliers`", inherited(project)),
        Refusal::AppliesOnMerge(project) => ("`approve`", inherited(project)),
        Refusal::Policy { project, .. } => {
            let has_own = located(project).is_some_and(|located| !default.rules_for(located).policies.is_empty());
            match (settings.server_policies.is_some(), has_own) {
                (true, true) => ("`policies`", format!("{IN_SERVER_FILE}, and {in_projects_file}")),
                (true, false) => ("`policies`", IN_SERVER_FILE.into()),
                (false, _) => ("`policies`", inherited(project)),
            }
        }
        Refusal::NeedsId {
            because: IdReason::AlwaysRequired | IdReason::Destructive | IdReason::ChangedSinceFirstReport,
            ..
        } => ("`require_plan_id`", format!("which can be set {IN_SERVER_FILE}")),
        Refusal::AppliesDisabled => ("`apply`", IN_SERVER_FILE.into()),
        Refusal::Full { .. } => ("`max_environments`", IN_SERVER_FILE.into()),
        _ => return None,
    };
    Some(format!("The rule is {key}, {place}."))
}

/// Where the rule is written, and what to do: the sentences that follow a refusal's reason.
pub fn advice(pass: &PassState, refusal: &Refusal) -> String {
    let circle = locks::circle(pass).filter(|_| matches!(refusal, Refusal::Locked { .. }));
    chain!(source(pass.facts, refusal), [circle.unwrap_or_else(|| remedy(refusal, pass.plan_id()))]).join(" ")
}

pub fn refused(pass: &PassState, refusal: &Refusal) -> String {
    with_rights_unread(pass.facts, format!("**Not applied:** {refusal}. {}", advice(pass, refusal)))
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
