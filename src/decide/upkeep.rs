//! Keeps records and locks in step with the pull request, the clock and finished runs.

use std::collections::BTreeSet;
use std::rc::Rc;

use jiff::Timestamp;

use super::approvals::Holds;
use super::draft::PassState;
use super::members::{self, ProjectStatus};
use super::speech::{expiry_warning_at, waits_for};
use super::tip::Fate;
use super::wants::is_still_proposed;
use super::{Facts, lifecycle, proofs};
use crate::model::{
    Actor, CommandState, Environment, LocatedProject, Operation, Period, Purpose, Run, StateId, TeardownReason, Topic,
};

const HEADS_REMEMBERED: usize = 1_000;

/// What a close, a reopen, a push and the passing of time do to the records.
pub(super) fn follow_events(pass: &mut PassState) {
    let facts = pass.facts;
    if facts.is_open() {
        pass.subject_state.branch_missing_since = None;
    }
    if let Some(pull) = facts.pull().filter(|_| !facts.is_trusted()) {
        let heads = &mut pass.subject_state.untrusted_heads;
        if !heads.contains(&pull.head) && heads.len() < HEADS_REMEMBERED {
            heads.push(pull.head.clone());
        }
    }
    if let (Topic::Drift(_), Some(interval)) = (&facts.subject.topic, facts.settings.drift_interval) {
        // A check that takes longer than the interval must be reported before the next one voids it.
        if !pass.is_busy()
            && !pass.subject_state.was_busy
            && pass.subject_state.checked_at.is_none_or(|at| at + interval <= facts.now)
        {
            pass.subject_state.checked_at = Some(facts.now);
            pass.read_outputs_again();
        }
    }
    for environment in pass.environments.values_mut().filter(|_| facts.pull.is_some()) {
        if environment.pull == facts.number() {
            follow_pull(facts, environment);
        } else if environment.work_of(facts.number()).is_some() && facts.has_landed(environment) {
            drop_own_work(facts, environment);
        }
    }
}

/// Other work goes with it if the infrastructure is known to be what the branch says.
fn drop_own_work(facts: &Facts, environment: &mut Environment) {
    let on_base = facts.base.as_ref().and_then(|base| base.at(&environment.state_id));
    let is_in_step = on_base.is_some_and(|(located, _)| lifecycle::matches(environment, &located.root.inputs));
    let is_in_step = is_in_step && environment.writer.is_none();
    environment.work.retain(|work| Some(work.pull) != facts.number() && !is_in_step);
}

fn follow_pull(facts: &Facts, environment: &mut Environment) {
    let tree = facts.merged_tree().unwrap_or(&facts.default);
    if let Some((located, _)) = tree.at(&environment.state_id) {
        environment.rules = facts.default.rules_for(located);
        if facts.merged_tree().is_some() {
            environment.project = located.entry.name.clone();
            environment.depends_on = tree.upstream_of(located);
            lifecycle::adopt(environment);
        }
    }
    if facts.is_closed() {
        return lifecycle::end(environment, TeardownReason::Closed, facts.now);
    }
    lifecycle::call_off(environment, TeardownReason::Closed);
    // Whoever opened an untrusted pull request may close it, but a push of theirs starts nothing.
    if let Some(merged) = facts.merged_tree().filter(|_| facts.is_trusted() && facts.default.sound)
        && let Fate::Deleted =
            merged.fate(&environment.state_id, &environment.project, &environment.dir, &environment.workspace)
    {
        lifecycle::delete(environment, facts.now);
    }
    expire(environment, facts.now);
}

pub(super) fn expire(environment: &mut Environment, now: Timestamp) {
    match environment.expires_at() {
        Some(at) if at <= now && environment.writer.is_none() => {
            lifecycle::end(environment, TeardownReason::Expired, now)
        }
        Some(at) if at <= now => {}
        _ => lifecycle::call_off(environment, TeardownReason::Expired),
    }
}

/// Concludes whatever needs no further run. One conclusion can allow the next, as when a dependant
/// turns out to be empty.
pub(super) fn settle(pass: &mut PassState) {
    loop {
        let before = (pass.environments.clone(), pass.locks.len());
        let members = members::of(pass);
        members.iter().for_each(|member| conclude(pass, member));
        for state_id in pass.owned_state_ids() {
            release(pass, &state_id);
        }
        free_locks(pass, &members);
        if (&before.0, before.1) == (&pass.environments, pass.locks.len()) {
            return;
        }
    }
}

/// A plan with nothing in it needs no approval.
fn conclude(pass: &mut PassState, member: &ProjectStatus) {
    let Some((plan, operation, _)) = member.ready().filter(|(_, operation, _)| operation.covers_all()) else { return };
    let now = pass.facts.now;
    let is_empty = plan.state().is_some_and(|state| state.resource_count == 0);
    pass.edit(&plan.state_id, |environment| match operation.purpose {
        _ if environment.writer.is_some() => {}
        Purpose::Teardown if is_empty && environment.teardown.is_some() => lifecycle::found_empty(environment),
        Purpose::CatchUp | Purpose::Rollback if !member.has_changes() => {
            lifecycle::found_matching(environment, plan, operation, now)
        }
        _ => {}
    });
}

/// Lets go of an environment that needs nothing more from this subject.
fn release(pass: &mut PassState, state_id: &StateId) {
    let is_running = pass.runs_on(state_id).any(|run| run.is_active());
    let on_branch = pass.facts.base.as_ref().and_then(|base| base.at(state_id));
    let Some(environment) = pass.environments.get_mut(state_id).filter(|environment| environment.writer.is_none())
    else {
        return;
    };
    match environment.teardown.as_ref().map(|teardown| teardown.cause) {
        Some(cause) if cause.parks() && !environment.may_hold_resources() => lifecycle::found_empty(environment),
        Some(cause) if !cause.parks() && !is_running && lifecycle::has_no_trace(environment) => {
            drop(pass.environments.remove(state_id))
        }
        None if on_branch.is_some_and(|(located, _)| lifecycle::matches(environment, &located.root.inputs)) => {
            (environment.pending_on, environment.waits_for) = (None, None);
        }
        _ => {}
    }
}

/// A lock frees when no apply is running and the pull request has merged, or its work is undone or was none.
fn free_locks(pass: &mut PassState, members: &[ProjectStatus]) {
    let (facts, held) = (pass.facts, pass.held_locks());
    let has_any_work = held.iter().any(|state_id| pass.own_work(state_id).is_some());
    for state_id in held {
        let environment = pass.environments.get(&state_id);
        let on_base = facts.base.as_ref().and_then(|base| base.at(&state_id));
        let is_undone = match members.iter().find(|member| member.is(&state_id)) {
            _ if !has_any_work => true,
            _ if facts.obstacle().is_some() => false,
            None => environment.is_none_or(|environment| !is_still_proposed(pass, environment)),
            Some(member) => {
                let is_as_on_base =
                    |located: &LocatedProject| on_base.is_some_and(|(old, _)| old.root.inputs == located.root.inputs);
                let restores = member.desired.spec().is_some_and(|spec| {
                    spec.purpose == Purpose::Rollback
                        || (spec.purpose == Purpose::Proposal && spec.located.as_ref().is_some_and(is_as_on_base))
                });
                restores && member.is_in_place()
            }
        };
        let is_free =
            |environment: &Environment| environment.writer.is_none() && (is_undone || facts.has_landed(environment));
        if environment.is_none_or(is_free) {
            let was_applied = pass.last_apply(&state_id).is_some();
            pass.locks.remove(&state_id);
            pass.audit(Actor::Rule, "unlock", &state_id);
            pass.edit(&state_id, |environment| hand_over(facts, environment, was_applied));
        }
    }
}

/// Settles who answers for an environment once a pull request has let go of its lock.
fn hand_over(facts: &Facts, environment: &mut Environment, was_applied: bool) {
    environment.waits_for = None;
    drop_own_work(facts, environment);
    match facts.base.as_ref().and_then(|base| base.at(&environment.state_id)) {
        // What was applied need not be what was merged, even if the merge changed nothing.
        Some((located, _))
            if was_applied
                && facts.has_landed(environment)
                && !lifecycle::matches(environment, &located.root.inputs) =>
        {
            environment.pending_on.get_or_insert_with(|| facts.subject.topic.clone());
        }
        None if environment.tracked.is_none() && environment.may_hold_resources() => environment.unmanaged = true,
        _ => {}
    }
}

/// Notes what each environment waits for, and lets go of what no report needs.
pub(super) fn tidy(pass: &mut PassState, members: &[ProjectStatus], holds: &Holds) {
    let mut own = pass.owned_state_ids();
    own.extend(pass.held_locks());
    for state_id in own {
        let member = members.iter().find(|member| member.is(&state_id));
        let phrase = member.and_then(|member| waits_for(pass, member, holds.get(&state_id)));
        pass.edit(&state_id, |environment| environment.waits_for = phrase);
    }
    let state_ids: Vec<StateId> = pass.runs.keys().cloned().collect();
    for state_id in &state_ids {
        let needed = needed_runs(pass, state_id);
        let spent = pass.runs[state_id].iter().filter(|run| !run.is_active() && !needed.contains(&run.sequence));
        pass.writes.retired.extend(spent.map(|run| run.id.clone()).collect::<Vec<_>>());
        // A project that was only ever proposed, and holds nothing, leaves no record behind.
        let was_only_proposed = |environment: &Environment| {
            !environment.is_ephemeral()
                && environment.tracked.is_none()
                && !environment.may_hold_resources()
                && environment.teardown.is_none()
                && environment.leaks.is_empty()
        };
        let is_wanted = members.iter().any(|member| member.is(state_id)) || pass.locks.contains_key(state_id);
        if pass.facts.is_closed()
            && !is_wanted
            && pass
                .environments
                .get(state_id)
                .is_some_and(|environment| was_only_proposed(environment) && !environment.unmanaged)
        {
            pass.environments.remove(state_id);
        }
    }
    pass.subject_state.halted.retain(|id| !pass.writes.retired.contains(id));
    pass.subject_state.was_busy = pass.facts.pull.is_none() && pass.is_busy();
}

/// The last run of each kind, the good plan before the last, and the one that the report compares with.
fn needed_runs(pass: &PassState, state_id: &StateId) -> BTreeSet<u64> {
    let plans = || pass.runs_on(state_id).filter(|run| run.as_plan().is_some());
    let cleanup = pass.runs_on(state_id).find(|run| matches!(run.operation, Operation::Cleanup { .. }));
    let offered = pass
        .subject_state
        .plan_set
        .as_ref()
        .and_then(|plan_set| plan_set.plans.get(state_id))
        .map(|offered| &offered.run);
    let approved = pass.commands.iter().filter_map(|request| match &request.state {
        CommandState::Applying { approved, .. } => approved.get(state_id),
        _ => None,
    });
    let read: Vec<_> = approved.map(|plan| &plan.run).chain(offered).collect();
    let is_about_offer = |run: &&Rc<Run>| read.contains(&run.as_apply().map_or(&run.id, |apply| &apply.plan));
    let previous = pass.subject_state.previous.get(state_id).and_then(|id| pass.run(state_id, id));
    let proof = plans().next().and_then(|plan| proofs::proof_of(pass, plan));
    let last = [
        plans().next(),
        plans().skip(1).find(|plan| plan.succeeded()),
        pass.last_apply(state_id),
        pass.last_read(state_id),
        cleanup,
        proof,
        previous,
    ];
    last.into_iter().flatten().chain(pass.runs_on(state_id).filter(is_about_offer)).map(|run| run.sequence).collect()
}

pub(super) fn next_timer(pass: &PassState) -> Option<Timestamp> {
    let of_environments = pass.kept().flat_map(|environment| {
        [
            environment.expires_at(),
            expiry_warning_at(environment),
            environment.teardown.as_ref().and_then(|teardown| teardown.retry_at),
        ]
    });
    let drift_check = pass
        .subject_state
        .checked_at
        .zip(pass.facts.settings.drift_interval)
        .filter(|_| !pass.is_busy())
        .map(|(at, interval)| (at + interval).max(pass.facts.now + Period::seconds(1)));
    let is_known =
        matches!(&pass.facts.subject.topic, Topic::Drift(state_id) if pass.facts.default.at(state_id).is_some());
    of_environments.chain([drift_check.filter(|_| is_known)]).flatten().filter(|at| *at > pass.facts.now).min()
}
