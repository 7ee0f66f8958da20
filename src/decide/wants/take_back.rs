//! What a pull request wants of a standing project that it applied, and that will not be merged as applied.

use super::{DesiredProject, Goal, pursue};
use crate::decide::draft::PassState;
use crate::decide::lifecycle;
use crate::decide::ownership::{self, Fit};
use crate::decide::speech::notes;
use crate::decide::target::{Approval, PlanSpec};
use crate::model::{Environment, Purpose, StateId, Verdict};

pub(super) fn take_back(pass: &PassState, environment: &Environment) -> Option<DesiredProject> {
    let (facts, state_id) = (pass.facts, &environment.state_id);
    let work = pass.own_work(state_id)?;
    if is_still_proposed(pass, environment) || facts.has_landed(environment) {
        return None;
    }
    let branch = facts.default.branch_of(&environment.rules);
    let Some(base) = facts.base.iter().chain([&facts.default]).find(|tree| tree.branch == branch) else {
        return Some(DesiredProject::for_record(environment, Goal::Fault(notes::cannot_take_back(branch))));
    };
    let mut spec = match base.at(state_id) {
        Some((located, location)) => PlanSpec::new(pass, base, located, location, Purpose::Rollback),
        // Nothing tells this pull request's objects from those that were there before it.
        None if !work.is_known && (environment.tracked.is_some() || environment.unmanaged || environment.inherited) => {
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
    let is_lost = plan.and_then(|plan| plan.state()).is_some_and(|seen| lifecycle::is_lost(environment, seen));
    match spec.fit {
        Some(Fit::NothingToUndo) if !is_lost => return None,
        Some(Fit::More { destroys_others: true }) if plan.is_some_and(|plan| plan.requested_by.is_none()) => {
            spec.approval = Approval::Never;
        }
        _ => {}
    }
    let rollback = operation.and_then(|operation| operation.rollback.as_ref());
    let mut notes = notes::take_back(&base.branch, &spec, rollback, pass.holds_lock(state_id));
    let skipped =
        plan.filter(|_| operation.is_some()).map(|plan| ownership::unprovisioned(work, plan)).unwrap_or_default();
    notes.extend((!skipped.is_empty()).then(|| notes::unprovisioned(&base.branch, skipped.len())));
    Some(DesiredProject::for_record(environment, pursue(pass, state_id, spec)).noting(notes))
}

/// Whether an open pull request's latest commit changes the project, or a fault hides whether it does.
pub(in crate::decide) fn is_still_proposed(pass: &PassState, environment: &Environment) -> bool {
    pass.facts.merged_tree().is_some_and(|merged| merged.may_have(environment))
        && !is_reverted(pass, &environment.state_id)
}

/// Whether an open pull request has locked or applied a standing project that it now leaves as its base has it. One with
/// `inputs` may differ from the base by those.
pub(super) fn is_reverted(pass: &PassState, state_id: &StateId) -> bool {
    let located = pass.facts.merged_tree().and_then(|merged| merged.at(state_id)).map(|(located, _)| located);
    let trees = located
        .filter(|located| located.entry.inputs.is_empty() && !located.entry.ephemeral)
        .zip(pass.facts.base.as_ref());
    (pass.holds_lock(state_id) || pass.own_work(state_id).is_some())
        && trees.is_some_and(|(located, base)| base.has_unchanged(located))
}
