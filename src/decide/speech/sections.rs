//! One project's section of the report: where it stands, and what to make of that.

use std::rc::Rc;

use super::{EXCERPT_LIMIT, checks, leaks, list, notes, progress, reasons};
use crate::decide::approvals::{self, Holds};
use crate::decide::draft::PassState;
use crate::decide::members::{Duty, Progress, ProjectStatus};
use crate::decide::target::{Approval, PlanSpec};
use crate::decide::wants::{Goal, Wait};
use crate::decide::{ownership, planning, proofs};
use crate::model::{Condition, Environment, Operation, ProjectView, Purpose, Run, StateId, StateStorage, clock};

pub(super) const NOT_APPLIED: &str = "not applied";

pub(super) fn environment<'a>(pass: &'a PassState, member: &ProjectStatus) -> Option<&'a Environment> {
    pass.environments.get(member.desired.state_id.as_ref()?)
}

pub(super) fn is_ending(pass: &PassState, member: &ProjectStatus) -> bool {
    environment(pass, member).is_some_and(|environment| environment.teardown.is_some())
}

/// Where a member stands, in a word or two.
pub(super) fn state(pass: &PassState, member: &ProjectStatus) -> Option<&'static str> {
    let is_down = |environment: &Environment| !environment.may_hold_resources() && environment.applied.is_some();
    if !member.is_busy()
        && member.ready().is_none()
        && environment(pass, member).is_some_and(|own| !own.leaks.is_empty() && is_down(own))
    {
        return Some(leaks::LEFT_BEHIND);
    }
    let destroys = |apply: &Run| apply.as_apply().is_some_and(|apply| apply.planned.destroys_all());
    Some(match (&member.progress, &member.desired.goal) {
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
        (Progress::Ready(_), _) => {
            match member.ready().map(|(_, operation, _)| (operation.destroy, operation.is_partial()))? {
                (true, true) => "partial destroy plan",
                (true, false) => "destroy plan",
                (false, true) => "partial plan",
                (false, false) => return None,
            }
        }
        (Progress::Idle, Goal::Rest(word)) => word,
        (Progress::Idle, Goal::Wait(Wait::Dependants(_))) => "blocked",
        (Progress::Idle | Progress::Premature(_), _) => "waiting",
    })
}

pub(super) fn section(pass: &PassState, member: &ProjectStatus, holds: &Holds) -> ProjectView {
    let desired = &member.desired;
    let mut view = ProjectView {
        name: desired.project.clone(),
        state: state(pass, member).map(str::to_owned),
        notes: desired.notes.clone(),
        why: reasons::why(pass.facts, desired),
        hidden: desired.spec().map(|spec| spec.source.sensitive_inputs()).unwrap_or_default(),
        ..ProjectView::default()
    };
    let environment = environment(pass, member);
    if let Some(spec) = desired.spec() {
        view.notes.extend(checks::unhonoured(pass.facts, spec));
    }
    if let Some(plan) = proofs::finished_plan(member) {
        view.analysis = proofs::analysis(pass, plan);
    }
    match (&member.progress, &desired.goal) {
        (Progress::Applying(apply), _) if pass.is_silent(apply) => {
            show_apply(pass, apply, &mut view);
            view.notes.push(format!("**The apply's outcome is not known.** {}", notes::silent()));
        }
        (Progress::Premature(plan), Goal::Plan(spec)) => {
            view.notes.extend(spec.located.iter().map(|located| notes::premature(&located.entry.depends_on)));
            show_failure(plan, &mut view);
        }
        (Progress::Ready(plan), _) => show_plan(pass, member, plan, holds, &mut view),
        (Progress::Applying(apply) | Progress::Applied(apply), _) => {
            show_apply(pass, apply, &mut view);
            view.notes.extend(progress::of_apply(pass, apply));
        }
        (Progress::Failed(run), _) => show_failure(run, &mut view),
        (Progress::Lost(plan), _) => view.notes.extend(environment.map(|environment| notes::lost(environment, plan))),
        (_, Goal::Fault(fault)) => view.notes.push(fault.clone()),
        (_, Goal::Wait(wait)) => view.notes.extend(notes::wait(pass.facts, wait)),
        _ => {}
    }
    let Some(environment) = environment else { return view };
    let failed_apply =
        pass.last_apply(&environment.state_id).filter(|apply| apply.failed() && environment.generation == apply.id);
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
    let named = [pass.facts.number(), pass.other_holder(&environment.state_id)];
    let others = environment.work.iter().filter(|work| !named.contains(&Some(work.pull)));
    let undone = others.filter(|work| ownership::would_undo(work, changes));
    view.notes.extend(undone.map(|work| notes::would_undo(pass.facts, work.pull)));
    if let Some(failed) = teardown_failure(pass, member) {
        view.notes.extend(notes::way_out(environment, failed, retries(member, failed)));
    }
    if !matches!(member.progress, Progress::Applying(_)) && environment.teardown.is_none() {
        show_record(
            environment,
            matches!(member.progress, Progress::Applied(_)) || environment.is_ephemeral(),
            &mut view,
        );
    }
    view
}

/// The run by which an ending last failed, while that still holds it up.
pub(super) fn teardown_failure<'a>(pass: &'a PassState, member: &ProjectStatus) -> Option<&'a Rc<Run>> {
    let environment = environment(pass, member)?;
    environment.teardown.as_ref().filter(|teardown| teardown.failures > 0 && !member.is_busy())?;
    if is_left_behind(environment) {
        return None;
    }
    let is_failure = |run: &&Rc<Run>| {
        (run.failed()
            && !matches!(run.operation, Operation::Prove { .. } | Operation::Read { .. } | Operation::Exec { .. }))
            || run.as_apply().is_some()
    };
    pass.runs_on(&environment.state_id).find(is_failure)
}

/// Whether leaks are all that an ending still waits for.
pub(super) fn is_left_behind(environment: &Environment) -> bool {
    environment.teardown.is_some() && !environment.leaks.is_empty() && !environment.may_hold_resources()
}

/// Whether furrow itself tries again: a destroy that a person approved waits for a person.
pub(super) fn retries(member: &ProjectStatus, failed: &Run) -> bool {
    let has_rule = |spec: &PlanSpec| matches!(spec.approval, Approval::ByRule | Approval::ByRuleIfShown);
    failed.as_apply().is_none() || member.desired.spec().is_some_and(has_rule)
}

fn show_plan(pass: &PassState, member: &ProjectStatus, plan: &Run, holds: &Holds, view: &mut ProjectView) {
    view.plan = Some(plan.id.clone());
    view.logs.push(plan.id.clone());
    view.diagnostics = plan.diagnostics().to_vec();
    let Some((_, operation, spec)) = member.ready() else { return };
    compare(pass, plan, spec, view);
    if operation.is_partial() {
        let targets = list(operation.targets.iter().map(String::as_str));
        view.notes.push(format!(
            "**This plan is partial:** it covers only {targets} and what goes with that. A full plan follows once it \
             is applied."
        ));
    }
    if plan.source.archive != spec.source.archive && operation.is_partial() {
        view.notes.push(
            "It is planned from the source before this change, which still has the provider's configuration.".into(),
        );
    } else if pass.facts.open_head().is_some_and(|head| *head != plan.source.commit)
        && spec.located.is_some()
        && operation.purpose == Purpose::Proposal
    {
        view.notes.push(format!(
            "This plan is kept from commit `{}`: nothing that it depends on has changed since.",
            plan.source.commit.short()
        ));
    }
    view.notes.extend(checks::steps(plan).chain(checks::steps_ahead(plan)).chain(checks::policies(pass, plan)));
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
    } else if let Some(refusal) = holds.get(&plan.state_id) {
        view.notes.push(format!("**Not applied automatically yet:** {refusal}."));
    } else if let others @ 1.. = approvals::others_deleted(pass, plan) {
        view.notes.push(notes::others_deleted(others));
    } else if spec.approval == Approval::ByRuleIfShown
        && !approvals::is_automatic(pass, member)
        && pass.last_apply(&plan.state_id).is_none()
    {
        view.notes.push(
            "It was not applied automatically, because no plan with these changes was shown before the merge.".into(),
        );
    }
    if approvals::waits_for_merge(member) && member.has_changes() {
        view.notes.push("This plan is applied after the merge, if a fresh one then has the same changes.".into());
    }
    if plan.source.storage == StateStorage::Local && operation.purpose == Purpose::Proposal {
        view.notes.push("There is no remote backend, so the state is kept on the furrow server.".into());
    }
}

/// Compares with the last plan that was posted under another id. One for reading only has no id, and takes the last.
fn compare(pass: &PassState, plan: &Run, spec: &PlanSpec, view: &mut ProjectView) {
    let earlier = match spec.approval {
        Approval::Never => {
            pass.runs_on(&plan.state_id).find(|run| run.sequence < plan.sequence && run.changes().is_some())
        }
        _ => pass.subject_state.previous.get(&plan.state_id).and_then(|id| pass.run(&plan.state_id, id)),
    };
    let kind = |plan: &Run| {
        plan.as_plan()
            .filter(|operation| !operation.is_partial())
            .map(|operation| (operation.destroy, operation.purpose == Purpose::Rollback))
    };
    let was_applied_since = |earlier: &Run| {
        pass.last_apply(&plan.state_id)
            .is_some_and(|apply| apply.sequence > earlier.sequence && !apply.changed_nothing())
    };
    let is_comparable = |earlier: &&Rc<Run>| {
        earlier.id != plan.id && kind(plan).is_some() && kind(earlier) == kind(plan) && !was_applied_since(earlier)
    };
    let Some(earlier) = earlier.filter(is_comparable) else { return };
    view.hidden.extend(earlier.source.sensitive_inputs());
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

fn show_apply(pass: &PassState, run: &Run, view: &mut ProjectView) {
    show_work(run, view);
    view.analysis.next_steps = proofs::next_steps(pass, run);
}

/// What an apply itself has to tell.
pub(super) fn show_work(run: &Run, view: &mut ProjectView) {
    let Some(apply) = run.as_apply() else { return };
    view.plan = Some(apply.plan.clone());
    view.hidden = run.source.sensitive_inputs();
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
pub(super) fn history(pass: &PassState, state_id: &StateId) -> Option<ProjectView> {
    let facts = pass.facts;
    let last = pass.runs_on(state_id).find(|run| run.operation.writes() || run.as_plan().is_some())?;
    let environment = pass.environments.get(state_id);
    let has_applied = environment.is_some_and(|environment| environment.work_of(facts.number()).is_some());
    let apply = pass.last_apply(state_id).filter(|apply| !apply.changed_nothing() || has_applied);
    let mut view = ProjectView { name: last.project.clone(), ..ProjectView::default() };
    let was_destroyed = apply
        .is_some_and(|apply| apply.succeeded() && apply.as_apply().is_some_and(|apply| apply.planned.destroys_all()));
    let pending_on = environment.and_then(|environment| environment.pending_on.as_ref()).filter(|_| facts.is_merged());
    let leaking = environment.filter(|environment| !environment.leaks.is_empty() && apply.is_some());
    view.notes.extend(leaking.into_iter().flat_map(leaks::of));
    let state = match (environment, apply, &last.operation) {
        _ if leaking.is_some() => leaks::LEFT_BEHIND,
        (None, Some(_), Operation::Cleanup { .. }) if last.succeeded() && last.leaks.is_empty() => {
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
        (Some(environment), Some(apply), _) if apply.succeeded() && pending_on.is_none() => {
            show_apply(pass, apply, &mut view);
            view.notes.extend(environment.unmanaged.then(notes::unmanaged));
            show_record(environment, environment.generation == apply.id, &mut view);
            if was_destroyed { "destroyed" } else { "applied" }
        }
        _ => {
            view.notes.push(match pending_on {
                Some(pending_on) => format!(
                    "Its branch has moved on, so the plan that applies these changes is now on {}.",
                    facts.place(pending_on)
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
