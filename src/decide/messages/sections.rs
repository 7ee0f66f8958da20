//! One project's section of the report: where it stands, and what to make of that.

use std::rc::Rc;

use super::applies::{by_whom, tally};
use super::label::{self, Label};
use super::text::{EXCERPT_LIMIT, list};
use super::{checks, failures, leaks, notes, progress, reasons};
use crate::decide::desired::{ApplyAnyway, Approval, Goal, Phase, PlanSpec, ProjectStatus, Rest, ownership, proofs};
use crate::decide::lifecycle::Environment;
use crate::decide::pass_state::PassState;
use crate::decide::scheduling::{HeldBack, has_same_code, is_automatic, others_deleted};
use crate::model::{Operation, OperationResult, ProjectView, Purpose, Run, StateId, StateStorage, clock};
use crate::report::count;

pub fn is_ending(pass: &PassState, project: &ProjectStatus) -> bool {
    project.environment(pass).is_some_and(|environment| environment.teardown().is_some())
}

pub fn section(pass: &PassState, project: &ProjectStatus, held_back: &HeldBack) -> ProjectView {
    let (desired, environment) = (&project.desired, project.environment(pass));
    let mut view = ProjectView {
        name: desired.name.clone(),
        state: label::of(pass, project).map(|label| label.to_string()),
        outlives_merge: matches!(desired.goal, Goal::Rest(Rest::DeletedAndKept)),
        notes: desired.notes.iter().map(|note| notes::note(pass.facts, environment, note)).collect(),
        why: reasons::why(pass.facts, desired),
        hidden: desired.spec().map(|spec| spec.source.sensitive_inputs()).unwrap_or_default(),
        ..ProjectView::default()
    };
    if let Some(spec) = desired.spec() {
        view.notes.extend(checks::unhonoured(pass.facts, spec));
    }
    if let Some(plan) = project.finished_plan() {
        view.analysis = proofs::analysis(pass, plan);
    }
    match (&project.phase, &desired.goal) {
        (Phase::Applying(apply), _) if pass.is_unreachable(apply) => {
            show_apply(pass, apply, &mut view);
            view.notes.push(format!("**The apply's outcome is not known.** {}", failures::silent()));
        }
        (Phase::Premature(plan), Goal::Plan(spec)) => {
            view.notes.push(format!(
                "It is waiting for {}: it cannot be planned yet, and is planned again after that apply. The engine's \
                 error follows, in case the cause is another.",
                list(spec.located.iter().flat_map(|located| &located.entry.depends_on))
            ));
            show_failure(plan, &mut view);
        }
        (Phase::Ready(plan), _) => show_plan(pass, project, plan, held_back, &mut view),
        (Phase::Applying(apply) | Phase::Applied(apply), _) => {
            show_apply(pass, apply, &mut view);
            view.notes.extend(progress::of_apply(pass, apply));
        }
        (Phase::Failed(run), _) => show_failure(run, &mut view),
        (Phase::Lost(plan), _) => view.notes.extend(environment.map(|environment| failures::lost(environment, plan))),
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
        view.notes.push(format!("**The last apply failed{so}"));
        show_failure(apply, &mut view);
    }
    view.notes.extend(environment.state_lock.iter().map(failures::state_locked));
    view.notes.extend(leaks::of(environment));
    let changes = project.ready().map_or(&[][..], |(plan, ..)| plan.objects());
    // Whoever holds the lock has been named already.
    let named = [pass.facts.number(), pass.other_holder(&environment.state_id)];
    let others = environment.work.iter().filter(|work| !named.contains(&Some(work.pull)));
    let undone = others.filter(|work| ownership::would_undo(work, changes));
    view.notes.extend(undone.map(|work| {
        format!("**This plan would undo work that {} applied** and has not merged.", pass.facts.link(work.pull))
    }));
    if let Some(failed) = teardown_failure(pass, project) {
        view.notes.extend(failures::way_out(environment, failed, retries(project, failed)));
    }
    if !matches!(project.phase, Phase::Applying(_)) && environment.teardown().is_none() {
        show_record(environment, matches!(project.phase, Phase::Applied(_)) || environment.is_ephemeral(), &mut view);
    }
    view
}

/// The run by which an ending last failed, while that still holds it up.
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
    if operation.is_partial() {
        let targets = list(&operation.targets);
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
    if project.apply_anyway == Some(ApplyAnyway::Relock) {
        view.notes.push(
            "It was unlocked, so another pull request may change it. Apply this plan before the merge, to take \
             the lock again."
                .into(),
        );
    }
    if project.guarded {
        view.notes.push(
            "It destroys something that was protected, so it is applied only by its id, and never automatically."
                .into(),
        );
    } else if let Some(refusal) = held_back.get(&plan.state_id) {
        view.notes.push(format!("**Not applied automatically yet:** {refusal}."));
    } else if let others @ 1.. = others_deleted(pass, plan) {
        view.notes.push(format!(
            "**This plan deletes {} that this pull request did not create,** such as one that it imported, so no rule \
             applies it. To spare one, the operator can run `furrow envs exec ENV -- state rm ADDRESS`.",
            count(others, "object")
        ));
    } else if spec.approval == Approval::ByRuleIfShown
        && !is_automatic(pass, project)
        && pass.last_apply(&plan.state_id).is_none()
    {
        view.notes.push(
            "It was not applied automatically, because no plan with these changes was shown before the merge.".into(),
        );
    }
    if project.waits_for_merge() && project.has_changes() {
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
    if !has_same_changes || has_same_code(earlier, plan) {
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
pub fn show_work(run: &Run, view: &mut ProjectView) {
    let Some(apply) = run.as_apply() else { return };
    view.plan = Some(apply.plan.clone());
    view.hidden = run.source.sensitive_inputs();
    view.done = run.succeeded();
    view.logs.push(run.id.clone());
    if run.succeeded() {
        view.notes.push(format!("Plan `{}` was applied {}: {}.", apply.plan_id, by_whom(&apply.actor), tally(run)));
        view.notes.extend(checks::steps(run));
    }
}

pub fn show_failure(run: &Run, view: &mut ProjectView) {
    view.notes.extend(
        failures::mishap(run).into_iter().chain(leaks::breakdown(run, EXCERPT_LIMIT)).chain(checks::steps(run)),
    );
    view.diagnostics.splice(0..0, run.diagnostics().iter().cloned());
    view.logs.push(run.id.clone());
}

fn show_record(environment: &Environment, with_outputs: bool, view: &mut ProjectView) {
    view.notes.extend(
        environment
            .expires_at()
            .map(|at| format!("It expires at {}. To keep it longer, comment `furrow extend 1d`.", clock(at))),
    );
    if with_outputs && !environment.last_seen.outputs.is_empty() {
        view.outputs = environment.last_seen.outputs.clone();
        view.notes.extend(
            (environment.is_destroyed()).then(|| "The outputs are the last ones from before it was parked.".to_owned()),
        );
    }
}

/// A project that this subject has worked on, and wants nothing more of.
pub fn history(pass: &PassState, state_id: &StateId) -> Option<(Label, ProjectView)> {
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
        _ if leaking.is_some() => Label::LeftBehind,
        (None, Some(_), Operation::Cleanup { .. }) if last.succeeded() && last.leaks.is_empty() => {
            let state = if last.result() == Some(&OperationResult::Cleanup { state_deleted: true }) {
                "deleted"
            } else {
                "kept"
            };
            let tally = apply.filter(|_| was_destroyed).map(|apply| format!(" ({})", tally(apply))).unwrap_or_default();
            view.notes.push(format!(
                "The environment is destroyed{tally}. Its state was verified to be empty, and then {state}."
            ));
            Label::Destroyed
        }
        (None, Some(_), _) => {
            view.notes.push("It was forgotten, or the operator destroyed it.".into());
            Label::NoLongerRecorded
        }
        (Some(environment), Some(apply), _) if apply.succeeded() && pending_on.is_none() => {
            show_apply(pass, apply, &mut view);
            view.notes.extend(
                environment.is_unmanaged().then(|| {
                    "No branch has this project now. Its infrastructure and state are kept, unmanaged.".into()
                }),
            );
            show_record(environment, environment.generation == apply.id, &mut view);
            if was_destroyed { Label::Destroyed } else { Label::Applied }
        }
        _ => {
            view.notes.push(match pending_on {
                Some(pending_on) => format!(
                    "Its branch has moved on, so the plan that applies these changes is now on {}.",
                    pending_on.pull().map_or("the project's drift issue".into(), |number| facts.link(number))
                ),
                None if facts.is_closed() && apply.is_none() => "Nothing was applied from here.".to_owned(),
                None => return None,
            });
            Label::NotApplied
        }
    };
    view.state = Some(state.to_string());
    Some((state, view))
}
