//! What an environment waits for, in a phrase for `furrow envs` and the dashboard.

use itertools::Itertools;

use super::sections::teardown_failure;
use crate::decide::desired::{Goal, Phase, ProjectStatus, Wait};
use crate::decide::gate::Refusal;
use crate::decide::lifecycle::Environment;
use crate::decide::pass_state::PassState;

/// Falls back on the record's own fields, since the stored phrase is not updated while the service is stopped.
pub fn waiting_for(environment: &Environment) -> Option<&str> {
    let has_failed = environment.teardown().is_some_and(|teardown| teardown.failures > 0);
    let own =
        environment.writer.as_ref().map(|_| "the engine").or(has_failed.then_some("a retry: the teardown failed"));
    let leaks =
        (!environment.leaks.is_empty() && environment.writer.is_none()).then_some("a writer: objects were left behind");
    let failed_apply = environment.failed_apply.as_ref().map(|_| "a fix: the last apply failed");
    leaks.or(environment.waits_for.as_deref()).or(own).or(failed_apply)
}

/// For the previews of a pull request that furrow cannot read.
pub fn waits_for_operator(is_deleted: bool) -> &'static str {
    if is_deleted {
        "the operator: the forge no longer has its pull request"
    } else {
        "the operator: its repository is over a limit"
    }
}

/// What an environment waits for, in plain words for the operator.
pub fn waits_for(pass: &PassState, project: &ProjectStatus, held_back: Option<&Refusal>) -> Option<String> {
    Some(match (&project.phase, &project.desired.goal) {
        (Phase::StateLost(_), _) => "a writer: the state is lost".to_owned(),
        (Phase::Applying(apply), _) if pass.is_unreachable(apply) => {
            "an unreachable replica, or furrow unlock".to_owned()
        }
        _ if teardown_failure(pass, project).is_some() => "a retry: the teardown failed".to_owned(),
        _ if project.is_cancelled() => "furrow plan: the plan was cancelled".to_owned(),
        (Phase::Failed(_), _) | (_, Goal::Fault(_)) => "a fix: the plan failed".to_owned(),
        (_, Goal::Wait(Wait::Dependants(labels))) => format!("its dependants: {}", labels.join(", ")),
        (_, Goal::Wait(Wait::Lock(holder))) => format!("the lock of {}", pass.facts.link(*holder)),
        _ if project.waits_for_upstream() => "a project that it depends on".to_owned(),
        (_, Goal::Wait(Wait::Trust)) => "a writer's permission to plan".to_owned(),
        (_, Goal::Wait(Wait::Checks(names))) => format!("its checks: {}", names.iter().join(", ")),
        (_, Goal::Wait(Wait::Comment(_))) => "furrow plan".to_owned(),
        _ if matches!(held_back, Some(Refusal::Full { .. })) => "room under max_environments".to_owned(),
        _ if held_back.is_some() => format!("its rule: {}", held_back?.to_string().replace('`', "")),
        _ if project.has_changes() && project.approvable().is_some() => format!("approval of plan {}", pass.plan_id()?),
        _ => return None,
    })
}
