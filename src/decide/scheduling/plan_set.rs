//! The plan id: which set of plans it names, and when the set gets a new one.

use std::collections::{BTreeMap, BTreeSet};

use crate::decide::desired::{Pass, ProjectStatus, any_planning};
use crate::decide::facts::Facts;
use crate::decide::pass_state::PassState;
use crate::model::{Digest, PlanId, PlanRef, PlanSet, Posted, Run, Shown, StateId, SubjectState};

/// Keeps the id while the plans that have not been started have the code and the changes that it was given for.
pub fn renew_plan_set(pass: &mut Pass) {
    let projects = &pass.projects();
    if any_planning(projects) {
        return;
    }
    let fresh: BTreeMap<StateId, PlanRef> =
        projects.iter().filter_map(|project| project.desired.state_id.clone().zip(plan_ref(project))).collect();
    let kept = pass.subject_state.plan_set.clone().filter(|old| {
        // A close ends some plans, and the rest are still those that were read.
        let is_accounted_for = |(state_id, was): (&StateId, &PlanRef)| {
            fresh.contains_key(state_id) || pass.was_started(state_id, &was.run) || pass.facts.is_closed()
        };
        fresh
            .iter()
            .all(|(state_id, new)| old.plans.get(state_id).is_some_and(|was| stands_for(pass, state_id, new, was)))
            && old.plans.iter().all(is_accounted_for)
    });
    if kept.is_none() {
        remember_plan_set(pass);
    }
    let plan_set = match kept {
        Some(mut plan_set) => {
            plan_set.plans.retain(|state_id, was| pass.was_started(state_id, &was.run));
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

/// Notes the plans of an id that is about to go, for the next report to compare with.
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

pub fn plan_ref(project: &ProjectStatus) -> Option<PlanRef> {
    let (plan, ..) = project.offered()?;
    let failures = plan.policy_failure().map(|verdict| Digest::of(&(&verdict.failures, &verdict.error)));
    Some(PlanRef { run: plan.id.clone(), digest: plan.changes_digest()?, failures, guarded: project.guarded })
}

/// Whether whoever read one plan has thereby read a state's present one.
pub fn stands_for(pass: &PassState, state_id: &StateId, new: &PlanRef, read: &PlanRef) -> bool {
    let was_asked_for = pass.last_plan(state_id).is_some_and(|plan| plan.requested_by.is_some());
    let has_its_changes = read.digest == new.digest || pass.facts.refined.contains(&new.run);
    let warns_alike = read.failures == new.failures && (read.guarded || !new.guarded);
    let has_its_code = pass
        .run(state_id, &read.run)
        .zip(pass.run(state_id, &new.run))
        .is_some_and(|(read, new)| has_same_code(read, new));
    read.run == new.run
        || (has_its_changes && has_its_code && warns_alike && !was_asked_for && !pass.was_started(state_id, &read.run))
}

/// Whether two plans are of the same files and settings. A remote module is in neither, but its commands are.
pub fn has_same_code(one: &Run, other: &Run) -> bool {
    let inputs = |plan: &Run| plan.as_plan().map(|operation| operation.inputs.clone());
    (&one.source.archive, &one.source.steps, one.commands())
        == (&other.source.archive, &other.source.steps, other.commands())
        && inputs(one) == inputs(other)
}

/// Records that the forge now shows the offer. A bare `apply`, and an apply after the merge, are
/// held against this.
pub fn note_posted(facts: &Facts, subject_state: &mut SubjectState, posted: Posted) {
    let head = facts.pull().map(|pull| &pull.head).or(facts.base.as_ref().map(|base| &base.commit));
    let (Some(plan_set), Some(head)) = (&mut subject_state.plan_set, head) else { return };
    plan_set.posted.get_or_insert(posted);
    let digests: BTreeMap<_, _> =
        plan_set.plans.iter().map(|(state_id, offered)| (state_id.clone(), offered.digest.clone())).collect();
    let guarded: BTreeSet<_> =
        plan_set.plans.iter().filter(|(_, offered)| offered.guarded).map(|(state_id, _)| state_id.clone()).collect();
    match &mut subject_state.shown {
        _ if facts.is_closed() => {}
        Some(shown) if shown.head == *head => (shown.last, shown.guarded) = (digests, guarded),
        shown => *shown = Some(Shown { head: head.clone(), first: digests.clone(), last: digests, guarded }),
    }
}
