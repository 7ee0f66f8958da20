//! What a finished run does to its environment's record.

use super::environment::{Applied, Environment, FailedApply};
use super::failure_cause::FailureCause;
use super::{state_lock, work};
use crate::model::{
    ApplyOperation, ExecEffect, Operation, Outcome, Period, PlanOperation, Purpose, Run, StateSummary, Verdict,
};

/// The waits before a failed teardown is tried again. After the last, it waits for `furrow destroy`.
const RETRY_SECONDS: [u64; 8] = [5, 20, 60, 300, 900, 3600, 4 * 3600, 12 * 3600];

/// Returns the updated record, or `None` if the record is to be dropped.
pub fn after_run(mut environment: Environment, run: &Run) -> Option<Environment> {
    let Some(outcome) = &run.outcome else {
        return Some(environment);
    };
    if run.operation.writes() {
        (environment.writer, environment.generation) = (None, run.id.clone());
    }
    state_lock::follow(&mut environment, run, outcome);
    work::follow_leaks(&mut environment, run, outcome);
    match &run.operation {
        // The record was made for a guess. If a branch has the project, that branch's pass moves the record.
        _ if outcome.wrong_state && environment.tracked.is_none() && is_blank(&environment) => return None,
        Operation::Plan(plan) => after_plan(&mut environment, run, plan, outcome),
        Operation::Apply(apply) => after_apply(&mut environment, run, apply, outcome),
        Operation::Cleanup { .. } => return after_cleanup(environment, outcome),
        Operation::Prove { .. } | Operation::ReadOutputs { .. } | Operation::Inspect(_) => {}
        Operation::ForceUnlock(_) => after_state_command(&mut environment, ExecEffect::ForceUnlock, outcome),
        Operation::Exec { effect, .. } => after_state_command(&mut environment, *effect, outcome),
        Operation::Restore(_) => {
            environment.applied.iter_mut().filter(|_| outcome.succeeded()).for_each(|applied| applied.inputs = None);
            after_state_command(&mut environment, ExecEffect::StatePush, outcome);
        }
    }
    Some(environment)
}

fn is_blank(environment: &Environment) -> bool {
    environment.is_only_planned() && environment.has_no_trace()
}

fn after_plan(environment: &mut Environment, run: &Run, plan: &PlanOperation, outcome: &Outcome) {
    if let Some(state) = &outcome.state {
        environment.planned_lineage = state.lineage.clone();
    }
    if environment.is_as_planned(plan) {
        // Another pull request's empty plan says nothing of the change that failed.
        let is_in_place = plan.covers_all() && run.changes().is_some_and(|changes| changes.empty);
        let is_of_branch = matches!(plan.purpose, Purpose::CatchUp | Purpose::Drift) && environment.work.is_empty();
        environment.failed_apply.take_if(|it| is_in_place && (it.topic == run.subject.topic || is_of_branch));
        environment.planned_count = run.plan_result().and_then(|it| it.object_count).or(environment.planned_count);
    }
    // The plan made the preview's workspace, so its source is needed to remove that again.
    if environment.is_ephemeral() && !environment.is_live() && environment.applied.is_none() && outcome.prepared {
        environment.source = Some(run.source.clone());
    }
    let has_started = environment.teardown().is_some_and(|teardown| teardown.started);
    match outcome.verdict {
        _ if plan.purpose != Purpose::Teardown => {}
        Verdict::Failed | Verdict::Interrupted => count_failure(environment, outcome),
        // Before a destroy starts, only its plans can have failed. This one succeeded, so the count starts again.
        Verdict::Succeeded if !has_started => environment.clear_failures(),
        Verdict::Succeeded | Verdict::Cancelled => {}
    }
}

fn after_apply(environment: &mut Environment, run: &Run, apply: &ApplyOperation, outcome: &Outcome) {
    let planned = &apply.planned;
    let emptied = outcome.state.as_ref().is_some_and(|state| state.resource_count == 0);
    let is_complete = outcome.succeeded() && planned.covers_all() && (emptied || !planned.destroy);
    let was_refused =
        outcome.verdict == Verdict::Cancelled || FailureCause::of(&outcome.diagnostics) == FailureCause::StalePlan;
    if is_complete || (outcome.succeeded() && planned.purpose == Purpose::Rollback) {
        environment.failed_apply = None;
    } else if !(outcome.succeeded()
        || planned.is_full_teardown()
        || planned.edit.is_some()
        || (was_refused && run.changed_nothing()))
    {
        let (topic, verdict, at) = (run.subject.topic.clone(), outcome.verdict, outcome.finished_at);
        // Another subject's failure that changed nothing is over sooner, and must not hide this one.
        environment.failed_apply.take_if(|earlier| earlier.topic == topic || !run.changed_nothing());
        environment.failed_apply.get_or_insert(FailedApply { run: run.id.clone(), topic, verdict, at });
    }
    if let Some(before) = environment.before_apply.take().filter(|_| run.changed_nothing()) {
        environment.undo_start(run, *before);
    } else {
        let inputs = planned.inputs.clone().filter(|_| is_complete);
        environment.applied = Some(Applied { at: outcome.finished_at, commit: run.source.commit.clone(), inputs });
        work::follow_apply(environment, run, apply, is_complete);
        match &outcome.state {
            Some(_) if is_complete && planned.destroy => environment.found_empty(),
            Some(state) if outcome.succeeded() || may_have_left(environment, state, outcome) => {
                record_state(environment, state, planned.destroy)
            }
            Some(_) => {}
            None => environment.unverified |= planned.destroy && outcome.prepared,
        }
    }
    if planned.is_full_teardown() && !is_complete {
        count_failure(environment, outcome);
    }
}

/// Whether the failed apply could have produced this state. If not, recording it would hide that the real state was
/// lost.
fn may_have_left(environment: &Environment, state: &StateSummary, outcome: &Outcome) -> bool {
    let never_began = FailureCause::of(&outcome.diagnostics).is_refusal_to_start();
    let may_have_emptied = state.lineage == environment.last_seen.lineage && !never_began;
    state.lineage.is_some() && (may_have_emptied || !environment.is_state_lost(state))
}

fn after_cleanup(mut environment: Environment, outcome: &Outcome) -> Option<Environment> {
    match &outcome.state {
        Some(state) if state.resource_count > 0 => {
            record_state(&mut environment, state, true);
            environment.teardown_mut().into_iter().for_each(|teardown| teardown.started = false);
        }
        Some(_) if !environment.leaks.is_empty() => environment.pause_teardown(),
        Some(_) if outcome.succeeded() && environment.is_terminating() => return None,
        _ => count_failure(&mut environment, outcome),
    }
    Some(environment)
}

/// After `state rm` or `state push` the state is trusted even if it looks lost, since the operator made it so.
fn after_state_command(environment: &mut Environment, effect: ExecEffect, outcome: &Outcome) {
    let effect = if outcome.succeeded() { effect } else { ExecEffect::Unknown };
    let is_trusted = matches!(effect, ExecEffect::StateRemove | ExecEffect::StatePush);
    if let Some(state) = outcome.state.as_ref().filter(|state| is_trusted || !environment.is_state_lost(state)) {
        record_state(environment, state, environment.is_tearing_down() || environment.is_destroyed());
    }
    if effect != ExecEffect::Unknown {
        environment.clear_failures();
    }
}

/// A destroy removes the outputs first, so during one the last outputs that were seen are kept.
fn record_state(environment: &mut Environment, state: &StateSummary, is_destroying: bool) {
    let outputs = std::mem::replace(&mut environment.last_seen, state.clone()).outputs;
    (environment.unverified, environment.planned_count) = (false, None);
    if state.outputs.is_empty() && is_destroying {
        environment.last_seen.outputs = outputs;
    }
}

fn count_failure(environment: &mut Environment, outcome: &Outcome) {
    let Some(teardown) = environment.teardown_mut() else { return };
    let may_pass =
        outcome.verdict != Verdict::Cancelled && FailureCause::of(&outcome.diagnostics) != FailureCause::Protected;
    let wait = RETRY_SECONDS.get(teardown.failures as usize).filter(|_| may_pass);
    teardown.retry_at = wait.map(|seconds| outcome.finished_at + Period::seconds(*seconds));
    teardown.failures += 1;
}
