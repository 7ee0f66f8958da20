//! `furrow apply`: submits the plans to the gate, then their dependants' plans, and replies once nothing more will
//! start.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::reply::{ApplySummary, Reply};
use super::{Call, Next};
use crate::command::MergeOptions;
use crate::decide::desired::{Pass, ProjectStatus, any_planning, applied_before, places};
use crate::decide::gate::Refusal;
use crate::decide::scheduling::{automerge, is_as_reviewed, plan_ref, start_put_off_plans, submit};
use crate::model::{CommandState, PlanId, PlanRef, Run, StateId};

pub(super) fn begin(pass: &mut Pass, call: &Call, typed_id: Option<&PlanId>, merge: &MergeOptions) -> Next {
    let projects = &pass.projects();
    let is_current = typed_id.is_some() && typed_id == pass.plan_id();
    // The plans being made may turn out to have the same changes, and keep this id.
    if call.may_write(pass.facts) && is_current && any_planning(projects) {
        return Next::NotYet;
    }
    let selected =
        projects.iter().filter(|project| project.approvable().is_some() && project.is_selected(call.selector));
    let (on_merge, by_comment): (Vec<_>, Vec<_>) = selected.partition(|project| project.waits_for_merge());
    // If all of them wait for the merge, the gate says so.
    let mut chosen = if by_comment.is_empty() { on_merge } else { by_comment };
    // Whoever approves a state edit does not mean the other projects' plans, which have the same id.
    let edited = Vec::from_iter(projects.iter().filter(|it| it.has_edit()).map(|it| it.desired.name.clone()));
    if !edited.is_empty() && call.selector.names.is_empty() {
        if edited.len() > 1 && call.may_write(pass.facts) {
            return Next::Reply(Reply::SeveralEdits(edited));
        }
        chosen.retain(|project| project.edit().is_some());
    }
    let is_unsettled = |project: &ProjectStatus| project.is_selected(call.selector) && !project.is_in_place();
    match submit(pass, projects, &chosen, Some(call.request), typed_id.cloned()) {
        Ok(id) => {
            automerge::intend(pass, &chosen, &call.request.author, merge);
            let approved: BTreeMap<_, _> = chosen.into_iter().filter_map(plan_ref).collect();
            Next::Wait(CommandState::Applying { id, state_ids: approved.keys().cloned().collect(), approved })
        }
        Err(Refusal::NoPlan | Refusal::AlreadyApplied(_)) if projects.iter().any(is_unsettled) => {
            Next::Reply(Reply::NoPlanToApply(call.selector.clone()))
        }
        Err(refusal) => Next::Reply(Reply::Refused(refusal)),
    }
}

/// Starts the dependants whose turn has come, if their new plans still are what was approved.
pub(super) fn resume(
    pass: &mut Pass,
    call: &Call,
    id: &PlanId,
    state_ids: &[StateId],
    approved: &BTreeMap<StateId, PlanRef>,
) -> Next {
    let projects = &pass.projects();
    let own_apply = |state_id: &StateId| {
        pass.runs_on(state_id).find(|run| run.requested_by == Some(call.request.id) && run.as_apply().is_some())
    };
    let mut applies: Vec<Rc<Run>> = state_ids.iter().filter_map(own_apply).cloned().collect();
    applies.sort_by_key(|apply| apply.sequence);
    if applies.iter().any(|apply| apply.is_active()) || any_planning(projects) {
        return Next::NotYet;
    }
    let left: BTreeSet<&StateId> = state_ids.iter().filter(|state_id| own_apply(state_id).is_none()).collect();
    let is_left = |project: &&ProjectStatus| project.desired.state_id.as_ref().is_some_and(|it| left.contains(it));
    let is_as_approved = |project: &&ProjectStatus| {
        let Some((state_id, new)) = plan_ref(project) else { return false };
        approved.get(&state_id).is_some_and(|reviewed| is_as_reviewed(pass, &state_id, &new, reviewed))
    };
    let (same, changed): (Vec<_>, Vec<_>) = projects.iter().filter(is_left).partition(is_as_approved);
    let skipped = projects.iter().filter(is_left).map(|project| project.desired.name.clone()).collect();
    let failed = applies.iter().filter(|apply| !apply.succeeded()).map(|apply| apply.project.as_str());
    let stopped: BTreeSet<&str> = failed.chain(changed.iter().map(|project| project.desired.name.as_str())).collect();
    let stopped = places(projects.iter().filter(|project| stopped.contains(project.desired.name.as_str())));
    let next: Vec<_> =
        same.into_iter().filter(|project| applied_before(pass, projects, project).all.is_disjoint(&stopped)).collect();

    let replacement = pass.plan_id().filter(|_| changed.iter().any(|project| project.approvable().is_some()));
    let mut stopped_by = match replacement {
        _ if applies.iter().any(|apply| !apply.succeeded()) => None,
        Some(current) => Some(Refusal::Superseded { typed: id.clone(), current: current.clone() }),
        None => Some(Refusal::NoPlan),
    };
    if !next.is_empty() {
        match submit(pass, projects, &next, Some(call.request), Some(id.clone())) {
            Ok(_) => return Next::NotYet,
            Err(refusal) => stopped_by = Some(refusal),
        }
    }
    // The reply must say what is left to approve, so it waits for the plans that were put off.
    if start_put_off_plans(pass, state_ids) {
        return Next::NotYet;
    }
    Next::Reply(Reply::Applied(ApplySummary { id: id.clone(), applies, skipped, stopped_by }))
}
