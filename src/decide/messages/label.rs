//! Where a project stands, in the word or two beside its name.

use crate::decide::desired::{Goal, Phase, ProjectStatus, Rest, Wait};
use crate::decide::pass_state::PassState;
use crate::model::Run;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Label {
    Planning,
    Waiting,
    Blocked,
    Failed,
    Applying,
    Applied,
    Destroying,
    Destroyed,
    Parked,
    Live,
    #[strum(to_string = "cleaning up")]
    CleaningUp,
    #[strum(to_string = "state lost")]
    StateLost,
    #[strum(to_string = "destroy plan")]
    DestroyPlan,
    #[strum(to_string = "partial plan")]
    PartialPlan,
    #[strum(to_string = "partial destroy plan")]
    PartialDestroyPlan,
    #[strum(to_string = "not planned")]
    NotPlanned,
    #[strum(to_string = "not applied")]
    NotApplied,
    #[strum(to_string = "deleted, and kept")]
    DeletedAndKept,
    #[strum(to_string = "objects left behind")]
    LeftBehind,
    #[strum(to_string = "no longer recorded")]
    NoLongerRecorded,
}

/// `None` for an ordinary plan.
pub fn of(pass: &PassState, project: &ProjectStatus) -> Option<Label> {
    let has_only_leaks = project.environment(pass).is_some_and(|own| own.has_only_leaks() && own.applied.is_some());
    let destroys = |apply: &Run| apply.as_apply().is_some_and(|apply| apply.planned.destroys_all());
    Some(match (&project.phase, &project.desired.goal) {
        _ if has_only_leaks && !project.is_busy() && project.ready().is_none() => Label::LeftBehind,
        (Phase::Applying(apply), _) if destroys(apply) => Label::Destroying,
        (Phase::Applying(_), _) => Label::Applying,
        (Phase::Applied(apply), _) if destroys(apply) => Label::Destroyed,
        (Phase::Applied(_), _) => Label::Applied,
        (Phase::Needed | Phase::Working, Goal::Cleanup) => Label::CleaningUp,
        (Phase::Needed | Phase::Working, _) => Label::Planning,
        (Phase::Failed(_), _) | (Phase::Idle, Goal::Fault(_)) => Label::Failed,
        (Phase::Lost(_), _) => Label::StateLost,
        (Phase::Ready(plan), _) => match plan.as_plan().map(|plan| (plan.destroy, plan.is_partial()))? {
            (true, true) => Label::PartialDestroyPlan,
            (true, false) => Label::DestroyPlan,
            (false, true) => Label::PartialPlan,
            (false, false) => return None,
        },
        (Phase::Idle, Goal::Rest(Rest::NotPlanned)) => Label::NotPlanned,
        (Phase::Idle, Goal::Rest(Rest::Parked)) => Label::Parked,
        (Phase::Idle, Goal::Rest(Rest::Live)) => Label::Live,
        (Phase::Idle, Goal::Rest(Rest::DeletedAndKept)) => Label::DeletedAndKept,
        (Phase::Idle, Goal::Wait(Wait::Dependants(_))) => Label::Blocked,
        (Phase::Idle | Phase::Premature(_), _) => Label::Waiting,
    })
}
