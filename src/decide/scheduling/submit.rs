//! Collects what the gate must know about some plans, and starts the applies that it allows.

use std::collections::BTreeSet;

use crate::decide::desired::ownership::RollbackScope;
use crate::decide::desired::{
    Approval, Goal, Pass, Phase, PlanSpec, ProjectStatus, any_planning, applied_before, proofs,
};
use crate::decide::facts::Review;
use crate::decide::gate::{self, ApplyRequest, Candidate, Conditions, Refusal};
use crate::decide::pass_state::PassState;
use crate::model::{Actor, CommandRequest, CommandState, Mergeability, PlanId, PlanOperation, Purpose, Requirement};

/// Submits the `chosen` projects' plans for a command, or for a rule if `request` is `None`.
pub fn submit(
    pass: &mut Pass,
    projects: &[ProjectStatus],
    chosen: &[&ProjectStatus],
    request: Option<&CommandRequest>,
    typed_id: Option<PlanId>,
) -> Result<PlanId, Refusal> {
    let facts = pass.facts;
    let plan_set = pass.subject_state.plan_set.as_ref();
    let to_lock = projects_to_lock(pass, projects, chosen);
    let after_close = Review { mergeability: Mergeability::Yes, up_to_date: true, ..facts.review.clone() };
    let live = pass.environments.values().filter(|environment| environment.is_live_preview()).count();
    let posted = plan_set.and_then(|plan_set| plan_set.posted.as_ref());
    let mut candidates: Vec<_> = chosen
        .iter()
        .filter_map(|project| Some((turn(project), candidate(pass, projects, chosen, project, request)?)))
        .collect();
    let ready = candidates.iter().filter(|(_, candidate)| !candidate.conditions.starts_later);
    let first_turn = ready.filter_map(|(turn, _)| *turn).min();
    candidates.iter_mut().for_each(|(turn, it)| it.conditions.starts_later |= turn.is_some() && *turn != first_turn);
    let asked = ApplyRequest {
        actor: request.map_or(Actor::Rule, |request| Actor::Person(request.author.clone())),
        attempt: format!("{} {}", facts.subject, request.map_or(0, |request| request.id.0)),
        may_write: request.is_none_or(|request| facts.writers.contains(&request.author.id)),
        applies_allowed: facts.settings.apply,
        require_plan_id: facts.settings.require_plan_id,
        typed_id,
        current_id: match (request.map(|request| &request.state), plan_set) {
            _ if any_planning(projects) => Err(Refusal::StillPlanning),
            // These plans have the changes that were approved under this id, whatever became of the others.
            (Some(CommandState::Applying { id, .. }), _) => Ok(id.clone()),
            (_, Some(plan_set)) => Ok(plan_set.id.clone()),
            (_, None) => Err(Refusal::NoPlan),
        },
        posted_first: request.zip(posted).is_some_and(|(request, posted)| match request.id.is_comment() {
            true => request.id > posted.after && request.written_at >= posted.at,
            false => request.written_at > posted.at,
        }),
        review: if facts.is_open() { facts.review.clone() } else { after_close },
        author: facts.pull().and_then(|pull| pull.author.as_ref()).map(|author| author.id),
        is_draft: facts.is_open() && facts.pull().is_some_and(|pull| pull.draft),
        room: facts.settings.max_environments.map(|cap| (cap.saturating_sub(live), cap)),
        candidates: candidates.into_iter().map(|(_, candidate)| candidate).collect(),
    };
    let mut audit = Vec::new();
    let verdict = gate::allow_applies(&asked, &mut audit);
    let goes_live =
        asked.candidates.iter().any(|candidate| !candidate.conditions.starts_later && candidate.goes_live());
    let id = asked.current_id;
    pass.writes.audit.extend(audit);
    for (state_id, apply) in verdict? {
        let Some(project) = chosen.iter().find(|project| project.is(&state_id)) else { continue };
        let run = pass.queue(&state_id, &project.desired.name, apply, request.map(|request| request.id));
        pass.edit(&state_id, |environment| {
            let is_unmerged = environment.is_ephemeral() || facts.is_open();
            environment.start_run(&run, facts.subject.topic.pull().filter(|_| is_unmerged));
            if let Some(spec) = project.desired.spec().filter(|spec| spec.located.is_some()) {
                environment.depends_on = spec.upstream.clone();
            }
        });
    }
    if goes_live {
        pass.writes.cap = facts.settings.max_environments;
    }
    pass.locks.extend(to_lock.iter().filter_map(|project| project.desired.state_id.clone().zip(facts.number())));
    id
}

fn turn(project: &ProjectStatus) -> Option<usize> {
    project.desired.spec()?.located.as_ref()?.entry.turn
}

/// An open pull request's first standing apply locks all its standing projects, or none.
fn projects_to_lock<'a>(
    pass: &PassState,
    projects: &'a [ProjectStatus],
    chosen: &[&ProjectStatus],
) -> Vec<&'a ProjectStatus> {
    let is_lockable = |project: &&ProjectStatus| {
        let is_wanted = matches!(project.desired.goal, Goal::Wait(_))
            || project.desired.spec().is_some_and(|spec| spec.approval != Approval::Never);
        project.desired.standing && is_wanted && project.environment(pass).is_some()
    };
    let takes_locks = pass.facts.is_open() && chosen.iter().any(|project| project.desired.standing);
    projects.iter().filter(|_| takes_locks).filter(is_lockable).collect()
}

/// A project whose lock blocks an apply of `chosen`, and a link to the pull request that holds the lock.
pub fn blocking_lock(
    pass: &PassState,
    projects: &[ProjectStatus],
    chosen: &[&ProjectStatus],
) -> Option<(String, String)> {
    let standing = chosen.iter().copied().filter(|project| project.desired.standing);
    projects_to_lock(pass, projects, chosen).into_iter().chain(standing).find_map(|project| {
        let holder = pass.other_holder(project.desired.state_id.as_ref()?)?;
        Some((project.desired.name.clone(), pass.facts.link(holder)))
    })
}

fn candidate<'a>(
    pass: &'a PassState,
    projects: &[ProjectStatus],
    chosen: &[&ProjectStatus],
    project: &'a ProjectStatus,
    request: Option<&CommandRequest>,
) -> Option<Candidate<'a>> {
    let (plan, operation, spec) = project.approvable()?;
    let first_shown = pass.subject_state.shown.as_ref().and_then(|shown| shown.first.get(&plan.state_id));
    let is_unapplied = |other: &&ProjectStatus| {
        let environment = other.environment(pass);
        other.has_failed()
            || matches!(other.desired.goal, Goal::Wait(_))
            || environment.is_some_and(|environment| environment.is_parked() || environment.is_tearing_down())
            || matches!(other.phase, Phase::Applying(_) | Phase::AwaitsUpstream(_))
            || (other.has_changes() && other.approvable().is_some())
    };
    let names = if operation.destroy { BTreeSet::new() } else { applied_before(pass, projects, project) };
    let upstream = projects.iter().filter(|other| names.contains(other.desired.name.as_str()));
    let (in_request, outside): (Vec<&ProjectStatus>, Vec<_>) =
        upstream.partition(|other| chosen.iter().any(|one| std::ptr::eq(*one, *other)));
    // One that only waits may be unblocked by this very request, and is looked at again before this project starts.
    let blocks_now =
        |other: &&ProjectStatus| is_unapplied(other) && (in_request.is_empty() || !other.waits_for_upstream());
    let conditions = Conditions {
        needs_id: spec.needs_id,
        as_first_shown: first_shown.is_some() && first_shown == plan.changes_digest().as_ref(),
        waits_for_merge: project.waits_for_merge(),
        require: requirements(pass, project, operation, spec),
        is_not_from_head: spec.has_unapproved_code && pass.facts.head() != Some(&plan.source.commit),
        excluded_by: request
            .and_then(|request| spec.appliers.iter().find(|people| !pass.facts.is_among(&request.author, people))),
        unsupported: spec.blocking_key(pass.facts),
        overridden: pass.is_overridden(&plan.state_id),
        destroys_protected: project.destroys_protected,
        awaits_proof: proofs::is_pending(pass, plan),
        locked: blocking_lock(pass, projects, &[project]),
        upstream: outside.into_iter().find(blocks_now).map(|other| other.desired.name.clone()),
        starts_later: !in_request.is_empty(),
    };
    let environment = pass.environments.get(&plan.state_id)?;
    Some(Candidate { plan, operation, environment, fingerprint: &spec.fingerprint, conditions })
}

fn requirements(
    pass: &PassState,
    project: &ProjectStatus,
    operation: &PlanOperation,
    spec: &PlanSpec,
) -> BTreeSet<Requirement> {
    let settings = &pass.facts.settings;
    let is_exempt = match operation.purpose {
        _ if spec.has_unapproved_code => false,
        // An issue has no reviews, and what it applies is on the branch already.
        _ if pass.facts.pull.is_none() => true,
        _ if operation.is_partial() => false,
        Purpose::Teardown => !project.desired.standing,
        Purpose::Rollback => !operation.destroy && spec.rollback_scope == Some(RollbackScope::Exact),
        Purpose::Proposal | Purpose::CatchUp | Purpose::Drift => false,
    };
    let servers = if project.desired.standing { &settings.require } else { &settings.require_ephemeral };
    servers.union(&spec.rules.require).copied().filter(|_| !is_exempt).collect()
}
