//! What the commit statuses say.

mod previews;

use std::rc::Rc;

use itertools::{Itertools, chain};

use super::{failures, uncovered};
use crate::decide::desired::{Approval, Goal, Phase, ProjectStatus, Wait, any_planning, applied_before, places};
use crate::decide::facts::PlanBlocker;
use crate::decide::pass_state::PassState;
use crate::decide::scheduling::HeldBack;
use crate::model::StatusState::{Abandoned, Failure, Pending, Success};
use crate::model::{CommitStatus, Run, StatusValue};
use crate::plan::Counts;

/// The statuses of the pull request's head: the plan's and then, unless `apply_status = false`, the apply's, and then
/// the previews'.
pub fn statuses(pass: &PassState, projects: &[ProjectStatus], held_back: &HeldBack) -> Vec<CommitStatus> {
    let Some(head) = pass.facts.head() else { return Vec::new() };
    let [plan_name, apply_name] = pass.facts.settings.status_names();
    let mut statuses = vec![(head.clone(), plan_name, plan(pass, projects))];
    statuses.extend(pass.facts.settings.apply_status.then(|| (head.clone(), apply_name, apply(pass, projects))));
    let previews = previews::statuses(pass, projects, held_back).into_iter();
    statuses
        .extend(previews.map(|(name, value)| (head.clone(), pass.facts.settings.preview_status_name(&name), value)));
    statuses
}

fn plan(pass: &PassState, projects: &[ProjectStatus]) -> StatusValue {
    // What is wrong with a project that the pull request does not change is no reason to stop its merge.
    let own = || projects.iter().filter(|project| !project.desired.has_joined());
    let failed = own().filter(|project| project.has_failed() && !project.is_cancelled()).count();
    let cancelled = own().find_map(|project| match &project.phase {
        Phase::Failed(plan) if project.is_cancelled() => Some(plan),
        _ => None,
    });
    let checks = own().filter_map(|project| match &project.desired.goal {
        Goal::Wait(Wait::Checks(names)) => Some(names),
        _ => None,
    });
    let checks = checks.flatten().unique().join(", ");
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
        None if let Some(plan) = cancelled => StatusValue::new(Abandoned, cancelled_by(pass, plan)),
        None if own().any(|project| project.waits_for_trust()) => {
            StatusValue::new(Pending, "Waiting for a writer to comment furrow plan <commit>")
        }
        None if own().any(|project| project.is_stopped_by_policy(pass)) => {
            StatusValue::new(Failure, "A policy stops the plan")
        }
        None if !checks.is_empty() => StatusValue::new(Pending, format!("Waiting for {checks}")),
        None if projects.is_empty() => {
            StatusValue::new(Success, format!("No project is affected{}", uncovered::clause(pass.facts)))
        }
        None => {
            let text = match projects.iter().filter(|project| project.waits_for_plan_comment()).count() {
                0 if projects.iter().all(ProjectStatus::is_on_request) => "A preview is planned on request".to_owned(),
                0 => format!("Planned: {}", headline(projects)),
                waiting => format!("{waiting} of {} projects are planned only by furrow plan", projects.len()),
            };
            StatusValue::new(Success, text + &uncovered::clause(pass.facts))
        }
    }
}

fn cancelled_by(pass: &PassState, run: &Run) -> String {
    format!("Cancelled{}", failures::by_canceller(pass, run).replace('`', ""))
}

fn apply(pass: &PassState, projects: &[ProjectStatus]) -> StatusValue {
    let still_counts = |apply: &&Rc<Run>| {
        let project = projects.iter().find(|project| project.is(&apply.state_id));
        let is_of_this_head = pass.facts.head() == Some(&apply.source.commit)
            || apply.source.merged_into.is_none()
            || project
                .and_then(|project| project.desired.spec())
                .is_some_and(|spec| pass.was_tried(&apply.state_id, &spec.fingerprint));
        project.is_some_and(|project| !project.is_in_place() && !project.desired.has_joined()) && is_of_this_head
    };
    let standing = || projects.iter().filter(|project| project.desired.standing && !project.desired.has_joined());
    // The dependant of a project that applies on merge cannot be planned, or applied, before the merge.
    let on_merge = places(standing().filter(|project| is_applied_on_merge(project)));
    let applies_on_merge = !on_merge.is_clear();
    let needs_a_plan =
        |project: &ProjectStatus| lacks_a_full_plan(project) && !(applies_on_merge && project.waits_for_upstream());
    let follows_the_merge = |project| !applied_before(pass, projects, project).upstream.is_disjoint(&on_merge);
    // A state edit that was refused has left everything as it was.
    let was_refused =
        |it: &Run| failures::was_stale(it) || (it.changed_nothing() && it.operation.applied_edit().is_some());
    let failed = pass.last_applies().filter(still_counts).filter(|apply| apply.failed() && !was_refused(apply));
    let worst = failed.min_by_key(|apply| failures::was_cancelled(pass, apply));
    if pass.last_applies().any(|apply| apply.is_active()) {
        StatusValue::new(Pending, "Applying")
    } else if let Some(apply) = worst.filter(|apply| failures::was_cancelled(pass, apply)) {
        StatusValue::new(Abandoned, cancelled_by(pass, apply))
    } else if worst.is_some() {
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

/// The changes of the plans that are current or being applied, in a few words.
pub fn headline(projects: &[ProjectStatus]) -> String {
    let plans = projects.iter().filter(|project| project.edit().is_none()).filter_map(ProjectStatus::ready);
    let counts: Option<Counts> = plans.filter_map(|(plan, ..)| Some(plan.changes()?.counts)).sum1();
    let any = |test: fn(&ProjectStatus) -> bool| projects.iter().any(test);
    let parts = chain!(
        any(|project| project.edit().is_some()).then(|| "a change to the state".to_owned()),
        any(|project| matches!(project.phase, Phase::Applying(_))).then(|| "an apply is under way".to_owned()),
        counts.map(|counts| counts.headline()),
    );
    match parts.format("; ").to_string() {
        text if !text.is_empty() => text,
        _ if any(|project| matches!(project.phase, Phase::Applied(_))) => "nothing left to apply".to_owned(),
        _ => "nothing to apply now".to_owned(),
    }
}
