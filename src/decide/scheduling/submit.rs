//! Collects what the gate must know about some plans, and starts the applies that it allows.

use std::collections::BTreeSet;

use fixedbitset::FixedBitSet;

use crate::decide::desired::ownership::RollbackScope;
use crate::decide::desired::{
    Earlier, Goal, Pass, Phase, PlanSpec, ProjectStatus, any_planning, applied_before, places, proofs,
};
use crate::decide::facts::Review;
use crate::decide::gate::{self, ApplyRequest, Candidate, Conditions, Refusal};
use crate::decide::pass_state::PassState;
use crate::model::{
    Actor, CommandRequest, CommandState, Mergeability, PlanId, PlanOperation, Purpose, Requirement, StateId,
};

/// Submits the `chosen` projects' plans for a command, or for a rule if `request` is `None`.
pub fn submit(
    pass: &mut Pass,
    projects: &[ProjectStatus],
    chosen: &[&ProjectStatus],
    request: Option<&CommandRequest>,
    typed_id: Option<PlanId>,
) -> Result<PlanId, Refusal> {
    let facts = pass.facts;
    let asked = apply_request(pass, projects, chosen, request, typed_id);
    let mut audit = Vec::new();
    let verdict = gate::allow_applies(&asked, &mut audit);
    let goes_live =
        asked.candidates.iter().any(|candidate| !candidate.conditions.starts_later && candidate.goes_live());
    let (id, is_first) = (asked.current_id, request.is_none_or(|request| request.state == CommandState::New));
    pass.writes.audit.extend(audit);
    for (state_id, apply) in verdict? {
        let Some(project) = chosen.iter().find(|project| project.is(&state_id)) else { continue };
        let run = pass.queue(&state_id, &project.desired.name, apply, request.map(|request| request.id));
        // Nothing is left unmerged by the base's own code, or by an empty plan that only went along with others.
        let is_alone = is_first && !chosen.iter().any(|other| other.has_changes());
        let is_meant = project.has_changes() || is_alone || facts.on_base(&state_id).is_none();
        let leaves_work = (is_meant && !project.desired.has_joined()) || pass.own_work(&state_id).is_some();
        pass.edit(&state_id, |environment| {
            let is_unmerged = environment.is_ephemeral() || (facts.is_open() && leaves_work);
            environment.start_run(&run, facts.subject.topic.pull().filter(|_| is_unmerged));
            if let Some(spec) = project.desired.spec().filter(|spec| spec.located.is_some()) {
                environment.depends_on = spec.upstream.to_vec();
            }
        });
    }
    if goes_live {
        pass.writes.cap = facts.settings.max_environments;
    }
    // Those that start later are locked now too, so that no other pull request gets in between.
    let to_lock = chosen.iter().filter(|project| project.desired.standing && facts.is_open());
    pass.locks.extend(to_lock.filter_map(|project| project.desired.state_id.clone().zip(facts.number())));
    id
}

/// What the gate would say to each of the `chosen` plans if `asker` typed the id now. Without an asker it leaves out
/// what depends on people and on reviews, which not every pass reads.
pub fn foresee(
    pass: &PassState,
    projects: &[ProjectStatus],
    chosen: &[&ProjectStatus],
    asker: Option<&CommandRequest>,
) -> Vec<(StateId, Refusal)> {
    let mut request = apply_request(pass, projects, chosen, asker, pass.plan_id().cloned());
    if asker.is_none() {
        request.actor = Actor::Operator;
        request.candidates.iter_mut().for_each(|candidate| candidate.conditions.require.clear());
    }
    gate::foresee(&request)
}

fn apply_request<'a>(
    pass: &'a PassState,
    projects: &[ProjectStatus],
    chosen: &[&'a ProjectStatus],
    request: Option<&CommandRequest>,
    typed_id: Option<PlanId>,
) -> ApplyRequest<'a> {
    let (facts, plan_set) = (pass.facts, pass.subject_state.plan_set.as_ref());
    let after_close = Review { mergeability: Mergeability::Yes, up_to_date: true, ..facts.review.clone() };
    let live = pass.environments.values().filter(|environment| environment.is_live_preview()).count();
    let posted = plan_set.and_then(|plan_set| plan_set.posted.as_ref());
    let others = Others::new(pass, projects, chosen);
    let mut candidates: Vec<_> = chosen
        .iter()
        .filter_map(|project| Some((turn(project), candidate(pass, projects, &others, project, request)?)))
        .collect();
    let ready = candidates.iter().filter(|(_, candidate)| !candidate.conditions.starts_later);
    let first_turn = ready.filter_map(|(turn, _)| *turn).min();
    candidates.iter_mut().for_each(|(turn, it)| it.conditions.starts_later |= turn.is_some() && *turn != first_turn);
    ApplyRequest {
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
    }
}

/// The projects that may have to be applied before one of a request's.
struct Others {
    chosen: FixedBitSet,
    /// Those outside the request whose changes are not in place.
    unapplied: FixedBitSet,
}

impl Others {
    fn new(pass: &PassState, projects: &[ProjectStatus], chosen: &[&ProjectStatus]) -> Self {
        let chosen = places(chosen.iter().copied());
        let outside = projects.iter().filter(|other| !chosen.contains(other.place));
        Self { unapplied: places(outside.filter(|other| is_unapplied(pass, other))), chosen }
    }
}

/// The projects that need no other to be applied first.
pub fn next_in_line<'a>(pass: &PassState, projects: &'a [ProjectStatus]) -> Vec<&'a ProjectStatus> {
    let unapplied = Others::new(pass, projects, &[]).unapplied;
    let is_next = |project: &&ProjectStatus| {
        must_follow(pass, projects, project).is_none_or(|earlier| earlier.all.is_disjoint(&unapplied))
    };
    projects.iter().filter(is_next).collect()
}

fn must_follow<'a>(pass: &PassState, projects: &[ProjectStatus], project: &'a ProjectStatus) -> Option<&'a Earlier> {
    let (_, operation, _) = project.approvable()?;
    (!operation.destroy && !operation.changes_only_state()).then(|| applied_before(pass, projects, project))
}

fn is_unapplied(pass: &PassState, project: &ProjectStatus) -> bool {
    // Its drift holds nothing back, just as it did not before someone had it planned.
    if project.desired.has_joined() && project.desired.standing {
        return matches!(project.phase, Phase::Applying(_));
    }
    project.has_failed()
        || matches!(project.desired.goal, Goal::Wait(_))
        || matches!(project.phase, Phase::Applying(_) | Phase::AwaitsUpstream(_) | Phase::AwaitsTurn)
        || (project.has_changes() && project.approvable().is_some())
        || project.environment(pass).is_some_and(|environment| environment.is_parked() || environment.is_tearing_down())
}

fn turn(project: &ProjectStatus) -> Option<usize> {
    project.desired.spec()?.located.as_ref()?.entry.turn
}

fn candidate<'a>(
    pass: &'a PassState,
    projects: &[ProjectStatus],
    others: &Others,
    project: &'a ProjectStatus,
    request: Option<&CommandRequest>,
) -> Option<Candidate<'a>> {
    let (plan, operation, spec) = project.approvable()?;
    let first_shown = pass.subject_state.shown.as_ref().and_then(|shown| shown.first.get(&plan.state_id));
    let earlier = must_follow(pass, projects, project);
    let starts_later = earlier.is_some_and(|earlier| !earlier.all.is_disjoint(&others.chosen));
    // One that only waits may be unblocked by this very request, and is looked at again before this project starts.
    let blocks_now = |other: &&ProjectStatus| !starts_later || !other.waits_for_upstream();
    let unapplied = earlier.into_iter().flat_map(|earlier| earlier.all.intersection(&others.unapplied));
    let blocker = unapplied.map(|place| &projects[place]).find(blocks_now);
    let is_upstream = earlier.zip(blocker).is_some_and(|(earlier, other)| earlier.upstream.contains(other.place));
    let blocker = blocker.map(|other| other.desired.name.clone());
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
        locked_by: pass.other_holder(&plan.state_id).map(|holder| pass.facts.link(holder)),
        upstream: blocker.clone().filter(|_| is_upstream),
        importer: blocker.filter(|_| !is_upstream),
        starts_later,
    };
    let environment = pass.environments.get(&plan.state_id)?;
    Some(Candidate { plan, operation, environment, fingerprint: &spec.fingerprint, conditions })
}

pub fn requirements(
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
    let for_edit = spec.rules.require_for_edits.iter().filter(|_| operation.edit.is_some());
    servers.union(&spec.rules.require).chain(for_edit).copied().filter(|_| !is_exempt).collect()
}
