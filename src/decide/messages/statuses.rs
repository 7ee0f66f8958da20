//! What the two commit statuses say.

use std::rc::Rc;

use super::{failures, uncovered};
use crate::decide::desired::{Approval, Goal, Phase, ProjectStatus, any_planning};
use crate::decide::facts::PlanBlocker;
use crate::decide::pass_state::PassState;
use crate::model::StatusState::{Abandoned, Failure, Pending, Success};
use crate::model::{CommitStatus, Run, StatusValue};
use crate::plan::Counts;

/// The statuses of the pull request's head: the plan's and then, unless `apply_status = false`, the apply's.
pub fn statuses(pass: &PassState, projects: &[ProjectStatus]) -> Vec<CommitStatus> {
    let Some(head) = pass.facts.head() else { return Vec::new() };
    let [plan_name, apply_name] = pass.facts.settings.status_names();
    let mut statuses = vec![(head.clone(), plan_name, plan(pass, projects))];
    statuses.extend(pass.facts.settings.apply_status.then(|| (head.clone(), apply_name, apply(pass, projects))));
    statuses
}

fn plan(pass: &PassState, projects: &[ProjectStatus]) -> StatusValue {
    let failed = projects.iter().filter(|project| project.has_failed()).count();
    match pass.facts.blocker() {
        _ if pass.facts.is_closed() => StatusValue::new(Abandoned, "Closed before it was planned"),
        Some(PlanBlocker::Config(_)) => StatusValue::new(Failure, "The projects file is not valid"),
        Some(PlanBlocker::Conflict(_)) => StatusValue::new(Failure, "The branch conflicts with its base"),
        Some(PlanBlocker::Limit(_)) => StatusValue::new(Failure, "The commit is over a limit"),
        Some(PlanBlocker::NoBase) => StatusValue::new(Failure, "The base branch is gone"),
        None if any_planning(projects) => StatusValue::new(Pending, "Planning"),
        None if failed > 0 => {
            StatusValue::new(Failure, format!("{failed} of {} projects could not be planned", projects.len()))
        }
        None if projects.iter().any(|project| project.waits_for_trust()) => {
            StatusValue::new(Pending, "Waiting for a writer to comment furrow plan <commit>")
        }
        None if projects.iter().any(|project| project.is_stopped_by_policy(pass)) => {
            StatusValue::new(Failure, "A policy stops the plan")
        }
        None if projects.is_empty() => {
            StatusValue::new(Success, format!("No project is affected{}", uncovered::clause(pass.facts)))
        }
        None => {
            let text = match projects.iter().filter(|project| project.waits_for_plan_comment()).count() {
                0 => format!("Planned: {}", headline(projects)),
                waiting => format!("{waiting} of {} projects are planned only by furrow plan", projects.len()),
            };
            StatusValue::new(Success, text + &uncovered::clause(pass.facts))
        }
    }
}

fn apply(pass: &PassState, projects: &[ProjectStatus]) -> StatusValue {
    let still_counts = |apply: &&Rc<Run>| {
        let project = projects.iter().find(|project| project.is(&apply.state_id));
        let is_of_this_head = pass.facts.head() == Some(&apply.source.commit)
            || apply.source.merged_into.is_none()
            || project
                .and_then(|project| project.desired.spec())
                .is_some_and(|spec| pass.was_tried(&apply.state_id, &spec.fingerprint));
        project.is_some_and(|project| !project.is_in_place()) && is_of_this_head
    };
    let standing = || projects.iter().filter(|project| project.desired.standing);
    // The dependant of a project that applies on merge cannot be planned, or applied, before the merge.
    let applies_on_merge = standing().any(is_applied_on_merge);
    let needs_a_plan =
        |project: &ProjectStatus| lacks_a_full_plan(project) && !(applies_on_merge && project.waits_for_upstream());
    let follows_the_merge = |project: &ProjectStatus| {
        let upstream = project.ancestors(pass.facts);
        standing().any(|other| upstream.contains(other.desired.name.as_str()) && is_applied_on_merge(other))
    };
    if pass.last_applies().any(|apply| apply.is_active()) {
        StatusValue::new(Pending, "Applying")
    } else if pass.last_applies().filter(still_counts).any(|apply| apply.failed() && !failures::was_stale(apply)) {
        StatusValue::new(Failure, "An apply failed")
    } else if pass.facts.is_closed() {
        StatusValue::new(Success, "Closed")
    } else if standing().any(ProjectStatus::waits_for_plan_comment) {
        StatusValue::new(Pending, "Waiting for furrow plan")
    } else if pass.facts.blocker().is_some() || standing().any(needs_a_plan) {
        StatusValue::new(Pending, "Waiting for a full plan")
    } else if standing()
        .any(|project| waits_for_a_comment(project) && !(applies_on_merge && follows_the_merge(project)))
    {
        StatusValue::new(Pending, "Waiting for furrow apply")
    } else if applies_on_merge {
        StatusValue::new(Success, "Applies on merge")
    } else if projects.iter().any(|project| matches!(project.phase, Phase::Applied(_))) {
        StatusValue::new(Success, "Applied")
    } else {
        StatusValue::new(Success, "Nothing has to be applied before the merge")
    }
}

fn lacks_a_full_plan(project: &ProjectStatus) -> bool {
    let has_one = matches!(project.phase, Phase::Applied(_))
        || project.ready().is_some_and(|(_, operation, _)| !operation.is_partial());
    !has_one && !matches!(project.desired.goal, Goal::Skip(_))
}

fn is_applied_on_merge(project: &ProjectStatus) -> bool {
    project.has_changes() && project.waits_for_merge()
}

fn waits_for_a_comment(project: &ProjectStatus) -> bool {
    project.has_changes() && project.desired.spec().is_some_and(|spec| spec.approval == Approval::ByComment)
}

/// The changes of the plans that are current, in a few words.
pub fn headline(projects: &[ProjectStatus]) -> String {
    let plans = projects.iter().filter_map(ProjectStatus::ready).filter_map(|(plan, ..)| plan.changes());
    let counts: Counts = plans.map(|changes| changes.counts).sum();
    if projects.iter().any(|project| project.ready().is_some()) {
        counts.headline()
    } else {
        "nothing left to apply".to_owned()
    }
}
