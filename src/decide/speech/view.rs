//! The report: its title, its notes, and what to type next.

use std::collections::BTreeSet;

use super::sections::{NOT_APPLIED, history, is_ending, section, teardown_failure};
use super::{leaks, notes, progress};
use crate::decide::approvals::{self, Holds};
use crate::decide::draft::PassState;
use crate::decide::gate::Refusal;
use crate::decide::members::{Progress, ProjectStatus};
use crate::decide::submission;
use crate::decide::wants::{Goal, KEPT, Wait};
use crate::model::{ProjectView, ReportView, RunId};
use crate::plan::Counts;
use crate::report::markdown::code;

/// `None` if there is nothing to say and nothing has been said. A first report waits for its plans, if they are quick.
pub fn view(pass: &PassState, members: &[ProjectStatus], holds: &Holds) -> Option<ReportView> {
    let facts = pass.facts;
    let mut projects: Vec<ProjectView> = members.iter().map(|member| section(pass, member, holds)).collect();
    projects.extend(
        pass.runs
            .keys()
            .filter(|state_id| !members.iter().any(|member| member.is(state_id)))
            .filter_map(|state_id| history(pass, state_id)),
    );
    // Once merged, the deletion is in no diff, and this is the only place that tells of it.
    let earlier = pass.subject_state.view.iter().filter(|_| facts.is_merged()).flat_map(|view| &view.projects);
    projects.extend(earlier.filter(|project| project.state.as_deref() == Some(KEPT)).cloned());
    let mut notes: Vec<String> = facts.obstacle().map(notes::obstacle).into_iter().collect();
    let is_planning = members.iter().any(ProjectStatus::is_planning);
    let progress = progress::of_plans(pass, members);
    if pass.subject_state.view.is_none()
        && ((is_planning && progress.is_none()) || (notes.is_empty() && members.is_empty()))
    {
        return None;
    }
    notes.extend(progress);
    if let Some(pull) =
        facts.pull().filter(|_| members.iter().any(|member| matches!(member.desired.goal, Goal::Wait(Wait::Trust))))
    {
        notes.push(notes::untrusted(&pull.head));
        notes.extend(super::refusals::rights_unread(facts));
    }
    if projects.is_empty() && notes.is_empty() {
        let text = match facts.pull() {
            None => "The infrastructure matches its branch, or is no longer checked.",
            Some(_) if facts.is_open() => "The latest commit affects no project.",
            Some(_) => "Nothing was applied from here, and nothing is left to do.",
        };
        notes.push(text.to_owned());
    }
    let footer =
        if is_planning { "This comment is updated when the plan is made.".to_owned() } else { footer(pass, members) };
    Some(ReportView {
        title: title(pass, members, &projects),
        unshown: unshown(pass, &projects),
        notes,
        projects,
        footer,
    })
}

/// The good plans that the report leaves out, as of a project that is being planned again or has failed since.
fn unshown(pass: &PassState, projects: &[ProjectView]) -> Vec<RunId> {
    let shown = projects.iter().flat_map(|project| project.plan.iter().chain(&project.previous));
    let left_alone: BTreeSet<&RunId> = shown.chain(&pass.writes.retired).collect();
    let good = pass.runs.values().flatten().filter(|run| run.as_plan().is_some() && run.succeeded());
    good.map(|plan| &plan.id).filter(|id| !left_alone.contains(id)).cloned().collect()
}

fn title(pass: &PassState, members: &[ProjectStatus], projects: &[ProjectView]) -> String {
    let facts = pass.facts;
    let ready = || members.iter().filter_map(ProjectStatus::ready);
    let kind = if ready().all(|(_, operation, _)| operation.destroy) { "Destroy plan" } else { "Plan" };
    let has = |state: &str| projects.iter().any(|project| project.state.as_deref() == Some(state));
    let all_are = |state: &str| {
        has(state)
            && projects.iter().all(|project| [Some(state), Some(NOT_APPLIED)].contains(&project.state.as_deref()))
    };
    let busy = || members.iter().filter(|member| member.is_busy());
    let only_ends = busy().next().is_some() && busy().all(|member| is_ending(pass, member));
    let words = match &pass.subject_state.plan_set {
        _ if members.iter().any(ProjectStatus::is_planning) => {
            if only_ends {
                "Planning the teardown"
            } else {
                "Planning"
            }
        }
        Some(plan_set) if members.iter().any(|member| member.offered().is_some()) => {
            return format!("{kind} `{}`", plan_set.id);
        }
        _ if ready().next().is_some() => return format!("{kind}, for reading only"),
        _ if only_ends => "Tearing down",
        _ if busy().next().is_some() => "Applying",
        _ if has(leaks::LEFT_BEHIND) => "Objects left behind",
        _ if facts.obstacle().is_some() => "Not planned",
        _ if members.iter().any(|member| member.has_failed() && is_ending(pass, member)) => "Teardown failed",
        _ if members.iter().any(ProjectStatus::has_failed) => "Plan failed",
        _ if members
            .iter()
            .any(|member| matches!(member.desired.goal, Goal::Wait(_)) || member.waits_for_upstream()) =>
        {
            "Waiting"
        }
        _ if all_are("parked") => "Parked",
        _ if all_are("destroyed") => "Destroyed",
        _ if has("applied") && has("destroyed") => "Applied and torn down",
        _ if has("applied") || has("destroyed") => "Applied",
        _ if facts.is_merged() => "Merged",
        _ if facts.is_closed() => "Closed",
        _ => "Nothing to apply",
    };
    words.to_owned()
}

fn footer(pass: &PassState, members: &[ProjectStatus]) -> String {
    let by_comment: Vec<&ProjectStatus> =
        members.iter().filter(|member| member.offered().is_some() && !approvals::waits_for_merge(member)).collect();
    match &pass.subject_state.plan_set {
        _ if !pass.facts.settings.apply && members.iter().any(|member| member.ready().is_some()) => {
            "The server has `apply = false` for this repository, so this plan cannot be applied.".into()
        }
        Some(plan_set) if let Some((project, holder)) = submission::lock_in_the_way(pass, members, &by_comment) => {
            let locked = format!("This plan cannot be applied while {holder} has the lock on {}.", code(&project));
            match by_comment.iter().any(|member| !member.desired.standing && member.has_changes()) {
                true => {
                    format!(
                        "{locked} An ephemeral project needs no lock: comment `furrow apply {} -p NAME`",
                        plan_set.id
                    )
                }
                false => locked,
            }
        }
        Some(plan_set) if by_comment.iter().any(|member| member.has_changes()) => {
            format!("To apply this plan, comment `furrow apply {}`", plan_set.id)
        }
        Some(plan_set) if !by_comment.is_empty() => {
            format!(
                "This plan need not be applied. To record settings such as `create_before_destroy` in the state, \
                 comment `furrow apply {}`",
                plan_set.id
            )
        }
        _ if members.iter().any(|member| member.has_failed() && !is_ending(pass, member)) => {
            "Push a fix, or comment `furrow plan` to try again.".into()
        }
        _ => String::new(),
    }
}

/// The changes of the plans that are current, in a few words.
pub fn headline(members: &[ProjectStatus]) -> String {
    let plans = members.iter().filter_map(ProjectStatus::ready).filter_map(|(plan, ..)| plan.changes());
    let counts: Counts = plans.map(|changes| changes.counts).sum();
    if members.iter().any(|member| member.ready().is_some()) {
        counts.headline()
    } else {
        "nothing left to apply".to_owned()
    }
}

/// What an environment waits for, in plain words for the operator.
pub fn waits_for(pass: &PassState, member: &ProjectStatus, hold: Option<&Refusal>) -> Option<String> {
    let plan_set = pass.subject_state.plan_set.as_ref();
    Some(match (&member.progress, &member.desired.goal) {
        (Progress::Lost(_), _) => "a writer: the state is lost".to_owned(),
        (Progress::Applying(apply), _) if pass.is_silent(apply) => "a silent replica, or a writer's unlock".to_owned(),
        _ if teardown_failure(pass, member).is_some() => "a retry: the teardown failed".to_owned(),
        (Progress::Failed(_), _) | (_, Goal::Fault(_)) => "a fix: the plan failed".to_owned(),
        (_, Goal::Wait(Wait::Dependants(labels))) => format!("its dependants: {}", labels.join(", ")),
        (_, Goal::Wait(Wait::Lock(holder))) => format!("the lock of {}", pass.facts.link(*holder)),
        _ if member.waits_for_upstream() => "a project that it depends on".to_owned(),
        (_, Goal::Wait(Wait::Trust)) => "a writer's word to plan".to_owned(),
        _ if matches!(hold, Some(Refusal::Full { .. })) => "room under max_environments".to_owned(),
        _ if hold.is_some() => format!("its rule: {}", hold?.to_string().replace('`', "")),
        _ if member.has_changes() && member.offered().is_some() => format!("approval of plan {}", plan_set?.id),
        _ => return None,
    })
}
