//! Which plans outlive a push.
//!
//! A plan's basis names a head. A push moves that on, unless the plan may be kept; the rest of the
//! basis then tells whether the push changed anything that the plan depends on.

use super::draft::Draft;
use crate::model::{Address, Recipe, Sha, Site};

/// Decides once, when a head is first seen, so that a plan does not age out under its reader.
pub(super) fn follow_head(draft: &mut Draft) {
    let Some(head) = draft.facts.open_head() else { return };
    let Some(previous) = draft.memory.head.replace(head.clone()).filter(|previous| previous != head) else { return };
    let named = |address: &Address| (address.clone(), draft.memory.kept.get(address).unwrap_or(&previous).clone());
    draft.memory.kept = draft.runs.keys().filter(|address| may_keep(draft, address)).map(named).collect();
    draft.read_outputs_again();
}

fn may_keep(draft: &Draft, address: &Address) -> bool {
    let Some((plan, task)) = draft.last_plan(address).and_then(|plan| Some((plan, plan.plan_task()?))) else {
        return false;
    };
    let site = draft.facts.merged_tree().and_then(|tip| tip.at(address));
    let sees_the_whole_tree = site.is_some_and(|(site, _)| site.root.checkout.paths.is_empty());
    let is_young = plan.created_at + draft.facts.policy.plan_max_age > draft.facts.now;
    let was_not_checked = plan.policy_failure().is_some_and(|verdict| verdict.error.is_some());
    let is_sound = !plan.failed() && !draft.memory.halted.contains(&plan.id) && !was_not_checked;
    // A command can run any file of the checkout, and would run it as it was before the push.
    let may_run_old_code =
        draft.facts.pushed_a_script && (plan.is_active() || !plan.commands().is_empty()) && sees_the_whole_tree;
    is_young && is_sound && !may_run_old_code && !task.is_shaped() && !draft.was_tried(address, &task.basis)
}

pub(super) fn head_in_basis<'a>(draft: &'a Draft, site: &Site, recipe: &Recipe, address: &Address) -> Option<&'a Sha> {
    // A step is told the commit, and can do anything with it.
    let may_tell_commits_apart = site.root.follows_commit || !recipe.steps.is_empty();
    let head = draft.facts.open_head()?;
    Some(draft.memory.kept.get(address).filter(|_| !may_tell_commits_apart).unwrap_or(head))
}
