//! One project's section of the report: its status, its plan, and the notes on them.

use std::rc::Rc;

use itertools::chain;

use super::applies::{by_whom, tally};
use super::label::{self, Label};
use super::text::{EXCERPT_LIMIT, list};
use super::{checks, failures, leaks, notes, progress, reasons, state_edit};
use crate::decide::desired::{
    ApplyAnyway, Approval, Goal, Phase, PlanSpec, ProjectStatus, Skip, ownership, proofs, readers,
};
use crate::decide::lifecycle::Environment;
use crate::decide::pass_state::PassState;
use crate::decide::scheduling::{HeldBack, has_same_code, is_automatic, others_deleted};
use crate::model::{
    Analysis, Operation, OperationResult, ProjectView, Purpose, Refresh, Run, StateId, StateStorage, Verdict, clock,
};
use crate::report::count;

pub fn section(pass: &PassState, project: &ProjectStatus, held_back: &HeldBack) -> ProjectView {
    let (desired, environment) = (&project.desired, project.environment(pass));
    let label = label::of(pass, project);
    let mut view = ProjectView {
        name: desired.name.clone(),
        state: label.map(|label| label.to_string()),
        is_waiting: label == Some(Label::Waiting),
        outlives_merge: matches!(desired.goal, Goal::Skip(Skip::DeletedAndKept)),
        notes: desired.notes.iter().map(|note| notes::note(pass.facts, note)).collect(),
        why: reasons::why(pass.facts, desired).filter(|_| label != Some(Label::NotPlanned)),
        hidden: desired.spec().map(|spec| spec.source.sensitive_inputs()).unwrap_or_default(),
        ..ProjectView::default()
    };
    match &desired.goal {
        Goal::Plan(spec) => view.notes.extend(checks::unsupported(pass.facts, spec)),
        Goal::Skip(why) => view.notes.extend(notes::skipped(*why, environment)),
        _ => {}
    }
    if let Some(plan) = project.finished_plan() {
        view.analysis = proofs::analysis(pass, plan);
        view.notes.extend(checks::engine(pass.facts, plan));
    }
    match (&project.phase, &desired.goal) {
        (Phase::Applying(apply), _) if pass.is_unreachable(apply) => {
            show_apply(pass, apply, &mut view);
            view.notes.push(format!("**The apply's outcome is not known.** {}", failures::UNREACHABLE_REPLICA));
        }
        (Phase::AwaitsUpstream(plan) | Phase::Failed(plan), _) if !plan.mocked().is_empty() => {
            view.notes.push(notes::mocked(plan.mocked(), project.waits_for_upstream()));
            (view.plan, view.has_mocks) = (Some(plan.id.clone()), true);
            view.logs.push(plan.id.clone());
        }
        (Phase::AwaitsUpstream(plan), Goal::Plan(spec)) if plan.lacks_outputs() => {
            let upstream = list(spec.located.iter().flat_map(|located| &located.reads));
            view.notes
                .push(format!("This unit is waiting for the outputs of {upstream}, and is planned after that apply."));
            view.logs.push(plan.id.clone());
        }
        (Phase::AwaitsUpstream(plan), Goal::Plan(spec)) => {
            view.notes.push(format!(
                "This project is waiting for {}: it cannot be planned yet, and is planned again after that apply. The \
                 engine's error follows, in case it has another cause.",
                list(spec.located.iter().flat_map(|located| located.depends_on.iter()))
            ));
            show_failure(plan, &mut view);
        }
        (Phase::Ready(plan), _) => show_plan(pass, project, plan, held_back, &mut view),
        (Phase::Applying(apply) | Phase::Applied(apply), _) => {
            show_apply(pass, apply, &mut view);
            view.notes.extend(progress::of_apply(pass, apply));
        }
        (Phase::Failed(run), _) if failures::was_cancelled(pass, run) && run.is_planning() => {
            let by = failures::by_canceller(pass, run);
            view.notes.push(format!("The plan was cancelled{by}. To plan again, comment `furrow plan`."));
            view.logs.push(run.id.clone());
        }
        (Phase::Failed(run), Goal::Inspect(inspecting)) => {
            view.notes.extend(inspecting.incomplete_backend.iter().map(notes::unlocated));
            show_failure(run, &mut view);
        }
        (Phase::Failed(run), _) => show_failure(run, &mut view),
        (Phase::StateLost(plan), _) => {
            view.notes.extend(environment.map(|environment| failures::lost(environment, plan)))
        }
        (Phase::AwaitsTurn, _) => view
            .notes
            .push("This project is planned again once the projects that it depends on have been applied.".into()),
        (Phase::Working, _) => view.notes.extend(progress::outline(pass, project)),
        (_, Goal::Fault(fault)) => view.notes.push(notes::fault(fault)),
        (_, Goal::Wait(wait)) => view.notes.extend(notes::wait(pass.facts, wait)),
        _ => {}
    }
    let Some(environment) = environment else { return view };
    let failed_apply =
        pass.last_apply(&environment.state_id).filter(|apply| apply.failed() && environment.generation == apply.id);
    if let Some(apply) = failed_apply.filter(|_| !matches!(project.phase, Phase::Failed(_))) {
        let so =
            if apply.changed_nothing() { ".**" } else { ",** so it may have made some of its changes and not others." };
        let ended = match apply.verdict() {
            _ if failures::was_cancelled(pass, apply) => {
                format!("was cancelled{}", failures::by_canceller(pass, apply))
            }
            Some(Verdict::Cancelled) if apply.changed_nothing() => {
                "was called off, as its plan went stale in the queue".into()
            }
            _ => "failed".into(),
        };
        view.notes.push(format!("**The last apply {ended}{so}"));
        show_failure(apply, &mut view);
    }
    view.notes.extend(environment.state_lock.iter().map(failures::state_locked));
    view.notes.extend(leaks::of(environment));
    let changes = project.ready().filter(|_| project.edit().is_none()).map_or(&[][..], |(plan, ..)| plan.objects());
    // Whoever holds the lock has been named already.
    let named = [pass.facts.number(), pass.other_holder(&environment.state_id)];
    let others = environment.work.iter().filter(|work| !named.contains(&Some(work.pull)));
    let undone = others.filter(|work| ownership::would_undo(work, changes));
    view.notes.extend(undone.map(|work| {
        format!("**This plan would undo work that {} applied** and has not merged.", pass.facts.link(work.pull))
    }));
    if let Some(failed) = teardown_failure(pass, project) {
        view.notes.extend(failures::teardown_advice(environment, failed, retries(project, failed)));
    }
    if !matches!(project.phase, Phase::Applying(_)) && environment.teardown().is_none() {
        show_record(environment, matches!(project.phase, Phase::Applied(_)) || environment.is_ephemeral(), &mut view);
    }
    view
}

/// The run that last made a teardown fail, while that failure still blocks it.
pub fn teardown_failure<'a>(pass: &'a PassState, project: &ProjectStatus) -> Option<&'a Rc<Run>> {
    let environment = project.environment(pass)?;
    environment.teardown().filter(|teardown| teardown.failures > 0 && !project.is_busy())?;
    if environment.has_only_leaks() {
        return None;
    }
    let is_failure =
        |run: &&Rc<Run>| run.as_apply().is_some() || (run.failed() && (run.as_plan().is_some() || run.is_cleanup()));
    pass.runs_on(&environment.state_id).find(is_failure)
}

/// Whether furrow itself tries again: a destroy that a person approved waits for a person.
pub fn retries(project: &ProjectStatus, failed: &Run) -> bool {
    let has_rule = |spec: &PlanSpec| matches!(spec.approval, Approval::ByRule | Approval::ByRuleIfShown);
    failed.as_apply().is_none() || project.desired.spec().is_some_and(has_rule)
}

fn show_plan(pass: &PassState, project: &ProjectStatus, plan: &Run, held_back: &HeldBack, view: &mut ProjectView) {
    view.plan = Some(plan.id.clone());
    view.logs.push(plan.id.clone());
    view.diagnostics = plan.diagnostics().to_vec();
    let Some((_, operation, spec)) = project.ready() else { return };
    compare(pass, plan, spec, view);
    view.is_refresh_only = operation.refresh == Refresh::Only;
    view.notes.extend(state_edit::tried(plan));
    view.notes.extend(refresh(operation.refresh).map(str::to_owned));
    let unapplied_on = project.environment(pass).and_then(|environment| environment.unapplied_on(plan));
    let includes_them = operation.purpose == Purpose::Proposal && operation.covers_all() && project.has_changes();
    view.notes.extend(unapplied_on.filter(|_| includes_them).map(|on| notes::includes_unapplied(pass.facts, on)));
    if project.desired.has_joined() && project.has_changes() && !operation.changes_only_state() {
        view.notes
            .push("The pull request does not change this project, so the merge does not wait for this plan.".into());
    }
    if !operation.targets.is_empty() {
        let targets = list(&operation.targets);
        view.notes.push(format!(
            "**This plan is partial:** it covers only {targets} and the objects that the engine must change with them. \
             A full plan follows once it is applied."
        ));
    }
    if plan.source.archive != spec.source.archive && operation.is_partial() {
        view.notes.push(
            "This plan is made from the source before this change, which still has the provider's configuration."
                .into(),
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
    if operation.edit.is_some() {
        view.analysis = Analysis::default();
        return;
    }
    view.notes.extend(notes::readers(&readers::readers_of(pass, plan)).filter(|_| spec.approval != Approval::Never));
    if plan.plan_result().is_some_and(|result| result.holds_login) {
        view.notes.push(
            "A provider logs in with a value from a data source, which may expire. So the apply reads the data sources \
             again, with its own credentials, and goes on only if the changes are these."
                .into(),
        );
    }
    if project.apply_anyway == Some(ApplyAnyway::Relock) {
        view.notes.push(
            "This project was unlocked, so another pull request may change it. Apply this plan before the merge, to \
             take the lock again."
                .into(),
        );
    }
    if project.destroys_protected {
        view.notes.push(
            "This plan destroys something that had `prevent_destroy`, so it is applied only by its id, and never \
             automatically."
                .into(),
        );
    } else if let Some(refusal) = held_back.get(&plan.state_id) {
        view.notes.push(format!("**Not applied automatically yet:** {refusal}."));
    } else if let others @ 1.. = others_deleted(pass, plan) {
        view.notes.push(format!(
            "**This plan deletes {} that this pull request did not create,** such as one that it imported, so it is \
             not applied automatically. To spare one, the operator can run \
             `furrow envs exec ENV -- state rm ADDRESS`.",
            count(others, "object")
        ));
    } else if spec.approval == Approval::ByRuleIfShown
        && !is_automatic(pass, project)
        && pass.last_apply(&plan.state_id).is_none()
    {
        view.notes.push(
            "This plan was not applied automatically, because no plan with these changes was shown before the merge."
                .into(),
        );
    }
    if project.waits_for_merge() && project.has_changes() && !proofs::needs_a_person(pass, plan) {
        view.notes.push("This plan is applied after the merge, if a fresh one then has the same changes.".into());
    }
    if plan.source.storage == StateStorage::Local && operation.purpose == Purpose::Proposal {
        view.notes.push("There is no remote backend, so the state is stored on the furrow server.".into());
    }
}

fn refresh(refresh: Refresh) -> Option<&'static str> {
    match refresh {
        Refresh::Usual => None,
        Refresh::Skip => Some(
            "**This plan is made with `-refresh=false`:** it trusts the state, and misses any change that was made \
             outside the code.",
        ),
        Refresh::Only => Some(
            "**This plan is made with `-refresh-only`:** it records in the state what was changed outside the code, and \
             touches no object. A full plan follows its apply, or `furrow plan`.",
        ),
    }
}

/// Compares a plan with the last one that was posted under another id. A read-only plan has no id, so it is compared
/// with the previous good plan.
fn compare(pass: &PassState, plan: &Run, spec: &PlanSpec, view: &mut ProjectView) {
    let earlier = match spec.approval {
        Approval::Never => {
            pass.runs_on(&plan.state_id).find(|run| run.sequence < plan.sequence && run.changes().is_some())
        }
        _ => pass.subject_state.previous.get(&plan.state_id).and_then(|id| pass.run(&plan.state_id, id)),
    };
    let kind = |plan: &Run| {
        let operation = plan.as_plan().filter(|operation| !operation.is_partial())?;
        Some((operation.destroy, operation.purpose == Purpose::Rollback))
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
    if !has_same_changes || has_same_code(earlier, plan) {
        view.previous = Some(earlier.id.clone());
    }
    let difference = match (has_same_changes, earlier.commands() == plan.commands()) {
        (true, true) if view.previous.is_none() => "the code differs, and the changes are the same",
        (true, false) => "the apply runs other commands, and the changes are the same",
        (false, false) if plan.commands().iter().any(|new| !earlier.commands().contains(new)) => {
            return view.notes.push("**The apply also runs other commands** than the previous plan's.".into());
        }
        _ => return,
    };
    view.notes.push(format!("**Since the previous plan:** {difference}."));
}

fn show_apply(pass: &PassState, run: &Run, view: &mut ProjectView) {
    let same_id =
        run.as_apply().zip(pass.subject_state.plan_set.as_ref()).filter(|(apply, all)| apply.plan_id == all.id);
    let is_one_part =
        same_id.is_some_and(|(_, all)| all.plans.iter().any(|(state_id, plan)| !pass.was_started(state_id, &plan.run)));
    show_apply_result(run, is_one_part, view);
    view.analysis.next_steps = proofs::next_steps(pass, run);
}

/// Shows an apply's plan, log and result. `is_one_part` means that other plans still wait under its id.
pub fn show_apply_result(run: &Run, is_one_part: bool, view: &mut ProjectView) {
    let Some(apply) = run.as_apply() else { return };
    view.plan = Some(apply.plan.clone()).filter(|_| apply.planned.edit.is_none());
    view.is_refresh_only = apply.planned.refresh == Refresh::Only;
    view.hidden = run.source.sensitive_inputs();
    view.done = run.succeeded();
    view.logs.push(run.id.clone());
    if run.succeeded() {
        let (what, id) = (if is_one_part { "This part of plan" } else { "Plan" }, &apply.plan_id);
        view.notes.push(format!("{what} `{id}` was applied {}: {}.", by_whom(&apply.actor), tally(run)));
        view.notes.extend(checks::steps(run));
    }
}

pub fn show_failure(run: &Run, view: &mut ProjectView) {
    view.notes.extend(chain!(failures::explanation(run), leaks::breakdown(run, EXCERPT_LIMIT), checks::steps(run)));
    view.diagnostics.splice(0..0, failures::errors_of(run));
    view.logs.push(run.id.clone());
}

fn show_record(environment: &Environment, with_outputs: bool, view: &mut ProjectView) {
    if let Some(at) = environment.expires_at().map(clock) {
        view.notes.push(format!("This environment expires at {at}. To keep it longer, comment `furrow extend 1d`."));
    }
    if with_outputs && !environment.last_seen.outputs.is_empty() {
        view.outputs = environment.last_seen.outputs.clone();
        if environment.is_destroyed() {
            view.notes.push("These outputs are the last ones from before it was parked.".into());
        }
    }
}

/// The section for a project that this subject has planned or applied, and that no longer has a goal.
pub fn history(pass: &PassState, state_id: &StateId) -> Option<(Label, ProjectView)> {
    let facts = pass.facts;
    let last = pass.runs_on(state_id).find(|run| run.operation.writes() || run.as_plan().is_some())?;
    if last.as_plan().is_some() && last.outcome.as_ref().is_some_and(|outcome| outcome.wrong_state) {
        pass.last_apply(state_id)?;
    }
    let environment = pass.environments.get(state_id);
    let has_applied = environment.is_some_and(|environment| environment.work_of(facts.number()).is_some());
    let apply = pass.last_apply(state_id).filter(|apply| !apply.changed_nothing() || has_applied);
    let mut view = ProjectView { name: last.project.clone(), ..ProjectView::default() };
    let was_destroyed = apply.is_some_and(|apply| apply.succeeded() && apply.is_full_destroy());
    let pending_on = environment.and_then(|environment| environment.pending_on.as_ref()).filter(|_| facts.is_merged());
    let leaking = environment.filter(|environment| !environment.leaks.is_empty() && apply.is_some());
    view.notes.extend(leaking.into_iter().flat_map(leaks::of));
    let state = match (environment, apply, &last.operation) {
        _ if leaking.is_some() => Label::LeftBehind,
        (None, Some(_), Operation::Cleanup { delete_state }) if last.succeeded() && last.leaks.is_empty() => {
            let is_deleted = last.result() == Some(&OperationResult::Cleanup { state_deleted: true });
            let state = match (is_deleted, delete_state) {
                (true, _) => "deleted",
                (false, false) => "kept",
                (false, true) => {
                    "kept. furrow could not delete it, since the backend or the credentials do not allow that; it is \
                     safe to remove by hand"
                }
            };
            let tally = apply.filter(|_| was_destroyed).map(|apply| format!(" ({})", tally(apply))).unwrap_or_default();
            view.notes.push(format!(
                "The environment is destroyed{tally}. Its state was verified to be empty, and then {state}."
            ));
            Label::Destroyed
        }
        (None, Some(_), _) => {
            view.notes.push(
                "furrow has no record of this environment: it was forgotten, or the operator destroyed it.".into(),
            );
            Label::NoLongerRecorded
        }
        (Some(environment), Some(apply), _) if apply.succeeded() && pending_on.is_none() => {
            show_apply(pass, apply, &mut view);
            if environment.is_unmanaged() {
                view.notes.push("No branch has this project. Its infrastructure and state are kept, unmanaged.".into());
            }
            show_record(environment, environment.generation == apply.id, &mut view);
            if was_destroyed { Label::Destroyed } else { Label::Applied }
        }
        _ => {
            view.notes.push(match pending_on {
                Some(pending_on) => format!(
                    "This project's branch has moved on, so the plan that applies these changes is now on {}.",
                    pending_on.pull().map_or("the project's drift issue".into(), |number| facts.link(number))
                ),
                None if facts.is_closed() && apply.is_none() => {
                    "This pull request applied nothing to this project.".to_owned()
                }
                None => return None,
            });
            Label::NotApplied
        }
    };
    view.state = Some(state.to_string());
    Some((state, view))
}
