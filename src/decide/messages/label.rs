//! The short label beside a project's name in the report, such as "applying".

use crate::decide::desired::{Goal, Phase, ProjectStatus, Skip, Wait};
use crate::decide::pass_state::PassState;
use crate::model::Refresh;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Label {
    Planning,
    Waiting,
    Blocked,
    Failed,
    Cancelled,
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
    #[strum(to_string = "refresh only")]
    RefreshOnly,
    #[strum(to_string = "after the state change")]
    StateEdit,
    #[strum(to_string = "on request")]
    OnRequest,
    #[strum(to_string = "planned with mocks")]
    MockPlan,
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

    Some(match (&project.phase, &project.desired.goal) {
        _ if has_only_leaks && !project.is_busy() && project.ready().is_none() => Label::LeftBehind,
        (Phase::Applying(apply), _) if apply.is_full_destroy() => Label::Destroying,
        (Phase::Applying(_), _) => Label::Applying,
        (Phase::Applied(apply), _) if apply.is_full_destroy() => Label::Destroyed,
        (Phase::Applied(_), _) => Label::Applied,
        (Phase::Needed | Phase::Working, Goal::Cleanup) => Label::CleaningUp,
        (Phase::Needed | Phase::Working, _) => Label::Planning,
        (Phase::Failed(plan) | Phase::AwaitsUpstream(plan), _) if !plan.mocked().is_empty() => Label::MockPlan,
        _ if project.is_cancelled() => Label::Cancelled,
        (Phase::Failed(_), _) | (Phase::Idle, Goal::Fault(_)) => Label::Failed,
        (Phase::StateLost(_), _) => Label::StateLost,
        _ if project.edit().is_some() => Label::StateEdit,
        (Phase::Ready(plan), _) if plan.as_plan()?.refresh == Refresh::Only => Label::RefreshOnly,
        (Phase::Ready(plan), _) => match plan.as_plan().map(|plan| (plan.destroy, plan.is_partial()))? {
            (true, true) => Label::PartialDestroyPlan,
            (true, false) => Label::DestroyPlan,
            (false, true) => Label::PartialPlan,
            (false, false) => return None,
        },
        (
            Phase::Idle,
            Goal::Skip(Skip::NotPlanned | Skip::Excluded | Skip::NoLongerAProject) | Goal::Wait(Wait::Comment(_)),
        ) => Label::NotPlanned,
        (Phase::Idle, Goal::Skip(Skip::Parked)) => Label::Parked,
        (Phase::Idle, Goal::Skip(Skip::OnRequest)) => Label::OnRequest,
        (Phase::Idle, Goal::Skip(Skip::Live)) => Label::Live,
        (Phase::Idle, Goal::Skip(Skip::DeletedAndKept)) => Label::DeletedAndKept,
        (Phase::Idle, Goal::Wait(Wait::Dependants(_))) => Label::Blocked,
        (Phase::Idle | Phase::AwaitsUpstream(_) | Phase::AwaitsTurn, _) => Label::Waiting,
    })
}
