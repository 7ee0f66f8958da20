//! Takes `apply` commands and `approve: auto` rules to the gate, and starts what it lets through.

use std::collections::{BTreeMap, BTreeSet};

use super::draft::Draft;
use super::gate::{self, Candidate, Refusal, Request};
use super::members::{self, Member, Progress};
use super::wants::{Approval, Goal, Target};
use super::{Review, lifecycle, speech};
use crate::command::{self, Command, Selector, Verb};
use crate::model::{
    Actor, Address, Condition, Mergeability, Order, PlanId, PlanTask, Purpose, Requirement, Run, Stage,
};

/// Why a plan that a rule would apply is held back, by state.
pub(super) type Holds = BTreeMap<Address, Refusal>;

pub(super) fn grant(draft: &mut Draft) -> Holds {
    for order in draft.orders.clone() {
        match (&order.stage, command::parse(&order.lines)) {
            (Stage::New, Ok(Command { verb: Verb::Apply { id }, selector })) => begin(draft, &order, id, &selector),
            (Stage::Applying { id, addresses }, _) => go_on(draft, &order, id, addresses),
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
        Ok(id) => draft.advance(
            order.id,
            Stage::Applying { id, addresses: chosen.iter().filter_map(|member| member.want.address.clone()).collect() },
        ),
        Err(refusal) => draft.answer(order.id, speech::refused(draft.facts, &refusal)),
    }
}

/// Starts the dependants whose turn has come, and answers once nothing more will start.
fn go_on(draft: &mut Draft, order: &Order, id: &PlanId, addresses: &[Address]) {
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
    let mut stopped = None;
    if !left.is_empty() && applies.iter().all(Run::succeeded) {
        match submit(draft, &members, &left, Some(order), Some(id.clone())) {
            Ok(_) => return,
            Err(refusal) => stopped = Some(refusal),
        }
    }
    let reply = speech::applied(draft, id, &members, &applies, &left, stopped.as_ref());
    draft.answer(order.id, reply);
}

fn by_rule(draft: &mut Draft) -> Holds {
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
        Approval::ByRule => true,
        Approval::ByRuleIfShown => {
            shown.and_then(|shown| shown.last.get(&plan.address)) == plan.changes().map(|changes| &changes.digest)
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
    has_rule && is_due && !task.is_shaped()
}

/// Under `approve: auto` only a plan that a writer shaped is applied before the merge.
pub(super) fn waits_for_merge(member: &Member) -> bool {
    member.ready().is_some_and(|(_, task, target)| target.approval == Approval::AfterMerge && !task.is_shaped())
}

/// Asks the gate, for an order or else for a rule, and starts what may start.
fn submit(
    draft: &mut Draft,
    members: &[Member],
    chosen: &[&Member],
    order: Option<&Order>,
    named: Option<PlanId>,
) -> Result<PlanId, Refusal> {
    let facts = draft.facts;
    let offer = draft.memory.offer.as_ref();
    let to_lock = projects_to_lock(draft, members, chosen);
    let after_close = Review { mergeability: Mergeability::Yes, up_to_date: true, ..facts.review.clone() };
    let live = draft.environments.values().filter(|environment| environment.takes_room()).count();
    let posted = offer.and_then(|offer| offer.posted.as_ref());
    let request = Request {
        actor: order.map_or(Actor::Rule, |order| Actor::Person(order.author.clone())),
        occasion: format!("{} {:?}", facts.subject, order.map(|order| order.id)),
        may_write: order.is_none_or(|order| facts.writers.contains(&order.author.id)),
        applies_allowed: facts.policy.apply,
        require_plan_id: facts.policy.require_plan_id,
        named,
        current: match offer {
            _ if members.iter().any(Member::is_planning) => Err(Refusal::StillPlanning),
            Some(offer) => Ok(offer.id.clone()),
            None => Err(Refusal::NoPlan),
        },
        posted_first: order
            .zip(posted)
            .is_some_and(|(order, posted)| order.id > posted.after && order.written_at >= posted.at),
        review: if facts.is_open() { &facts.review } else { &after_close },
        author: facts.pull().and_then(|pull| pull.author.as_ref()).map(|author| author.id),
        is_draft: facts.is_open() && facts.pull().is_some_and(|pull| pull.draft),
        room: facts.policy.max_environments.map(|cap| (cap.saturating_sub(live), cap)),
        candidates: chosen.iter().filter_map(|member| candidate(draft, members, chosen, member, &to_lock)).collect(),
    };
    let mut audit = Vec::new();
    let verdict = gate::pass(&request, &mut audit);
    let plans: Vec<Run> = request.candidates.iter().map(|candidate| candidate.plan.clone()).collect();
    let id = request.current.clone();
    draft.writes.audit.extend(audit);
    for permit in verdict? {
        let plan = &plans[permit.index];
        let run = draft.add_run(&plan.address, &plan.project, permit.task, permit.recipe, order.map(|order| order.id));
        let upstream = chosen
            .iter()
            .find(|member| member.is(&plan.address))
            .and_then(|member| member.want.target())
            .filter(|target| target.site.is_some());
        let before = draft.environments[&plan.address].condition;
        draft.edit(&plan.address, |environment| {
            lifecycle::start(environment, &run);
            upstream.into_iter().for_each(|target| environment.depends_on = target.upstream.clone());
        });
        if run.recipe.ephemeral
            && before != Condition::Live
            && run.apply_task().is_some_and(|apply| !apply.planned.destroy)
        {
            draft.writes.cap = facts.policy.max_environments;
        }
    }
    draft.locks.extend(to_lock.iter().filter_map(|member| member.want.address.clone().zip(facts.number())));
    id
}

/// An open pull request's first standing apply locks all its standing projects, or none.
fn projects_to_lock<'m>(draft: &Draft, members: &'m [Member], chosen: &[&Member]) -> Vec<&'m Member> {
    let is_lockable = |member: &&Member| {
        let is_wanted = matches!(member.want.goal, Goal::Wait(_))
            || member.want.target().is_some_and(|target| target.approval != Approval::Never);
        member.want.standing && is_wanted
    };
    let takes_locks = draft.facts.is_open() && chosen.iter().any(|member| member.want.standing);
    members.iter().filter(|_| takes_locks).filter(is_lockable).collect()
}

fn candidate<'a>(
    draft: &'a Draft,
    members: &[Member],
    chosen: &[&Member],
    member: &'a Member,
    to_lock: &[&Member],
) -> Option<Candidate<'a>> {
    let (plan, task, target) = member.offered()?;
    let first_shown = draft.memory.shown.as_ref().and_then(|shown| shown.first.get(&plan.address));
    let locked = to_lock.iter().copied().chain([member]).filter(|_| member.want.standing).find_map(|other| {
        Some((other.want.project.clone(), draft.facts.link(draft.other_holder(other.want.address.as_ref()?)?)))
    });
    let is_unapplied = |other: &&Member| {
        let environment = other.want.address.as_ref().and_then(|address| draft.environments.get(address));
        other.has_failed()
            || matches!(other.want.goal, Goal::Wait(_))
            || environment.is_some_and(|environment| environment.asleep || environment.ending.is_some())
            || matches!(other.progress, Progress::Applying(_))
            || (other.has_changes() && other.offered().is_some())
    };
    let upstream =
        members.iter().filter(|other| !task.destroy && target.upstream.iter().any(|address| other.is(address)));
    let (along, apart): (Vec<&Member>, Vec<&Member>) =
        upstream.partition(|other| chosen.iter().any(|one| std::ptr::eq(*one, *other)));
    Some(Candidate {
        plan,
        task,
        environment: draft.environments.get(&plan.address)?,
        basis: &target.basis,
        needs_id: target.needs_id,
        as_first_shown: first_shown.is_some() && first_shown == plan.changes().map(|changes| &changes.digest),
        waits_for_merge: waits_for_merge(member),
        require: requirements(draft, member, task, target),
        locked,
        upstream: apart.into_iter().find(is_unapplied).map(|other| other.want.project.clone()),
        starts: along.is_empty(),
    })
}

fn requirements(draft: &Draft, member: &Member, task: &PlanTask, target: &Target) -> BTreeSet<Requirement> {
    let policy = &draft.facts.policy;
    let is_exempt = match task.purpose {
        // An issue has no reviews, and what it applies is on the branch already.
        _ if draft.facts.pull.is_none() => true,
        _ if task.is_partial() => false,
        Purpose::Teardown => !member.want.standing,
        Purpose::TakeBack => !task.destroy,
        Purpose::Proposal | Purpose::CatchUp | Purpose::Drift => false,
    };
    let servers = if member.want.standing { &policy.require } else { &policy.require_ephemeral };
    servers.union(&target.rules.require).copied().filter(|_| !is_exempt).collect()
}
