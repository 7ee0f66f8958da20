//! Puts plans before the gate with all that it must know of them, and starts what it lets through.

use std::collections::BTreeSet;

use super::approvals::waits_for_merge;
use super::draft::PassState;
use super::gate::{self, Candidate, Refusal, Request};
use super::members::{Progress, ProjectStatus};
use super::ownership::Fit;
use super::target::{Approval, PlanSpec};
use super::wants::Goal;
use super::{Review, lifecycle, proofs};
use crate::model::{
    Actor, CommandRequest, CommandState, Mergeability, PlanId, PlanOperation, Purpose, Requirement, Run,
};

/// Asks the gate, for an order or else for a rule, and starts what may start.
pub(super) fn submit(
    pass: &mut PassState,
    members: &[ProjectStatus],
    chosen: &[&ProjectStatus],
    request: Option<&CommandRequest>,
    named: Option<PlanId>,
) -> Result<PlanId, Refusal> {
    let facts = pass.facts;
    let plan_set = pass.subject_state.plan_set.as_ref();
    let to_lock = projects_to_lock(pass, members, chosen);
    let after_close = Review { mergeability: Mergeability::Yes, up_to_date: true, ..facts.review.clone() };
    let live = pass.environments.values().filter(|environment| environment.takes_room()).count();
    let posted = plan_set.and_then(|plan_set| plan_set.posted.as_ref());
    let checked = Request {
        actor: request.map_or(Actor::Rule, |request| Actor::Person(request.author.clone())),
        occasion: format!("{} {:?}", facts.subject, request.map(|request| request.id)),
        may_write: request.is_none_or(|request| facts.writers.contains(&request.author.id)),
        applies_allowed: facts.settings.apply,
        require_plan_id: facts.settings.require_plan_id,
        named,
        current: match (request.map(|request| &request.state), plan_set) {
            _ if members.iter().any(ProjectStatus::is_planning) => Err(Refusal::StillPlanning),
            // These plans have the changes that were approved under this id, whatever became of the others.
            (Some(CommandState::Applying { id, .. }), _) => Ok(id.clone()),
            (_, Some(plan_set)) => Ok(plan_set.id.clone()),
            (_, None) => Err(Refusal::NoPlan),
        },
        posted_first: request
            .zip(posted)
            .is_some_and(|(request, posted)| request.id > posted.after && request.written_at >= posted.at),
        review: if facts.is_open() { &facts.review } else { &after_close },
        author: facts.pull().and_then(|pull| pull.author.as_ref()).map(|author| author.id),
        is_draft: facts.is_open() && facts.pull().is_some_and(|pull| pull.draft),
        room: facts.settings.max_environments.map(|cap| (cap.saturating_sub(live), cap)),
        candidates: chosen
            .iter()
            .filter_map(|member| candidate(pass, members, chosen, member, &to_lock, request))
            .collect(),
    };
    let mut audit = Vec::new();
    let verdict = gate::pass(&checked, &mut audit);
    let plans: Vec<(Run, bool)> =
        checked.candidates.iter().map(|candidate| (candidate.plan.clone(), candidate.goes_live())).collect();
    let id = checked.current.clone();
    pass.writes.audit.extend(audit);
    for permit in verdict? {
        let (plan, goes_live) = &plans[permit.index];
        let run = pass.add_run(
            &plan.state_id,
            &plan.project,
            permit.operation,
            permit.source,
            request.map(|request| request.id),
        );
        let upstream = chosen
            .iter()
            .find(|member| member.is(&plan.state_id))
            .and_then(|member| member.desired.spec())
            .filter(|spec| spec.located.is_some());

        pass.edit(&plan.state_id, |environment| {
            let is_unmerged = environment.is_ephemeral() || facts.is_open();
            lifecycle::start(environment, &run, facts.subject.topic.pull().filter(|_| is_unmerged));
            upstream.into_iter().for_each(|spec| environment.depends_on = spec.upstream.clone());
        });
        if *goes_live {
            pass.writes.cap = facts.settings.max_environments;
        }
    }
    pass.locks.extend(to_lock.iter().filter_map(|member| member.desired.state_id.clone().zip(facts.number())));
    id
}

/// An open pull request's first standing apply locks all its standing projects, or none.
fn projects_to_lock<'m>(
    pass: &PassState,
    members: &'m [ProjectStatus],
    chosen: &[&ProjectStatus],
) -> Vec<&'m ProjectStatus> {
    let is_lockable = |member: &&ProjectStatus| {
        let is_wanted = matches!(member.desired.goal, Goal::Wait(_))
            || member.desired.spec().is_some_and(|spec| spec.approval != Approval::Never);
        member.desired.standing
            && is_wanted
            && member.desired.state_id.as_ref().is_some_and(|state_id| pass.environments.contains_key(state_id))
    };
    let takes_locks = pass.facts.is_open() && chosen.iter().any(|member| member.desired.standing);
    members.iter().filter(|_| takes_locks).filter(is_lockable).collect()
}

/// A project whose lock would stop an apply of `chosen`, and a link to the pull request that has it.
pub(super) fn lock_in_the_way(
    pass: &PassState,
    members: &[ProjectStatus],
    chosen: &[&ProjectStatus],
) -> Option<(String, String)> {
    let standing = chosen.iter().copied().filter(|member| member.desired.standing);
    held_by_another(pass, projects_to_lock(pass, members, chosen).into_iter().chain(standing))
}

fn held_by_another<'m>(
    pass: &PassState,
    mut members: impl Iterator<Item = &'m ProjectStatus>,
) -> Option<(String, String)> {
    members.find_map(|member| {
        Some((member.desired.project.clone(), pass.facts.link(pass.other_holder(member.desired.state_id.as_ref()?)?)))
    })
}

fn candidate<'a>(
    pass: &'a PassState,
    members: &[ProjectStatus],
    chosen: &[&ProjectStatus],
    member: &'a ProjectStatus,
    to_lock: &[&ProjectStatus],
    request: Option<&CommandRequest>,
) -> Option<Candidate<'a>> {
    let (plan, operation, spec) = member.offered()?;
    let first_shown = pass.subject_state.shown.as_ref().and_then(|shown| shown.first.get(&plan.state_id));
    let locked = held_by_another(pass, to_lock.iter().copied().chain([member]).filter(|_| member.desired.standing));
    let is_unapplied = |other: &&ProjectStatus| {
        let environment = other.desired.state_id.as_ref().and_then(|state_id| pass.environments.get(state_id));
        other.has_failed()
            || matches!(other.desired.goal, Goal::Wait(_))
            || environment.is_some_and(|environment| environment.asleep || environment.teardown.is_some())
            || matches!(other.progress, Progress::Applying(_) | Progress::Premature(_))
            || (other.has_changes() && other.offered().is_some())
    };
    let names = if operation.destroy { BTreeSet::new() } else { ancestors(pass, member) };
    let upstream = members.iter().filter(|other| names.contains(other.desired.project.as_str()));
    let (along, apart): (Vec<&ProjectStatus>, Vec<&ProjectStatus>) =
        upstream.partition(|other| chosen.iter().any(|one| std::ptr::eq(*one, *other)));
    Some(Candidate {
        plan,
        operation,
        environment: pass.environments.get(&plan.state_id)?,
        fingerprint: &spec.fingerprint,
        needs_id: spec.needs_id,
        as_first_shown: first_shown.is_some() && first_shown == plan.changes_digest().as_ref(),
        waits_for_merge: waits_for_merge(member),
        require: requirements(pass, member, operation, spec),
        is_off_the_head: spec.has_unapproved_code
            && pass.facts.pull().is_none_or(|pull| pull.head != plan.source.commit),
        outside: request
            .and_then(|request| spec.appliers.iter().find(|people| !pass.facts.is_among(&request.author, people))),
        barred_by: spec.barred_by(pass.facts),
        overridden: pass.is_overridden(&plan.state_id),
        guarded: member.guarded,
        awaits_proof: proofs::is_pending(pass, plan),
        locked,
        upstream: apart.into_iter().find(is_unapplied).map(|other| other.desired.project.clone()),
        starts: along.is_empty(),
    })
}

/// The names of the projects that go before a member, also through those that are not affected.
pub(super) fn ancestors<'a>(pass: &'a PassState, member: &'a ProjectStatus) -> BTreeSet<&'a str> {
    let tree = pass.facts.merged_tree().or(pass.facts.base.as_ref());
    let located = member.desired.spec().and_then(|spec| spec.located.as_ref());
    tree.map(|tree| tree.ancestors(located).into_keys().collect()).unwrap_or_default()
}

fn requirements(
    pass: &PassState,
    member: &ProjectStatus,
    operation: &PlanOperation,
    spec: &PlanSpec,
) -> BTreeSet<Requirement> {
    let policy = &pass.facts.settings;
    let is_exempt = match operation.purpose {
        _ if spec.has_unapproved_code => false,
        // An issue has no reviews, and what it applies is on the branch already.
        _ if pass.facts.pull.is_none() => true,
        _ if operation.is_partial() => false,
        Purpose::Teardown => !member.desired.standing,
        Purpose::Rollback => !operation.destroy && spec.fit == Some(Fit::Exact),
        Purpose::Proposal | Purpose::CatchUp | Purpose::Drift => false,
    };
    let servers = if member.desired.standing { &policy.require } else { &policy.require_ephemeral };
    servers.union(&spec.rules.require).copied().filter(|_| !is_exempt).collect()
}
