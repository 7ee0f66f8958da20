//! Takes `apply` commands and `approve: auto` rules to the gate, and sees each command through.

use std::collections::{BTreeMap, BTreeSet};

use super::draft::Draft;
use super::gate::Refusal;
use super::members::{self, Member};
use super::submission::{ancestors, submit};
use super::target::Approval;
use super::{lifecycle, overrides, ownership, planning, proofs, speech};
use crate::command::{self, Command, Selector, Verb};
use crate::model::{Address, ApplyTask, Offered, Order, PlanId, Purpose, Run, Stage};

/// Why a plan that a rule would apply is held back, by state.
pub(super) type Holds = BTreeMap<Address, Refusal>;

pub(super) fn grant(draft: &mut Draft) -> Holds {
    for order in draft.orders.clone() {
        match (&order.stage, command::parse(&order.lines)) {
            (Stage::New, Ok(Command { verb: Verb::Apply { id }, selector })) => begin(draft, &order, id, &selector),
            (Stage::New, Ok(Command { verb: Verb::Override(id), selector })) => {
                overrides::grant(draft, &order, &id, &selector)
            }
            (Stage::Applying { id, addresses, approved }, _) => go_on(draft, &order, id, addresses, approved),
            _ => {}
        }
    }
    by_rule(draft)
}

fn begin(draft: &mut Draft, order: &Order, named: Option<PlanId>, selector: &Selector) {
    let members = members::of(draft);
    let names_the_offer = named.is_some() && named.as_ref() == draft.memory.offer.as_ref().map(|offer| &offer.id);
    let may_write = draft.facts.writers.contains(&order.author.id);
    // The plans being made may turn out to have the same changes, and keep this id.
    if may_write && names_the_offer && members.iter().any(Member::is_planning) {
        return;
    }
    let selected: Vec<&Member> =
        members.iter().filter(|member| member.offered().is_some() && member.is_selected(selector)).collect();
    let by_comment: Vec<&Member> = selected.iter().copied().filter(|member| !waits_for_merge(member)).collect();
    let chosen = if by_comment.is_empty() { selected } else { by_comment };
    match submit(draft, &members, &chosen, Some(order), named) {
        Ok(id) => {
            let approved: BTreeMap<_, _> =
                chosen.iter().filter_map(|member| member.want.address.clone().zip(planning::offered(member))).collect();
            draft.advance(order.id, Stage::Applying { id, addresses: approved.keys().cloned().collect(), approved });
        }
        Err(refusal) => draft.answer(order.id, speech::refused(draft.facts, &refusal)),
    }
}

/// Starts the dependants whose turn has come, and answers once nothing more will start.
fn go_on(draft: &mut Draft, order: &Order, id: &PlanId, addresses: &[Address], approved: &BTreeMap<Address, Offered>) {
    let members = members::of(draft);
    let own = |address: &Address| {
        draft.runs_on(address).find(|run| run.order == Some(order.id) && run.apply_task().is_some())
    };
    let applies: Vec<Run> = addresses.iter().filter_map(own).map(|run| Run::clone(run)).collect();
    let left: Vec<&Member> = members
        .iter()
        .filter(|member| addresses.iter().any(|address| member.is(address) && own(address).is_none()))
        .collect();
    if applies.iter().any(Run::is_active) || members.iter().any(Member::is_planning) {
        return;
    }
    let is_as_approved = |member: &&Member| {
        let plans = member
            .want
            .address
            .as_ref()
            .and_then(|address| Some((address, planning::offered(member)?, approved.get(address)?)));
        plans.is_some_and(|(address, new, read)| planning::stands_for(draft, address, &new, read))
    };
    let (same, changed): (Vec<&Member>, Vec<&Member>) = left.iter().copied().partition(is_as_approved);
    let failed = applies.iter().filter(|apply| !apply.succeeded()).map(|apply| apply.project.as_str());
    let halted: BTreeSet<&str> = failed.chain(changed.iter().map(|member| member.want.project.as_str())).collect();
    let next: Vec<&Member> = same.into_iter().filter(|member| ancestors(draft, member).is_disjoint(&halted)).collect();
    let current = draft.memory.offer.as_ref().filter(|_| changed.iter().any(|member| member.offered().is_some()));
    let mut stopped = match current {
        _ if !applies.iter().all(Run::succeeded) => None,
        Some(offer) => Some(Refusal::Superseded { typed: id.clone(), current: offer.id.clone() }),
        None => Some(Refusal::NoPlan),
    };
    if !next.is_empty() {
        match submit(draft, &members, &next, Some(order), Some(id.clone())) {
            Ok(_) => return,
            Err(refusal) => stopped = Some(refusal),
        }
    }
    let reply = speech::applied(draft, id, &members, &applies, &left, stopped.as_ref());
    draft.answer(order.id, reply);
}

pub(super) fn by_rule(draft: &mut Draft) -> Holds {
    let mut holds = Holds::new();
    let members = members::of(draft);
    if members.iter().any(Member::is_planning) {
        return holds;
    }
    for member in members.iter().filter(|member| is_automatic(draft, member)).collect::<Vec<_>>() {
        let id = draft.memory.offer.as_ref().map(|offer| offer.id.clone());
        if let (Err(refusal), Some(address)) = (submit(draft, &members, &[member], None, id), &member.want.address) {
            holds.insert(address.clone(), refusal);
        }
    }
    holds
}

/// Whether a rule applies a member's plan now.
pub(super) fn is_automatic(draft: &Draft, member: &Member) -> bool {
    let Some((plan, task, target)) = member.offered() else { return false };
    let shown =
        draft.memory.shown.as_ref().filter(|shown| draft.facts.pull().is_some_and(|pull| pull.head == shown.head));
    let has_rule = match target.approval {
        Approval::ByRule => others_deleted(draft, plan) == 0,
        Approval::ByRuleIfShown => {
            shown.and_then(|shown| shown.last.get(&plan.address)) == plan.fingerprint().as_ref()
                || is_what_remains(draft, plan)
        }
        Approval::ByComment | Approval::AfterMerge | Approval::Never => false,
    };
    // A rule applies one basis once: it neither repeats a failure nor undoes what a person did
    // next. Only a teardown is tried again, since it can leave nothing new behind.
    let was_tried = draft.was_tried(&plan.address, &task.basis);
    let is_due = match draft.environments.get(&plan.address).and_then(|environment| environment.ending.as_ref()) {
        Some(ending) => lifecycle::may_try(ending, draft.facts.now),
        None => !was_tried || plan.order.is_some(),
    };
    has_rule && is_due && !task.is_shaped() && !member.guarded && !proofs::was_halted(draft, plan)
}

/// How many objects a preview's teardown deletes that its pull request did not create, and that no rule may.
pub(super) fn others_deleted(draft: &Draft, plan: &Run) -> usize {
    let is_teardown = plan.recipe.ephemeral && plan.plan_task().is_some_and(|task| task.purpose == Purpose::Teardown);
    draft
        .own_work(&plan.address)
        .filter(|_| is_teardown)
        .map_or(0, |work| ownership::others_deleted(work, plan.objects()))
}

/// Whether a teardown's plan has nothing but what its last try, which passed the gate, left undone.
fn is_what_remains(draft: &Draft, plan: &Run) -> bool {
    let last = draft.last_apply(&plan.address).and_then(|apply| apply.apply_task());
    let is_its_try = |last: &&ApplyTask| {
        last.planned.purpose == Purpose::Teardown && plan.plan_task().is_some_and(|task| task.destroy)
    };
    last.filter(is_its_try).is_some_and(|last| {
        let approved: BTreeSet<_> = last.objects.iter().map(|change| (&change.address, &change.id)).collect();
        plan.objects().iter().all(|change| approved.contains(&(&change.address, &change.id)))
    })
}

/// Under `approve: auto` a plan is applied before the merge only if a writer shaped it, or no rule may apply it.
pub(super) fn waits_for_merge(member: &Member) -> bool {
    !member.guarded
        && member.ready().is_some_and(|(_, task, target)| target.approval == Approval::AfterMerge && !task.is_shaped())
}
