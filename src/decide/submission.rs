//! Puts plans before the gate with all that it must know of them, and starts what it lets through.

use std::collections::BTreeSet;

use super::approvals::waits_for_merge;
use super::draft::Draft;
use super::gate::{self, Candidate, Refusal, Request};
use super::members::{Member, Progress};
use super::ownership::Fit;
use super::target::{Approval, Target};
use super::wants::Goal;
use super::{Review, lifecycle, proofs};
use crate::model::{Actor, Mergeability, Order, PlanId, PlanTask, Purpose, Requirement, Run, Stage};

/// Asks the gate, for an order or else for a rule, and starts what may start.
pub(super) fn submit(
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
        current: match (order.map(|order| &order.stage), offer) {
            _ if members.iter().any(Member::is_planning) => Err(Refusal::StillPlanning),
            // These plans have the changes that were approved under this id, whatever became of the others.
            (Some(Stage::Applying { id, .. }), _) => Ok(id.clone()),
            (_, Some(offer)) => Ok(offer.id.clone()),
            (_, None) => Err(Refusal::NoPlan),
        },
        posted_first: order
            .zip(posted)
            .is_some_and(|(order, posted)| order.id > posted.after && order.written_at >= posted.at),
        review: if facts.is_open() { &facts.review } else { &after_close },
        author: facts.pull().and_then(|pull| pull.author.as_ref()).map(|author| author.id),
        is_draft: facts.is_open() && facts.pull().is_some_and(|pull| pull.draft),
        room: facts.policy.max_environments.map(|cap| (cap.saturating_sub(live), cap)),
        candidates: chosen
            .iter()
            .filter_map(|member| candidate(draft, members, chosen, member, &to_lock, order))
            .collect(),
    };
    let mut audit = Vec::new();
    let verdict = gate::pass(&request, &mut audit);
    let plans: Vec<(Run, bool)> =
        request.candidates.iter().map(|candidate| (candidate.plan.clone(), candidate.goes_live())).collect();
    let id = request.current.clone();
    draft.writes.audit.extend(audit);
    for permit in verdict? {
        let (plan, goes_live) = &plans[permit.index];
        let run = draft.add_run(&plan.address, &plan.project, permit.task, permit.recipe, order.map(|order| order.id));
        let upstream = chosen
            .iter()
            .find(|member| member.is(&plan.address))
            .and_then(|member| member.want.target())
            .filter(|target| target.site.is_some());

        draft.edit(&plan.address, |environment| {
            let is_unmerged = environment.is_ephemeral() || facts.is_open();
            lifecycle::start(environment, &run, facts.subject.topic.pull().filter(|_| is_unmerged));
            upstream.into_iter().for_each(|target| environment.depends_on = target.upstream.clone());
        });
        if *goes_live {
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
        member.want.standing
            && is_wanted
            && member.want.address.as_ref().is_some_and(|address| draft.environments.contains_key(address))
    };
    let takes_locks = draft.facts.is_open() && chosen.iter().any(|member| member.want.standing);
    members.iter().filter(|_| takes_locks).filter(is_lockable).collect()
}

/// A project whose lock would stop an apply of `chosen`, and a link to the pull request that has it.
pub(super) fn lock_in_the_way(draft: &Draft, members: &[Member], chosen: &[&Member]) -> Option<(String, String)> {
    let standing = chosen.iter().copied().filter(|member| member.want.standing);
    held_by_another(draft, projects_to_lock(draft, members, chosen).into_iter().chain(standing))
}

fn held_by_another<'m>(draft: &Draft, mut members: impl Iterator<Item = &'m Member>) -> Option<(String, String)> {
    members.find_map(|member| {
        Some((member.want.project.clone(), draft.facts.link(draft.other_holder(member.want.address.as_ref()?)?)))
    })
}

fn candidate<'a>(
    draft: &'a Draft,
    members: &[Member],
    chosen: &[&Member],
    member: &'a Member,
    to_lock: &[&Member],
    order: Option<&Order>,
) -> Option<Candidate<'a>> {
    let (plan, task, target) = member.offered()?;
    let first_shown = draft.memory.shown.as_ref().and_then(|shown| shown.first.get(&plan.address));
    let locked = held_by_another(draft, to_lock.iter().copied().chain([member]).filter(|_| member.want.standing));
    let is_unapplied = |other: &&Member| {
        let environment = other.want.address.as_ref().and_then(|address| draft.environments.get(address));
        other.has_failed()
            || matches!(other.want.goal, Goal::Wait(_))
            || environment.is_some_and(|environment| environment.asleep || environment.ending.is_some())
            || matches!(other.progress, Progress::Applying(_) | Progress::Premature(_))
            || (other.has_changes() && other.offered().is_some())
    };
    let names = if task.destroy { BTreeSet::new() } else { ancestors(draft, member) };
    let upstream = members.iter().filter(|other| names.contains(other.want.project.as_str()));
    let (along, apart): (Vec<&Member>, Vec<&Member>) =
        upstream.partition(|other| chosen.iter().any(|one| std::ptr::eq(*one, *other)));
    Some(Candidate {
        plan,
        task,
        environment: draft.environments.get(&plan.address)?,
        basis: &target.basis,
        needs_id: target.needs_id,
        as_first_shown: first_shown.is_some() && first_shown == plan.fingerprint().as_ref(),
        waits_for_merge: waits_for_merge(member),
        require: requirements(draft, member, task, target),
        is_off_the_head: target.has_unapproved_code
            && draft.facts.pull().is_none_or(|pull| pull.head != plan.recipe.commit),
        outside: order
            .and_then(|order| target.appliers.iter().find(|people| !draft.facts.is_among(&order.author, people))),
        barred_by: target.barred_by(draft.facts),
        overridden: draft.is_overridden(&plan.address),
        guarded: member.guarded,
        awaits_proof: proofs::is_pending(draft, plan),
        locked,
        upstream: apart.into_iter().find(is_unapplied).map(|other| other.want.project.clone()),
        starts: along.is_empty(),
    })
}

/// The names of the projects that go before a member, also through those that are not affected.
pub(super) fn ancestors<'a>(draft: &'a Draft, member: &'a Member) -> BTreeSet<&'a str> {
    let tip = draft.facts.merged_tree().or(draft.facts.base.as_ref());
    let site = member.want.target().and_then(|target| target.site.as_ref());
    tip.map(|tip| tip.ancestors(site).into_keys().collect()).unwrap_or_default()
}

fn requirements(draft: &Draft, member: &Member, task: &PlanTask, target: &Target) -> BTreeSet<Requirement> {
    let policy = &draft.facts.policy;
    let is_exempt = match task.purpose {
        _ if target.has_unapproved_code => false,
        // An issue has no reviews, and what it applies is on the branch already.
        _ if draft.facts.pull.is_none() => true,
        _ if task.is_partial() => false,
        Purpose::Teardown => !member.want.standing,
        Purpose::TakeBack => !task.destroy && target.fit == Some(Fit::Exact),
        Purpose::Proposal | Purpose::CatchUp | Purpose::Drift => false,
    };
    let servers = if member.want.standing { &policy.require } else { &policy.require_ephemeral };
    servers.union(&target.rules.require).copied().filter(|_| !is_exempt).collect()
}
