//! Which plans outlive a push.
//!
//! A plan's basis names a head. A push moves that on, unless the plan may be kept; the rest of the
//! basis then tells whether the push changed anything that the plan depends on.

use super::draft::PassState;
use crate::model::{LocatedProject, RunSource, Sha, StateId};

/// Decides once, when a head is first seen, so that a plan does not age out under its reader.
pub(super) fn follow_head(pass: &mut PassState) {
    let Some(head) = pass.facts.open_head() else { return };
    let Some(previous) = pass.subject_state.head.replace(head.clone()).filter(|previous| previous != head) else {
        return;
    };
    let named =
        |state_id: &StateId| (state_id.clone(), pass.subject_state.kept.get(state_id).unwrap_or(&previous).clone());
    pass.subject_state.kept = pass.runs.keys().filter(|state_id| may_keep(pass, state_id)).map(named).collect();
    pass.read_outputs_again();
}

fn may_keep(pass: &PassState, state_id: &StateId) -> bool {
    let Some((plan, operation)) = pass.last_plan(state_id).and_then(|plan| Some((plan, plan.as_plan()?))) else {
        return false;
    };
    let located = pass.facts.merged_tree().and_then(|tree| tree.at(state_id));
    let sees_the_whole_tree = located.is_some_and(|(located, _)| located.root.checkout.paths.is_empty());
    let is_young = plan.created_at + pass.facts.settings.plan_max_age > pass.facts.now;
    let was_not_checked = plan.policy_failure().is_some_and(|verdict| verdict.error.is_some());
    let is_sound = !plan.failed() && !pass.subject_state.halted.contains(&plan.id) && !was_not_checked;
    // A command can run any file of the checkout, and would run it as it was before the push.
    let may_run_old_code =
        pass.facts.pushed_a_script && (plan.is_active() || !plan.commands().is_empty()) && sees_the_whole_tree;
    is_young
        && is_sound
        && !may_run_old_code
        && !operation.is_shaped()
        && !pass.was_tried(state_id, &operation.fingerprint)
}

pub(super) fn head_in_basis<'a>(
    pass: &'a PassState,
    located: &LocatedProject,
    source: &RunSource,
    state_id: &StateId,
) -> Option<&'a Sha> {
    // A step is told the commit, and can do anything with it.
    let may_tell_commits_apart = located.root.follows_commit || !source.steps.is_empty();
    let head = pass.facts.open_head()?;
    Some(pass.subject_state.kept.get(state_id).filter(|_| !may_tell_commits_apart).unwrap_or(head))
}
