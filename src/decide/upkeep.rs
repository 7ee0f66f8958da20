//! Keeps records and locks in step with the pull request, the clock and finished runs.

use std::collections::BTreeSet;
use std::rc::Rc;

use jiff::Timestamp;

use super::approvals::Holds;
use super::draft::Draft;
use super::members::{self, Member};
use super::speech::{expiry_warning_at, waits_for};
use super::tip::Fate;
use super::wants::is_still_proposed;
use super::{Facts, lifecycle, proofs};
use crate::model::{Actor, Address, Cause, Environment, Period, Purpose, Run, Site, Stage, Task, Topic};

const HEADS_REMEMBERED: usize = 1_000;

/// What a close, a reopen, a push and the passing of time do to the records.
pub(super) fn follow_events(draft: &mut Draft) {
    let facts = draft.facts;
    if facts.is_open() {
        draft.memory.branch_missing_since = None;
    }
    if let Some(pull) = facts.pull().filter(|_| !facts.is_trusted()) {
        let heads = &mut draft.memory.untrusted_heads;
        if !heads.contains(&pull.head) && heads.len() < HEADS_REMEMBERED {
            heads.push(pull.head.clone());
        }
    }
    if let (Topic::Drift(_), Some(interval)) = (&facts.subject.topic, facts.policy.drift_interval) {
        // A check that takes longer than the interval must be reported before the next one voids it.
        if !draft.is_busy()
            && !draft.memory.was_busy
            && draft.memory.checked_at.is_none_or(|at| at + interval <= facts.now)
        {
            draft.memory.checked_at = Some(facts.now);
            draft.read_outputs_again();
        }
    }
    for environment in draft.environments.values_mut().filter(|_| facts.pull.is_some()) {
        if environment.pull == facts.number() {
            follow_pull(facts, environment);
        } else if environment.work_of(facts.number()).is_some() && facts.has_landed(environment) {
            drop_own_work(facts, environment);
        }
    }
}

/// Other work goes with it if the infrastructure is known to be what the branch says.
fn drop_own_work(facts: &Facts, environment: &mut Environment) {
    let on_base = facts.base.as_ref().and_then(|base| base.at(&environment.address));
    let is_in_step = on_base.is_some_and(|(site, _)| lifecycle::matches(environment, &site.root.inputs));
    let is_in_step = is_in_step && environment.writer.is_none();
    environment.work.retain(|work| Some(work.pull) != facts.number() && !is_in_step);
}

fn follow_pull(facts: &Facts, environment: &mut Environment) {
    let tip = facts.merged_tree().unwrap_or(&facts.default);
    if let Some((site, _)) = tip.at(&environment.address) {
        environment.rules = facts.default.rules_for(site);
        if facts.merged_tree().is_some() {
            environment.project = site.entry.name.clone();
            environment.depends_on = tip.upstream_of(site);
            lifecycle::adopt(environment);
        }
    }
    if facts.is_closed() {
        return lifecycle::end(environment, Cause::Closed, facts.now);
    }
    lifecycle::call_off(environment, Cause::Closed);
    // Whoever opened an untrusted pull request may close it, but a push of theirs starts nothing.
    if let Some(merged) = facts.merged_tree().filter(|_| facts.is_trusted() && facts.default.sound)
        && let Fate::Deleted =
            merged.fate(&environment.address, &environment.project, &environment.dir, &environment.workspace)
    {
        lifecycle::delete(environment, facts.now);
    }
    expire(environment, facts.now);
}

pub(super) fn expire(environment: &mut Environment, now: Timestamp) {
    match environment.expires_at() {
        Some(at) if at <= now && environment.writer.is_none() => lifecycle::end(environment, Cause::Expired, now),
        Some(at) if at <= now => {}
        _ => lifecycle::call_off(environment, Cause::Expired),
    }
}

/// Concludes whatever needs no further run. One conclusion can allow the next, as when a dependant
/// turns out to be empty.
pub(super) fn settle(draft: &mut Draft) {
    loop {
        let before = (draft.environments.clone(), draft.locks.len());
        let members = members::of(draft);
        members.iter().for_each(|member| conclude(draft, member));
        for address in draft.kept_addresses() {
            release(draft, &address);
        }
        free_locks(draft, &members);
        if (&before.0, before.1) == (&draft.environments, draft.locks.len()) {
            return;
        }
    }
}

/// A plan with nothing in it needs no approval.
fn conclude(draft: &mut Draft, member: &Member) {
    let Some((plan, task, _)) = member.ready().filter(|(_, task, _)| task.covers_all()) else { return };
    let now = draft.facts.now;
    let is_empty = plan.state().is_some_and(|state| state.resource_count == 0);
    draft.edit(&plan.address, |environment| match task.purpose {
        _ if environment.writer.is_some() => {}
        Purpose::Teardown if is_empty && environment.ending.is_some() => lifecycle::found_empty(environment),
        Purpose::CatchUp | Purpose::TakeBack if !member.has_changes() => {
            lifecycle::found_matching(environment, plan, task, now)
        }
        _ => {}
    });
}

/// Lets go of an environment that needs nothing more from this subject.
fn release(draft: &mut Draft, address: &Address) {
    let is_running = draft.runs_on(address).any(|run| run.is_active());
    let on_branch = draft.facts.base.as_ref().and_then(|base| base.at(address));
    let Some(environment) = draft.environments.get_mut(address).filter(|environment| environment.writer.is_none())
    else {
        return;
    };
    match environment.ending.as_ref().map(|ending| ending.cause) {
        Some(cause) if cause.parks() && !environment.may_hold_resources() => lifecycle::found_empty(environment),
        Some(cause) if !cause.parks() && !is_running && lifecycle::has_no_trace(environment) => {
            drop(draft.environments.remove(address))
        }
        None if on_branch.is_some_and(|(site, _)| lifecycle::matches(environment, &site.root.inputs)) => {
            (environment.steward, environment.waits_for) = (None, None);
        }
        _ => {}
    }
}

/// A lock frees when no apply is running and the pull request has merged, or its work is undone or was none.
fn free_locks(draft: &mut Draft, members: &[Member]) {
    let (facts, held) = (draft.facts, draft.held_locks());
    let has_any_work = held.iter().any(|address| draft.own_work(address).is_some());
    for address in held {
        let environment = draft.environments.get(&address);
        let on_base = facts.base.as_ref().and_then(|base| base.at(&address));
        let is_undone = match members.iter().find(|member| member.is(&address)) {
            _ if !has_any_work => true,
            _ if facts.obstacle().is_some() => false,
            None => environment.is_none_or(|environment| !is_still_proposed(draft, environment)),
            Some(member) => {
                let is_as_on_base = |site: &Site| on_base.is_some_and(|(old, _)| old.root.inputs == site.root.inputs);
                let restores = member.want.target().is_some_and(|target| {
                    target.purpose == Purpose::TakeBack
                        || (target.purpose == Purpose::Proposal && target.site.as_ref().is_some_and(is_as_on_base))
                });
                restores && member.is_in_place()
            }
        };
        let is_free =
            |environment: &Environment| environment.writer.is_none() && (is_undone || facts.has_landed(environment));
        if environment.is_none_or(is_free) {
            let was_applied = draft.last_apply(&address).is_some();
            draft.locks.remove(&address);
            draft.audit(Actor::Rule, "unlock", &address);
            draft.edit(&address, |environment| hand_over(facts, environment, was_applied));
        }
    }
}

/// Settles who answers for an environment once a pull request has let go of its lock.
fn hand_over(facts: &Facts, environment: &mut Environment, was_applied: bool) {
    environment.waits_for = None;
    drop_own_work(facts, environment);
    match facts.base.as_ref().and_then(|base| base.at(&environment.address)) {
        // What was applied need not be what was merged, even if the merge changed nothing.
        Some((site, _))
            if was_applied && facts.has_landed(environment) && !lifecycle::matches(environment, &site.root.inputs) =>
        {
            environment.steward.get_or_insert_with(|| facts.subject.topic.clone());
        }
        None if environment.tracked.is_none() && environment.may_hold_resources() => environment.unmanaged = true,
        _ => {}
    }
}

/// Notes what each environment waits for, and lets go of what no report needs.
pub(super) fn tidy(draft: &mut Draft, members: &[Member], holds: &Holds) {
    let mut own = draft.kept_addresses();
    own.extend(draft.held_locks());
    for address in own {
        let member = members.iter().find(|member| member.is(&address));
        let phrase = member.and_then(|member| waits_for(draft, member, holds.get(&address)));
        draft.edit(&address, |environment| environment.waits_for = phrase);
    }
    let addresses: Vec<Address> = draft.runs.keys().cloned().collect();
    for address in &addresses {
        let needed = needed_runs(draft, address);
        let spent = draft.runs[address].iter().filter(|run| !run.is_active() && !needed.contains(&run.sequence));
        draft.writes.retired.extend(spent.map(|run| run.id.clone()).collect::<Vec<_>>());
        // A project that was only ever proposed, and holds nothing, leaves no record behind.
        let was_only_proposed = |environment: &Environment| {
            !environment.is_ephemeral()
                && environment.tracked.is_none()
                && !environment.may_hold_resources()
                && environment.ending.is_none()
                && environment.leaks.is_empty()
        };
        let is_wanted = members.iter().any(|member| member.is(address)) || draft.locks.contains_key(address);
        if draft.facts.is_closed()
            && !is_wanted
            && draft
                .environments
                .get(address)
                .is_some_and(|environment| was_only_proposed(environment) && !environment.unmanaged)
        {
            draft.environments.remove(address);
        }
    }
    draft.memory.halted.retain(|id| !draft.writes.retired.contains(id));
    draft.memory.was_busy = draft.facts.pull.is_none() && draft.is_busy();
}

/// The last run of each kind, the good plan before the last, and the one that the report compares with.
fn needed_runs(draft: &Draft, address: &Address) -> BTreeSet<u64> {
    let plans = || draft.runs_on(address).filter(|run| run.plan_task().is_some());
    let cleanup = draft.runs_on(address).find(|run| matches!(run.task, Task::Cleanup { .. }));
    let offered = draft.memory.offer.as_ref().and_then(|offer| offer.plans.get(address)).map(|offered| &offered.run);
    let approved = draft.orders.iter().filter_map(|order| match &order.stage {
        Stage::Applying { approved, .. } => approved.get(address),
        _ => None,
    });
    let read: Vec<_> = approved.map(|plan| &plan.run).chain(offered).collect();
    let is_about_offer = |run: &&Rc<Run>| read.contains(&run.apply_task().map_or(&run.id, |apply| &apply.plan));
    let previous = draft.memory.previous.get(address).and_then(|id| draft.run(address, id));
    let proof = plans().next().and_then(|plan| proofs::proof_of(draft, plan));
    let last = [
        plans().next(),
        plans().skip(1).find(|plan| plan.succeeded()),
        draft.last_apply(address),
        draft.last_read(address),
        cleanup,
        proof,
        previous,
    ];
    last.into_iter().flatten().chain(draft.runs_on(address).filter(is_about_offer)).map(|run| run.sequence).collect()
}

pub(super) fn next_timer(draft: &Draft) -> Option<Timestamp> {
    let of_environments = draft.kept().flat_map(|environment| {
        [
            environment.expires_at(),
            expiry_warning_at(environment),
            environment.ending.as_ref().and_then(|ending| ending.retry_at),
        ]
    });
    let drift_check = draft
        .memory
        .checked_at
        .zip(draft.facts.policy.drift_interval)
        .filter(|_| !draft.is_busy())
        .map(|(at, interval)| (at + interval).max(draft.facts.now + Period::seconds(1)));
    let is_known =
        matches!(&draft.facts.subject.topic, Topic::Drift(address) if draft.facts.default.at(address).is_some());
    of_environments.chain([drift_check.filter(|_| is_known)]).flatten().filter(|at| *at > draft.facts.now).min()
}
