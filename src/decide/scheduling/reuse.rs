//! Decides which plans can be reused after a push.
//!
//! A plan's fingerprint includes a head. After a push that is the new head, which makes the plan stale, unless the plan
//! may be reused. The rest of the fingerprint then shows whether the push changed anything that the plan depends on.

use crate::decide::desired::Pass;
use crate::decide::pass_state::PassState;
use crate::model::{Refresh, StateId};

const HEADS_REMEMBERED: usize = 1_000;

/// Decides once, when a head is first seen, so that a plan does not reach `plan_max_age` while someone is reading it.
pub fn follow_head(pass: &mut Pass) {
    let facts = pass.facts;
    if let Some(pull) = facts.pull().filter(|_| !facts.is_trusted()) {
        let heads = &mut pass.subject_state.untrusted_heads;
        if !heads.contains(&pull.head) && heads.len() < HEADS_REMEMBERED {
            heads.push(pull.head.clone());
        }
    }
    let Some(head) = facts.open_head() else { return };
    pass.subject_state.branch_missing_since = None;
    let Some(previous) = pass.subject_state.head.replace(head.clone()).filter(|previous| previous != head) else {
        return;
    };
    let planned_head = |state_id: &StateId| {
        (state_id.clone(), pass.subject_state.reused_heads.get(state_id).unwrap_or(&previous).clone())
    };
    pass.subject_state.reused_heads =
        pass.runs.keys().filter(|state_id| may_reuse(pass, state_id)).map(planned_head).collect();
    pass.subject_state.read_outputs_again();
    pass.subject_state.passed_checks.clear();
}

/// Remembers which outputs the finished applies have changed, since only the last apply on each state is kept.
pub fn follow_outputs(pass: &mut Pass) {
    let finished = pass.last_applies().filter(|apply| !apply.is_active());
    let changed: Vec<_> = finished.map(|apply| (apply.state_id.clone(), apply.changed_outputs())).collect();
    for (state_id, outputs) in changed.into_iter().filter(|(_, outputs)| !outputs.is_empty()) {
        pass.subject_state.changed_outputs.entry(state_id).or_default().extend(outputs);
    }
}

fn may_reuse(pass: &PassState, state_id: &StateId) -> bool {
    let Some((plan, operation)) = pass.last_plan(state_id).and_then(|plan| Some((plan, plan.as_plan()?))) else {
        return false;
    };
    let is_young = plan.created_at + pass.facts.settings.plan_max_age > pass.facts.now;
    let was_not_checked = plan.policy_failure().is_some_and(|verdict| verdict.error.is_some());
    let is_usable = !plan.failed() && !pass.is_cancelled_by_writer(plan) && !was_not_checked;
    // A command can run any file of the checkout, and would run it as it was before the push.
    let may_run_old_code =
        pass.facts.pushed_a_script && ((plan.is_active() && plan.source.is_whole) || !plan.commands().is_empty());
    // A push is how the author retries an apply, so it must bring a new plan.
    let was_tried = pass.was_tried(state_id, &operation.fingerprint)
        || pass.last_apply(state_id).is_some_and(|apply| apply.source.commit == plan.source.commit);
    let has_options = operation.is_custom() || operation.refresh != Refresh::Usual;
    is_young && is_usable && !may_run_old_code && !has_options && !was_tried
}
