//! Takes `apply` commands and `approve: auto` rules to the gate, and sees each command through.

use std::collections::{BTreeMap, BTreeSet};

use super::draft::PassState;
use super::gate::Refusal;
use super::members::{self, ProjectStatus};
use super::submission::{ancestors, submit};
use super::target::Approval;
use super::{lifecycle, overrides, ownership, planning, proofs, speech};
use crate::command::{self, Command, Selector, Verb};
use crate::model::{ApplyOperation, CommandRequest, CommandState, PlanId, PlanRef, Purpose, Run, StateId};

/// Why a plan that a rule would apply is held back, by state.
pub(super) type Holds = BTreeMap<StateId, Refusal>;

pub(super) fn grant(pass: &mut PassState) -> Holds {
    for request in pass.commands.clone() {
        match (&request.state, command::parse(&request.lines)) {
            (CommandState::New, Ok(Command { verb: Verb::Apply { id }, selector })) => {
                begin(pass, &request, id, &selector)
            }
            (CommandState::New, Ok(Command { verb: Verb::Override(id), selector })) => {
                overrides::grant(pass, &request, &id, &selector)
            }
            (CommandState::Applying { id, state_ids, approved }, _) => go_on(pass, &request, id, state_ids, approved),
            _ => {}
        }
    }
    by_rule(pass)
}

fn begin(pass: &mut PassState, request: &CommandRequest, named: Option<PlanId>, selector: &Selector) {
    let members = members::of(pass);
    let names_the_offer =
        named.is_some() && named.as_ref() == pass.subject_state.plan_set.as_ref().map(|plan_set| &plan_set.id);
    let may_write = pass.facts.writers.contains(&request.author.id);
    // The plans being made may turn out to have the same changes, and keep this id.
    if may_write && names_the_offer && members.iter().any(ProjectStatus::is_planning) {
        return;
    }
    let selected: Vec<&ProjectStatus> =
        members.iter().filter(|member| member.offered().is_some() && member.is_selected(selector)).collect();
    let by_comment: Vec<&ProjectStatus> = selected.iter().copied().filter(|member| !waits_for_merge(member)).collect();
    let chosen = if by_comment.is_empty() { selected } else { by_comment };
    match submit(pass, &members, &chosen, Some(request), named) {
        Ok(id) => {
            let approved: BTreeMap<_, _> = chosen
                .iter()
                .filter_map(|member| member.desired.state_id.clone().zip(planning::offered(member)))
                .collect();
            pass.advance(
                request.id,
                CommandState::Applying { id, state_ids: approved.keys().cloned().collect(), approved },
            );
        }
        Err(refusal) => pass.answer(request.id, speech::refused(pass.facts, &refusal)),
    }
}

/// Starts the dependants whose turn has come, and answers once nothing more will start.
fn go_on(
    pass: &mut PassState,
    request: &CommandRequest,
    id: &PlanId,
    state_ids: &[StateId],
    approved: &BTreeMap<StateId, PlanRef>,
) {
    let members = members::of(pass);
    let own = |state_id: &StateId| {
        pass.runs_on(state_id).find(|run| run.requested_by == Some(request.id) && run.as_apply().is_some())
    };
    let applies: Vec<Run> = state_ids.iter().filter_map(own).map(|run| Run::clone(run)).collect();
    let left: Vec<&ProjectStatus> = members
        .iter()
        .filter(|member| state_ids.iter().any(|state_id| member.is(state_id) && own(state_id).is_none()))
        .collect();
    if applies.iter().any(Run::is_active) || members.iter().any(ProjectStatus::is_planning) {
        return;
    }
    let is_as_approved = |member: &&ProjectStatus| {
        let plans = member
            .desired
            .state_id
            .as_ref()
            .and_then(|state_id| Some((state_id, planning::offered(member)?, approved.get(state_id)?)));
        plans.is_some_and(|(state_id, new, read)| planning::stands_for(pass, state_id, &new, read))
    };
    let (same, changed): (Vec<&ProjectStatus>, Vec<&ProjectStatus>) = left.iter().copied().partition(is_as_approved);
    let failed = applies.iter().filter(|apply| !apply.succeeded()).map(|apply| apply.project.as_str());
    let halted: BTreeSet<&str> = failed.chain(changed.iter().map(|member| member.desired.project.as_str())).collect();
    let next: Vec<&ProjectStatus> =
        same.into_iter().filter(|member| ancestors(pass, member).is_disjoint(&halted)).collect();
    let current =
        pass.subject_state.plan_set.as_ref().filter(|_| changed.iter().any(|member| member.offered().is_some()));
    let mut stopped = match current {
        _ if !applies.iter().all(Run::succeeded) => None,
        Some(plan_set) => Some(Refusal::Superseded { typed: id.clone(), current: plan_set.id.clone() }),
        None => Some(Refusal::NoPlan),
    };
    if !next.is_empty() {
        match submit(pass, &members, &next, Some(request), Some(id.clone())) {
            Ok(_) => return,
            Err(refusal) => stopped = Some(refusal),
        }
    }
    let reply = speech::applied(pass, id, &members, &applies, &left, stopped.as_ref());
    pass.answer(request.id, reply);
}

pub(super) fn by_rule(pass: &mut PassState) -> Holds {
    let mut holds = Holds::new();
    let members = members::of(pass);
    if members.iter().any(ProjectStatus::is_planning) {
        return holds;
    }
    for member in members.iter().filter(|member| is_automatic(pass, member)).collect::<Vec<_>>() {
        let id = pass.subject_state.plan_set.as_ref().map(|plan_set| plan_set.id.clone());
        if let (Err(refusal), Some(state_id)) = (submit(pass, &members, &[member], None, id), &member.desired.state_id)
        {
            holds.insert(state_id.clone(), refusal);
        }
    }
    holds
}

/// Whether a rule applies a member's plan now.
pub(super) fn is_automatic(pass: &PassState, member: &ProjectStatus) -> bool {
    let Some((plan, operation, spec)) = member.offered() else { return false };
    let shown =
        pass.subject_state.shown.as_ref().filter(|shown| pass.facts.pull().is_some_and(|pull| pull.head == shown.head));
    let has_rule = match spec.approval {
        Approval::ByRule => others_deleted(pass, plan) == 0,
        Approval::ByRuleIfShown => {
            shown.and_then(|shown| shown.last.get(&plan.state_id)) == plan.changes_digest().as_ref()
                || is_what_remains(pass, plan)
        }
        Approval::ByComment | Approval::AfterMerge | Approval::Never => false,
    };
    // A rule applies one basis once: it neither repeats a failure nor undoes what a person did
    // next. Only a teardown is tried again, since it can leave nothing new behind.
    let was_tried = pass.was_tried(&plan.state_id, &operation.fingerprint);
    let is_due = match pass.environments.get(&plan.state_id).and_then(|environment| environment.teardown.as_ref()) {
        Some(teardown) => lifecycle::may_try(teardown, pass.facts.now),
        None => !was_tried || plan.requested_by.is_some(),
    };
    has_rule && is_due && !operation.is_shaped() && !member.guarded && !proofs::was_halted(pass, plan)
}

/// How many objects a preview's teardown deletes that its pull request did not create, and that no rule may.
pub(super) fn others_deleted(pass: &PassState, plan: &Run) -> usize {
    let is_teardown =
        plan.source.ephemeral && plan.as_plan().is_some_and(|operation| operation.purpose == Purpose::Teardown);
    pass.own_work(&plan.state_id)
        .filter(|_| is_teardown)
        .map_or(0, |work| ownership::others_deleted(work, plan.objects()))
}

/// Whether a teardown's plan has nothing but what its last try, which passed the gate, left undone.
fn is_what_remains(pass: &PassState, plan: &Run) -> bool {
    let last = pass.last_apply(&plan.state_id).and_then(|apply| apply.as_apply());
    let is_its_try = |last: &&ApplyOperation| {
        last.planned.purpose == Purpose::Teardown && plan.as_plan().is_some_and(|operation| operation.destroy)
    };
    last.filter(is_its_try).is_some_and(|last| {
        let approved: BTreeSet<_> = last.objects.iter().map(|change| (&change.address, &change.id)).collect();
        plan.objects().iter().all(|change| approved.contains(&(&change.address, &change.id)))
    })
}

/// Under `approve: auto` a plan is applied before the merge only if a writer shaped it, or no rule may apply it.
pub(super) fn waits_for_merge(member: &ProjectStatus) -> bool {
    !member.guarded
        && member
            .ready()
            .is_some_and(|(_, operation, spec)| spec.approval == Approval::AfterMerge && !operation.is_shaped())
}
