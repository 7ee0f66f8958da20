//! The plan id: which set of plans it names, and when the set gets a new one.

use std::collections::{BTreeMap, BTreeSet};

use crate::decide::desired::{Pass, Phase, ProjectStatus, any_planning};
use crate::decide::facts::Facts;
use crate::decide::pass_state::PassState;
use crate::model::{Digest, PlanId, PlanRef, PlanSet, Posted, Run, Shown, StateId, SubjectState};

/// Keeps the plan id as long as every plan that has not started has the same code and changes. Otherwise makes a new
/// id.
pub fn renew_plan_set(pass: &mut Pass) {
    let projects = &pass.projects();
    if any_planning(projects) {
        return;
    }
    let fresh: BTreeMap<StateId, PlanRef> = projects.iter().filter_map(plan_ref).collect();
    let put_off = projects.iter().filter(|project| matches!(project.phase, Phase::AwaitsTurn));
    let put_off: BTreeSet<&StateId> = put_off.filter_map(|project| project.desired.state_id.as_ref()).collect();
    let stays = |pass: &PassState, state_id: &StateId, was: &PlanRef| {
        put_off.contains(state_id) || pass.was_started(state_id, &was.run)
    };
    let same_id = pass.subject_state.plan_set.clone().filter(|old| {
        // Closing drops some plans, but the rest are still the ones that were reviewed.
        let is_accounted_for = |(state_id, was): (&StateId, &PlanRef)| {
            fresh.contains_key(state_id) || stays(pass, state_id, was) || pass.facts.is_closed()
        };
        let was_reviewed =
            |(state_id, new)| old.plans.get(state_id).is_some_and(|was| is_as_reviewed(pass, state_id, new, was));
        // An id under which a state edit was made stood for that edit alone.
        let was_an_edit = |(state_id, was): (&StateId, &PlanRef)| {
            let apply = pass.last_apply(state_id).filter(|apply| *apply.plan_run() == was.run && !apply.is_active());
            apply.is_some_and(|apply| apply.operation.applied_edit().is_some())
        };
        fresh.iter().all(was_reviewed) && old.plans.iter().all(|plan| is_accounted_for(plan) && !was_an_edit(plan))
    });
    if same_id.is_none() {
        remember_plan_set(pass);
    }
    let plan_set = match same_id {
        Some(mut plan_set) => {
            plan_set.plans.retain(|state_id, was| stays(pass, state_id, was));
            plan_set.plans.extend(fresh);
            Some(plan_set).filter(|plan_set| !plan_set.plans.is_empty())
        }
        None if fresh.is_empty() => None,
        None => Some(PlanSet { id: PlanId(pass.new_id(8)), plans: fresh, posted: None, overridden: BTreeMap::new() }),
    };
    if plan_set != pass.subject_state.plan_set {
        pass.subject_state.plan_set = plan_set;
    }
}

/// Remembers the plans of an id that is about to be replaced, for the next report to compare with.
fn remember_plan_set(pass: &mut Pass) {
    let Some(plan_set) = pass.subject_state.plan_set.clone() else { return };
    for (state_id, PlanRef { run, .. }) in plan_set.plans {
        let is_whole =
            pass.run(&state_id, &run).and_then(|plan| plan.as_plan()).is_some_and(|operation| !operation.is_partial());
        if pass.was_started(&state_id, &run) {
            pass.subject_state.previous.remove(&state_id);
        } else if is_whole && plan_set.posted.is_some() {
            pass.subject_state.previous.insert(state_id, run);
        }
    }
}

pub fn plan_ref(project: &ProjectStatus) -> Option<(StateId, PlanRef)> {
    let (plan, operation, _) = project.approvable()?;
    let failures = plan.policy_failure().map(|verdict| Digest::of(&(&verdict.failures, &verdict.error)));
    let (run, digest) = (plan.id.clone(), plan.changes_digest()?);
    // An ordinary plan with the same changes would do something else, so it must not inherit the id.
    let digest = if operation.changes_only_state() { Digest::of(&(digest, &run)) } else { digest };
    Some((plan.state_id.clone(), PlanRef { run, digest, failures, destroys_protected: project.destroys_protected }))
}

/// Whether a state's new plan is so like the reviewed one that it needs no new review.
pub fn is_as_reviewed(pass: &PassState, state_id: &StateId, new: &PlanRef, reviewed: &PlanRef) -> bool {
    let was_asked_for = pass.last_plan(state_id).is_some_and(|plan| plan.requested_by.is_some());
    let has_its_changes = reviewed.digest == new.digest || pass.facts.refined.contains(&new.run);
    let warns_alike = reviewed.failures == new.failures && (reviewed.destroys_protected || !new.destroys_protected);
    let plans = pass.run(state_id, &reviewed.run).zip(pass.run(state_id, &new.run));
    let is_alike = has_its_changes && warns_alike && plans.is_some_and(|(reviewed, new)| has_same_code(reviewed, new));
    reviewed.run == new.run || (is_alike && !was_asked_for && !pass.was_started(state_id, &reviewed.run))
}

/// Whether two plans have the same files and settings. A remote module's files are not compared, but its commands are.
pub fn has_same_code(one: &Run, other: &Run) -> bool {
    let inputs = |plan: &Run| plan.as_plan().map(|it| (it.inputs.clone(), it.server_inputs.clone()));
    (&one.source.archive, &one.source.steps, one.commands())
        == (&other.source.archive, &other.source.steps, other.commands())
        && one.source.env == other.source.env
        && inputs(one) == inputs(other)
}

/// Records that the forge now shows the current plans. A bare `furrow apply`, and an automatic apply after the merge,
/// are checked against this.
pub fn note_posted(facts: &Facts, subject_state: &mut SubjectState, posted: Posted) {
    let head = facts.head().or(facts.base.as_ref().map(|base| &base.commit));
    let (Some(plan_set), Some(head)) = (&mut subject_state.plan_set, head) else { return };
    plan_set.posted.get_or_insert(posted);
    let digests: BTreeMap<_, _> =
        plan_set.plans.iter().map(|(state_id, plan)| (state_id.clone(), plan.digest.clone())).collect();
    let protected = plan_set.plans.iter().filter(|(_, plan)| plan.destroys_protected);
    let destroys_protected: BTreeSet<_> = protected.map(|(state_id, _)| state_id.clone()).collect();
    match &mut subject_state.shown {
        _ if facts.is_closed() => {}
        Some(shown) if shown.head == *head => (shown.last, shown.destroys_protected) = (digests, destroys_protected),
        shown => *shown = Some(Shown { head: head.clone(), first: digests.clone(), last: digests, destroys_protected }),
    }
}
