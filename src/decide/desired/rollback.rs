//! The rollback of a standing project that a pull request applied, and then reverted or closed without merging.

use super::note::{Fault, Note, RollbackNote};
use super::ownership::{self, RollbackScope};
use super::plan_spec::{Approval, PlanSpec};
use super::project::{DesiredProject, Goal, plan_when_possible};
use super::readers::with_new_outputs;
use crate::decide::facts::Presence;
use crate::decide::lifecycle::Environment;
use crate::decide::pass_state::PassState;
use crate::model::{Purpose, StateId, Verdict};

pub fn rollback(pass: &PassState, environment: &Environment) -> Option<DesiredProject> {
    let (facts, state_id) = (pass.facts, &environment.state_id);
    let work = pass.own_work(state_id)?;
    if is_still_proposed(pass, environment) || environment.has_landed(facts) {
        return None;
    }
    let branch = facts.default.branch_of(&environment.rules);
    let Some(base) = facts.base.iter().chain([&facts.default]).find(|tree| tree.branch == branch) else {
        return Some(DesiredProject::for_record(environment, Goal::Fault(Fault::CannotRollBack(branch.to_owned()))));
    };
    let mut spec = match base.at(state_id) {
        Some((located, location)) => PlanSpec::new(pass, base, located, location, Purpose::Rollback),
        // There is no record of which objects are this pull request's, and some were there before it.
        None if !work.is_known
            && (environment.tracked.is_some() || environment.is_unmanaged() || environment.inherited) =>
        {
            return None;
        }
        None => PlanSpec::stored(facts, environment, Purpose::Rollback, Approval::ByComment)?,
    };
    let plan = pass.last_plan(state_id).filter(|plan| !pass.was_started(state_id, &plan.id));
    let operation = plan.and_then(|plan| plan.as_plan());
    let operation = operation.filter(|operation| {
        operation.fingerprint == spec.fingerprint && operation.generation == environment.generation
    });
    spec.rollback_scope = plan.zip(operation).and_then(|(plan, operation)| match plan.outcome.as_ref()?.verdict {
        Verdict::Succeeded => Some(ownership::rollback_scope(work, operation, plan.objects())),
        Verdict::Failed => {
            ownership::after_refusal(operation.rollback.as_ref()?, plan.diagnostics()).map(RollbackScope::Narrow)
        }
        Verdict::Cancelled | Verdict::Interrupted => None,
    });
    spec.needs_id = true;
    let is_lost = plan.and_then(|plan| plan.state()).is_some_and(|seen| environment.is_state_lost(seen));
    let was_asked_for = plan.is_some_and(|plan| plan.requested_by.is_some());
    match spec.rollback_scope {
        Some(RollbackScope::NothingToUndo) if !is_lost => return None,
        Some(RollbackScope::TooWide { destroys_others: true }) if !was_asked_for => spec.approval = Approval::Never,
        _ => {}
    }
    let note = RollbackNote {
        branch: base.branch.clone(),
        destroys: spec.destroy && spec.located.is_none(),
        holds_lock: pass.holds_lock(state_id),
        narrowed_by: operation.and_then(|operation| operation.rollback.clone()).unwrap_or_default(),
        exceeds: matches!(spec.rollback_scope, Some(RollbackScope::TooWide { .. })),
        is_read_only: spec.approval == Approval::Never,
        unprovisioned: plan.filter(|_| operation.is_some()).map_or(0, |plan| ownership::unprovisioned(work, plan)),
    };
    let goal = plan_when_possible(pass, state_id, spec);
    Some(DesiredProject::for_record(environment, goal).noting([Note::Rollback(note)]))
}

/// Whether an open pull request's latest commit changes the project, or a fault hides whether it does.
pub fn is_still_proposed(pass: &PassState, environment: &Environment) -> bool {
    let presence = pass.facts.merged_tree().map(|merged| environment.presence_in(merged));
    matches!(presence, Some(Presence::Present | Presence::Misplaced(_))) && !is_reverted(pass, &environment.state_id)
}

/// Whether an open pull request has applied a standing project, and no longer changes it. A project with
/// `inputs` never counts, since their values may still differ from the base's. Nor does one that reads changed outputs.
pub fn is_reverted(pass: &PassState, state_id: &StateId) -> bool {
    let (Some(merged), Some(base)) = (pass.facts.merged_tree(), &pass.facts.base) else { return false };
    let Some((located, _)) = merged.at(state_id) else { return false };
    let takes_new_values = !located.entry.inputs.is_empty() || with_new_outputs(pass, merged, located).next().is_some();
    let is_as_on_base = !takes_new_values && !located.entry.ephemeral && base.has_unchanged(located);
    is_as_on_base && pass.own_work(state_id).is_some()
}
