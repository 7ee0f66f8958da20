//! One project's section of the report: where it stands, and what to make of that.

use std::rc::Rc;

use super::{EXCERPT_LIMIT, checks, leaks, list, notes, progress, reasons};
use crate::decide::approvals::{self, Holds};
use crate::decide::draft::Draft;
use crate::decide::members::{Duty, Member, Progress};
use crate::decide::target::{Approval, Target};
use crate::decide::wants::{Goal, Wait};
use crate::decide::{ownership, planning, proofs};
use crate::model::{Address, Condition, Environment, ProjectView, Purpose, Run, StateHome, Task, clock};

pub(super) const NOT_APPLIED: &str = "not applied";

pub(super) fn environment<'a>(draft: &'a Draft, member: &Member) -> Option<&'a Environment> {
    draft.environments.get(member.want.address.as_ref()?)
}

pub(super) fn is_ending(draft: &Draft, member: &Member) -> bool {
    environment(draft, member).is_some_and(|environment| environment.ending.is_some())
}

/// Where a member stands, in a word or two.
pub(super) fn state(draft: &Draft, member: &Member) -> Option<&'static str> {
    let is_down = |environment: &Environment| !environment.may_hold_resources() && environment.applied.is_some();
    if !member.is_busy()
        && member.ready().is_none()
        && environment(draft, member).is_some_and(|own| !own.leaks.is_empty() && is_down(own))
    {
        return Some(leaks::LEFT_BEHIND);
    }
    let destroys = |apply: &Run| apply.apply_task().is_some_and(|apply| apply.planned.destroys_all());
    Some(match (&member.progress, &member.want.goal) {
        (Progress::Applying(apply), _) => {
            if destroys(apply) {
                "destroying"
            } else {
                "applying"
            }
        }
        (Progress::Applied(apply), _) => {
            if destroys(apply) {
                "destroyed"
            } else {
                "applied"
            }
        }
        (Progress::Needed | Progress::Working, Goal::Cleanup) => "cleaning up",
        (Progress::Needed | Progress::Working, _) => "planning",
        (Progress::Failed(_), _) | (Progress::Idle, Goal::Fault(_)) => "failed",
        (Progress::Lost(_), _) => "state lost",
        (Progress::Ready(_), _) => match member.ready().map(|(_, task, _)| (task.destroy, task.is_partial()))? {
            (true, true) => "partial destroy plan",
            (true, false) => "destroy plan",
            (false, true) => "partial plan",
            (false, false) => return None,
        },
        (Progress::Idle, Goal::Rest(word)) => word,
        (Progress::Idle, Goal::Wait(Wait::Dependants(_))) => "blocked",
        (Progress::Idle | Progress::Premature(_), _) => "waiting",
    })
}

pub(super) fn section(draft: &Draft, member: &Member, holds: &Holds) -> ProjectView {
    let want = &member.want;
    let mut view = ProjectView {
        name: want.project.clone(),
        state: state(draft, member).map(str::to_owned),
        notes: want.notes.clone(),
        why: reasons::why(draft.facts, want),
        hidden: want.target().map(|target| target.recipe.sensitive_inputs()).unwrap_or_default(),
        ..ProjectView::default()
    };
    let environment = environment(draft, member);
    if let Some(target) = want.target() {
        view.notes.extend(checks::unhonoured(draft.facts, target));
    }
    if let Some(plan) = proofs::finished_plan(member) {
        view.insight = proofs::insight(draft, plan);
    }
    match (&member.progress, &want.goal) {
        (Progress::Applying(apply), _) if draft.is_silent(apply) => {
            show_apply(draft, apply, &mut view);
            view.notes.push(format!("**The apply's outcome is not known.** {}", notes::silent()));
        }
        (Progress::Premature(plan), Goal::Plan(target)) => {
            view.notes.extend(target.site.iter().map(|site| notes::premature(&site.entry.depends_on)));
            show_failure(plan, &mut view);
        }
        (Progress::Ready(plan), _) => show_plan(draft, member, plan, holds, &mut view),
        (Progress::Applying(apply) | Progress::Applied(apply), _) => {
            show_apply(draft, apply, &mut view);
            view.notes.extend(progress::of_apply(draft, apply));
        }
        (Progress::Failed(run), _) => show_failure(run, &mut view),
        (Progress::Lost(plan), _) => view.notes.extend(environment.map(|environment| notes::lost(environment, plan))),
        (_, Goal::Fault(fault)) => view.notes.push(fault.clone()),
        (_, Goal::Wait(wait)) => view.notes.extend(notes::wait(draft.facts, wait)),
        _ => {}
    }
    let Some(environment) = environment else { return view };
    let failed_apply =
        draft.last_apply(&environment.address).filter(|apply| apply.failed() && environment.generation == apply.id);
    if let Some(apply) = failed_apply.filter(|_| !matches!(member.progress, Progress::Failed(_))) {
        let so =
            if apply.changed_nothing() { ".**" } else { ",** so it may have made some of its changes and not others." };
        view.notes.push(format!("**The last apply failed{so}"));
        show_failure(apply, &mut view);
    }
    view.notes.extend(environment.state_lock.iter().map(notes::state_locked));
    view.notes.extend(leaks::of(environment));
    let changes = member.ready().map_or(&[][..], |(plan, ..)| plan.objects());
    // Whoever holds the lock has been named already.
    let named = [draft.facts.number(), draft.other_holder(&environment.address)];
    let others = environment.work.iter().filter(|work| !named.contains(&Some(work.pull)));
    let undone = others.filter(|work| ownership::would_undo(work, changes));
    view.notes.extend(undone.map(|work| notes::would_undo(draft.facts, work.pull)));
    if let Some(failed) = teardown_failure(draft, member) {
        view.notes.extend(notes::way_out(environment, failed, retries(member, failed)));
    }
    if !matches!(member.progress, Progress::Applying(_)) && environment.ending.is_none() {
        show_record(
            environment,
            matches!(member.progress, Progress::Applied(_)) || environment.is_ephemeral(),
            &mut view,
        );
    }
    view
}

/// The run by which an ending last failed, while that still holds it up.
pub(super) fn teardown_failure<'a>(draft: &'a Draft, member: &Member) -> Option<&'a Rc<Run>> {
    let environment = environment(draft, member)?;
    environment.ending.as_ref().filter(|ending| ending.failures > 0 && !member.is_busy())?;
    if is_left_behind(environment) {
        return None;
    }
    let is_failure = |run: &&Rc<Run>| {
        (run.failed() && !matches!(run.task, Task::Prove { .. } | Task::Read { .. } | Task::Exec { .. }))
            || run.apply_task().is_some()
    };
    draft.runs_on(&environment.address).find(is_failure)
}

/// Whether leaks are all that an ending still waits for.
pub(super) fn is_left_behind(environment: &Environment) -> bool {
    environment.ending.is_some() && !environment.leaks.is_empty() && !environment.may_hold_resources()
}

/// Whether furrow itself tries again: a destroy that a person approved waits for a person.
pub(super) fn retries(member: &Member, failed: &Run) -> bool {
    let has_rule = |target: &Target| matches!(target.approval, Approval::ByRule | Approval::ByRuleIfShown);
    failed.apply_task().is_none() || member.want.target().is_some_and(has_rule)
}

fn show_plan(draft: &Draft, member: &Member, plan: &Run, holds: &Holds, view: &mut ProjectView) {
    view.plan = Some(plan.id.clone());
    view.logs.push(plan.id.clone());
    view.diagnostics = plan.diagnostics().to_vec();
    let Some((_, task, target)) = member.ready() else { return };
    compare(draft, plan, target, view);
    if task.is_partial() {
        let targets = list(task.targets.iter().map(String::as_str));
        view.notes.push(format!(
            "**This plan is partial:** it covers only {targets} and what goes with that. A full plan follows once it \
             is applied."
        ));
    }
    if plan.recipe.source != target.recipe.source && task.is_partial() {
        view.notes.push(
            "It is planned from the source before this change, which still has the provider's configuration.".into(),
        );
    } else if draft.facts.open_head().is_some_and(|head| *head != plan.recipe.commit)
        && target.site.is_some()
        && task.purpose == Purpose::Proposal
    {
        view.notes.push(format!(
            "This plan is kept from commit `{}`: nothing that it depends on has changed since.",
            plan.recipe.commit.short()
        ));
    }
    view.notes.extend(checks::steps(plan).chain(checks::steps_ahead(plan)).chain(checks::policies(draft, plan)));
    if member.duty == Some(Duty::Relock) {
        view.notes.push(
            "It was unlocked, so another pull request may change it. Apply this plan before the merge, to take \
             the lock again."
                .into(),
        );
    }
    if member.guarded {
        view.notes.push(
            "It destroys something that was protected, so it is applied only by its id, and never automatically."
                .into(),
        );
    } else if let Some(refusal) = holds.get(&plan.address) {
        view.notes.push(format!("**Not applied automatically yet:** {refusal}."));
    } else if let others @ 1.. = approvals::others_deleted(draft, plan) {
        view.notes.push(notes::others_deleted(others));
    } else if target.approval == Approval::ByRuleIfShown
        && !approvals::is_automatic(draft, member)
        && draft.last_apply(&plan.address).is_none()
    {
        view.notes.push(
            "It was not applied automatically, because no plan with these changes was shown before the merge.".into(),
        );
    }
    if approvals::waits_for_merge(member) && member.has_changes() {
        view.notes.push("This plan is applied after the merge, if a fresh one then has the same changes.".into());
    }
    if plan.recipe.home == StateHome::Kept && task.purpose == Purpose::Proposal {
        view.notes.push("There is no remote backend, so the state is kept on the furrow server.".into());
    }
}

/// Compares with the last plan that was posted under another id. One for reading only has no id, and takes the last.
fn compare(draft: &Draft, plan: &Run, target: &Target, view: &mut ProjectView) {
    let earlier = match target.approval {
        Approval::Never => {
            draft.runs_on(&plan.address).find(|run| run.sequence < plan.sequence && run.changes().is_some())
        }
        _ => draft.memory.previous.get(&plan.address).and_then(|id| draft.run(&plan.address, id)),
    };
    let kind = |plan: &Run| {
        plan.plan_task().filter(|task| !task.is_partial()).map(|task| (task.destroy, task.purpose == Purpose::TakeBack))
    };
    let was_applied_since = |earlier: &Run| {
        draft
            .last_apply(&plan.address)
            .is_some_and(|apply| apply.sequence > earlier.sequence && !apply.changed_nothing())
    };
    let is_comparable = |earlier: &&Rc<Run>| {
        earlier.id != plan.id && kind(plan).is_some() && kind(earlier) == kind(plan) && !was_applied_since(earlier)
    };
    let Some(earlier) = earlier.filter(is_comparable) else { return };
    view.hidden.extend(earlier.recipe.sensitive_inputs());
    let has_same_changes = earlier.changes().zip(plan.changes()).is_some_and(|(one, other)| one.digest == other.digest);
    if !has_same_changes || planning::has_same_code(earlier, plan) {
        view.previous = Some(earlier.id.clone());
    }
    let code = match (has_same_changes, earlier.commands() == plan.commands()) {
        (true, true) if view.previous.is_none() => "the code differs, and the changes are the same",
        (true, false) => "the apply runs other commands, and the changes are the same",
        (false, false) if plan.commands().iter().any(|new| !earlier.commands().contains(new)) => {
            return view.notes.push("**The apply also runs other commands** than the previous plan's.".into());
        }
        _ => return,
    };
    view.notes.push(format!("**Since the previous plan:** {code}."));
}

fn show_apply(draft: &Draft, run: &Run, view: &mut ProjectView) {
    show_work(run, view);
    view.insight.next_steps = proofs::next_steps(draft, run);
}

/// What an apply itself has to tell.
pub(super) fn show_work(run: &Run, view: &mut ProjectView) {
    let Some(apply) = run.apply_task() else { return };
    view.plan = Some(apply.plan.clone());
    view.hidden = run.recipe.sensitive_inputs();
    view.done = run.succeeded();
    view.logs.push(run.id.clone());
    if run.succeeded() {
        view.notes.push(format!(
            "Plan `{}` was applied {}: {}.",
            apply.plan_id,
            super::replies::by_whom(&apply.actor),
            super::replies::tally(run)
        ));
        view.notes.extend(checks::steps(run));
    }
}

pub(super) fn show_failure(run: &Run, view: &mut ProjectView) {
    view.notes
        .extend(notes::mishap(run).into_iter().chain(leaks::breakdown(run, EXCERPT_LIMIT)).chain(checks::steps(run)));
    view.diagnostics.splice(0..0, run.diagnostics().iter().cloned());
    view.logs.push(run.id.clone());
}

fn show_record(environment: &Environment, with_outputs: bool, view: &mut ProjectView) {
    view.notes.extend(
        environment
            .expires_at()
            .map(|at| format!("It expires at {}. To keep it longer, comment `furrow extend 1d`.", clock(at))),
    );
    if with_outputs && !environment.state.outputs.is_empty() {
        view.outputs = environment.state.outputs.clone();
        view.notes.extend(
            (environment.condition == Condition::Parked)
                .then(|| "The outputs are the last ones from before it was parked.".to_owned()),
        );
    }
}

/// A project that this subject has worked on, and wants nothing more of.
pub(super) fn history(draft: &Draft, address: &Address) -> Option<ProjectView> {
    let facts = draft.facts;
    let last = draft.runs_on(address).find(|run| run.task.writes() || run.plan_task().is_some())?;
    let environment = draft.environments.get(address);
    let has_applied = environment.is_some_and(|environment| environment.work_of(facts.number()).is_some());
    let apply = draft.last_apply(address).filter(|apply| !apply.changed_nothing() || has_applied);
    let mut view = ProjectView { name: last.project.clone(), ..ProjectView::default() };
    let was_destroyed = apply
        .is_some_and(|apply| apply.succeeded() && apply.apply_task().is_some_and(|apply| apply.planned.destroys_all()));
    let steward = environment.and_then(|environment| environment.steward.as_ref()).filter(|_| facts.is_merged());
    let leaking = environment.filter(|environment| !environment.leaks.is_empty() && apply.is_some());
    view.notes.extend(leaking.into_iter().flat_map(leaks::of));
    let state = match (environment, apply, &last.task) {
        _ if leaking.is_some() => leaks::LEFT_BEHIND,
        (None, Some(_), Task::Cleanup { .. }) if last.succeeded() && last.leaks.is_empty() => {
            let state = if last.outcome.as_ref()?.state_deleted { "deleted" } else { "kept" };
            let tally = apply
                .filter(|_| was_destroyed)
                .map(|apply| format!(" ({})", super::replies::tally(apply)))
                .unwrap_or_default();
            view.notes.push(format!(
                "The environment is destroyed{tally}. Its state was verified to be empty, and then {state}."
            ));
            "destroyed"
        }
        (None, Some(_), _) => {
            view.notes.push("It was forgotten, or the operator destroyed it.".into());
            "no longer recorded"
        }
        (Some(environment), Some(apply), _) if apply.succeeded() && steward.is_none() => {
            show_apply(draft, apply, &mut view);
            view.notes.extend(environment.unmanaged.then(notes::unmanaged));
            show_record(environment, environment.generation == apply.id, &mut view);
            if was_destroyed { "destroyed" } else { "applied" }
        }
        _ => {
            view.notes.push(match steward {
                Some(steward) => format!(
                    "Its branch has moved on, so the plan that applies these changes is now on {}.",
                    facts.place(steward)
                ),
                None if facts.is_closed() && apply.is_none() => "Nothing was applied from here.".to_owned(),
                None => return None,
            });
            NOT_APPLIED
        }
    };
    view.state = Some(state.to_owned());
    Some(view)
}
