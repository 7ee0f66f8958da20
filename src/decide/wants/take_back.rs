//! What a pull request wants of a standing project that it applied, and that will not be merged as applied.

use super::{Goal, Want, pursue};
use crate::decide::draft::Draft;
use crate::decide::lifecycle;
use crate::decide::ownership::{self, Fit};
use crate::decide::speech::notes;
use crate::decide::target::{Approval, Target};
use crate::model::{Address, Environment, Purpose, Verdict};

pub(super) fn take_back(draft: &Draft, environment: &Environment) -> Option<Want> {
    let (facts, address) = (draft.facts, &environment.address);
    let work = draft.own_work(address)?;
    if is_still_proposed(draft, environment) || facts.has_landed(environment) {
        return None;
    }
    let branch = facts.default.branch_of(&environment.rules);
    let Some(base) = facts.base.iter().chain([&facts.default]).find(|tip| tip.branch == branch) else {
        return Some(Want::for_record(environment, Goal::Fault(notes::cannot_take_back(branch))));
    };
    let mut target = match base.at(address) {
        Some((site, location)) => Target::new(draft, base, site, location, Purpose::TakeBack),
        // Nothing tells this pull request's objects from those that were there before it.
        None if !work.is_known && (environment.tracked.is_some() || environment.unmanaged || environment.inherited) => {
            return None;
        }
        None => Target::stored(facts, environment, Purpose::TakeBack, Approval::ByComment)?,
    };
    let plan = draft.last_plan(address).filter(|plan| !draft.was_started(address, &plan.id));
    let task = plan.and_then(|plan| plan.plan_task());
    let task = task.filter(|task| task.basis == target.basis && task.generation == environment.generation);
    target.fit = plan.zip(task).and_then(|(plan, task)| match plan.outcome.as_ref()?.verdict {
        Verdict::Succeeded => Some(ownership::fit(work, task, plan.objects())),
        Verdict::Failed => ownership::after_refusal(task.undo.as_ref()?, plan.diagnostics()).map(Fit::Narrow),
        Verdict::Cancelled | Verdict::Interrupted => None,
    });
    target.needs_id = true;
    let is_lost = plan.and_then(|plan| plan.state()).is_some_and(|seen| lifecycle::is_lost(environment, seen));
    match target.fit {
        Some(Fit::NothingToUndo) if !is_lost => return None,
        Some(Fit::More { destroys_others: true }) if plan.is_some_and(|plan| plan.order.is_none()) => {
            target.approval = Approval::Never;
        }
        _ => {}
    }
    let undo = task.and_then(|task| task.undo.as_ref());
    let mut notes = notes::take_back(&base.branch, &target, undo, draft.holds_lock(address));
    let skipped = plan.filter(|_| task.is_some()).map(|plan| ownership::unprovisioned(work, plan)).unwrap_or_default();
    notes.extend((!skipped.is_empty()).then(|| notes::unprovisioned(&base.branch, skipped.len())));
    Some(Want::for_record(environment, pursue(draft, address, target)).noting(notes))
}

/// Whether an open pull request's latest commit changes the project, or a fault hides whether it does.
pub(in crate::decide) fn is_still_proposed(draft: &Draft, environment: &Environment) -> bool {
    draft.facts.merged_tree().is_some_and(|merged| merged.may_have(environment))
        && !is_reverted(draft, &environment.address)
}

/// Whether an open pull request has locked or applied a standing project that it now leaves as its base has it. One with
/// `inputs` may differ from the base by those.
pub(super) fn is_reverted(draft: &Draft, address: &Address) -> bool {
    let site = draft.facts.merged_tree().and_then(|merged| merged.at(address)).map(|(site, _)| site);
    let trees =
        site.filter(|site| site.entry.inputs.is_empty() && !site.entry.ephemeral).zip(draft.facts.base.as_ref());
    (draft.holds_lock(address) || draft.own_work(address).is_some())
        && trees.is_some_and(|(site, base)| base.has_unchanged(site))
}
