//! What a pull request wants of a standing project that it applied, and that will not be merged as applied.

use super::note::{Fault, Note, RollbackNote};
use super::ownership::{self, Fit};
use super::plan_spec::{Approval, PlanSpec};
use super::project::{DesiredProject, Goal, plan_when_possible};
use crate::decide::facts::Fate;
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
        // Nothing tells this pull request's objects from those that were there before it.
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
    spec.fit = plan.zip(operation).and_then(|(plan, operation)| match plan.outcome.as_ref()?.verdict {
        Verdict::Succeeded => Some(ownership::fit(work, operation, plan.objects())),
        Verdict::Failed => ownership::after_refusal(operation.rollback.as_ref()?, plan.diagnostics()).map(Fit::Narrow),
        Verdict::Cancelled | Verdict::Interrupted => None,
    });
    spec.needs_id = true;
    let is_lost = plan.and_then(|plan| plan.state()).is_some_and(|seen| environment.is_state_lost(seen));
    match spec.fit {
        Some(Fit::NothingToUndo) if !is_lost => return None,
        Some(Fit::More { destroys_others: true }) if plan.is_some_and(|plan| plan.requested_by.is_none()) => {
            spec.approval = Approval::Never;
        }
        _ => {}
    }
    let note = RollbackNote {
        branch: base.branch.clone(),
        destroys: spec.destroy && spec.located.is_none(),
        holds_lock: pass.holds_lock(state_id),
        narrowed_by: operation.and_then(|operation| operation.rollback.clone()).unwrap_or_default(),
        exceeds: matches!(spec.fit, Some(Fit::More { .. })),
        is_read_only: spec.approval == Approval::Never,
        unprovisioned: plan.filter(|_| operation.is_some()).map_or(0, |plan| ownership::unprovisioned(work, plan)),
    };
    Some(
        DesiredProject::for_record(environment, plan_when_possible(pass, state_id, spec))
            .noting([Note::Rollback(note)]),
    )
}

/// Whether an open pull request's latest commit changes the project, or a fault hides whether it does.
pub fn is_still_proposed(pass: &PassState, environment: &Environment) -> bool {
    pass.facts
        .merged_tree()
        .is_some_and(|merged| matches!(environment.fate_in(merged), Fate::Present | Fate::Misplaced(_)))
        && !is_reverted(pass, &environment.state_id)
}

/// Whether an open pull request has locked or applied a standing project that it now leaves as its base has it. One with
/// `inputs` may differ from the base by those.
pub fn is_reverted(pass: &PassState, state_id: &StateId) -> bool {
    let located = pass.facts.in_merge(state_id);
    let trees = located
        .filter(|located| located.entry.inputs.is_empty() && !located.entry.ephemeral)
        .zip(pass.facts.base.as_ref());
    (pass.holds_lock(state_id) || pass.own_work(state_id).is_some())
        && trees.is_some_and(|(located, base)| base.has_unchanged(located))
}
