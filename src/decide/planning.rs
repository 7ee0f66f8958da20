//! Starts the plans and cleanups that are needed, and names the set of plans once it is whole.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::draft::PassState;
use super::gate::Chore;
use super::inputs::Reading;
use super::members::{self, Progress, ProjectStatus};
use super::ownership::Fit;
use super::target::{Before, PlanSpec};
use super::wants::Goal;
use super::{Facts, lifecycle, proofs};
use crate::command::Scope;
use crate::model::{
    Actor, CommentId, Digest, FindingKind, Operation, PlanId, PlanOperation, PlanRef, PlanSet, Posted, Purpose, Run,
    RunId, RunSource, Shown, StateId, StateStorage, SubjectState,
};

/// Fresh plans that a writer asked for, by state.
pub(super) type Asks = BTreeMap<StateId, (CommentId, Scope)>;

pub(super) fn start_runs(pass: &mut PassState, asks: &Asks) {
    let members = members::of(pass);
    let mut current = Vec::new();
    let mut readings = BTreeMap::new();
    for member in &members {
        let Some(state_id) = &member.desired.state_id else { continue };
        let ask = asks.get(state_id);
        match (&member.desired.goal, &member.progress) {
            (_, Progress::Applying(_)) => {}
            (Goal::Plan(spec), progress) if ask.is_some() || matches!(progress, Progress::Needed) => {
                current.push(start_plan(pass, member, state_id, spec, ask));
            }
            (Goal::Plan(_), _) => current.extend(pass.last_plan(state_id).map(|plan| plan.id.clone())),
            (Goal::Read(needed), _) => {
                readings.extend(needed.iter().filter_map(|reading| Some((reading.located.state_id()?, reading))))
            }
            (Goal::Cleanup, Progress::Needed) if lifecycle::teardown_source(&pass.environments[state_id]).is_some() => {
                pass.start_chore(state_id, Chore::Cleanup, Actor::Rule, None).ok();
            }
            _ => {}
        }
    }
    for (state_id, reading) in readings {
        start_read(pass, state_id, reading);
    }
    // An apply can go stale while it waits for a worker.
    let is_stale = |run: &&Rc<Run>| {
        let spec = members.iter().find(|member| member.is(&run.state_id)).and_then(|member| member.desired.spec());
        run.is_active()
            && run
                .as_apply()
                .is_some_and(|apply| Some(&apply.planned.fingerprint) != spec.map(|spec| &spec.fingerprint))
    };
    pass.writes.withdrawn = pass.runs.values().flatten().filter(is_stale).map(|run| run.id.clone()).collect();
    let superseded = pass
        .runs
        .values()
        .flatten()
        .filter(|run| run.is_active() && run.as_plan().is_some() && !current.contains(&run.id));
    pass.writes.cancelled.extend(superseded.map(|run| run.id.clone()).collect::<Vec<_>>());
}

fn start_plan(
    pass: &mut PassState,
    member: &ProjectStatus,
    state_id: &StateId,
    spec: &PlanSpec,
    ask: Option<&(CommentId, Scope)>,
) -> RunId {
    spec.located.iter().for_each(|located| pass.prepare(located, &spec.upstream));
    pass.sources.extend(spec.before.as_ref().and_then(|before| before.checkout.clone()));
    if spec.policies.as_ref().is_some_and(|policies| policies.source.is_some()) {
        pass.sources.extend(pass.facts.default.common.policies.clone());
    }
    let scope = ask.map(|(_, scope)| scope.clone()).unwrap_or_default();
    let source =
        match spec.before.as_ref().filter(|before| scope.destroy && has_stranded_objects(pass, state_id, before)) {
            Some(before) => {
                RunSource { archive: before.source.clone(), var_files: before.var_files.clone(), ..spec.source.clone() }
            }
            None => spec.source.clone(),
        };
    let environment = &pass.environments[state_id];
    let rollback = match &spec.fit {
        Some(Fit::Narrow(rollback)) if ask.is_none() => Some(rollback.clone()),
        _ => None,
    };
    // The second plan of a take-back answers whoever asked for the first.
    let request =
        ask.map(|(request, _)| *request).or(rollback.as_ref().and_then(|_| pass.last_plan(state_id)?.requested_by));
    let operation = PlanOperation {
        rollback,
        purpose: spec.purpose,
        destroy: spec.destroy || scope.destroy,
        targets: scope.targets,
        replaces: scope.replaces,
        inputs: spec
            .located
            .as_ref()
            .map(|located| located.root.inputs.clone())
            .filter(|_| spec.purpose != Purpose::Teardown),
        fingerprint: spec.fingerprint.clone(),
        generation: environment.generation.clone(),
        before: spec.before.as_ref().map(|before| before.source.clone()),
        ignore_findings: spec.rules.ignore_findings.clone(),
        policies: spec.policies.clone(),
        // The lock on a kept state ends with its process.
        probes_lock: environment.crashed_run.is_some() && source.storage != StateStorage::Local,
    };
    pass.add_run(state_id, &member.desired.project, Operation::Plan(operation), source, request).id.clone()
}

/// Whether the state has objects whose provider only the earlier source configures, so that no
/// other source can destroy them.
fn has_stranded_objects(pass: &PassState, state_id: &StateId, before: &Before) -> bool {
    pass.last_plan(state_id).is_some_and(|plan| {
        let was_such_a_destroy =
            plan.source.archive == before.source && plan.as_plan().is_some_and(PlanOperation::is_partial);
        proofs::has(plan, FindingKind::MissingProvider) || was_such_a_destroy
    })
}

fn start_read(pass: &mut PassState, state_id: &StateId, Reading { located, source, outputs }: &Reading) {
    let tree = pass.facts.merged_tree().or(pass.facts.base.as_ref());
    pass.prepare(located, &tree.map(|tree| tree.upstream_of(located)).unwrap_or_default());
    let operation =
        Operation::Read { outputs: outputs.clone(), generation: pass.environments[state_id].generation.clone() };
    pass.add_run(state_id, &located.entry.name, operation, source.clone(), None);
}

/// Keeps the id while the plans that have not been started have the code and the changes that it was given for.
pub(super) fn renew_offer(pass: &mut PassState) {
    let members = members::of(pass);
    if members.iter().any(ProjectStatus::is_planning) {
        return;
    }
    let fresh: BTreeMap<StateId, PlanRef> =
        members.iter().filter_map(|member| member.desired.state_id.clone().zip(offered(member))).collect();
    let kept = pass.subject_state.plan_set.clone().filter(|old| {
        // A close ends some plans, and the rest are still those that were read.
        let is_accounted_for = |(state_id, was): (&StateId, &PlanRef)| {
            fresh.contains_key(state_id) || pass.was_started(state_id, &was.run) || pass.facts.is_closed()
        };
        fresh
            .iter()
            .all(|(state_id, new)| old.plans.get(state_id).is_some_and(|was| stands_for(pass, state_id, new, was)))
            && old.plans.iter().all(is_accounted_for)
    });
    if kept.is_none() {
        remember_offer(pass);
    }
    pass.subject_state.plan_set = match kept {
        Some(mut plan_set) => {
            plan_set.plans.retain(|state_id, was| pass.was_started(state_id, &was.run));
            plan_set.plans.extend(fresh);
            Some(plan_set).filter(|plan_set| !plan_set.plans.is_empty())
        }
        None if fresh.is_empty() => None,
        None => Some(PlanSet { id: PlanId(pass.new_id(8)), plans: fresh, posted: None, overridden: BTreeMap::new() }),
    };
}

/// Notes the plans of an id that is about to go, for the next report to compare with.
fn remember_offer(pass: &mut PassState) {
    let Some(plan_set) = pass.subject_state.plan_set.clone() else { return };
    for (state_id, PlanRef { run, .. }) in plan_set.plans {
        let is_whole =
            pass.run(&state_id, &run).and_then(|plan| plan.as_plan()).is_some_and(|operation| !operation.is_partial());
        if pass.was_started(&state_id, &run) {
            pass.subject_state.previous.remove(&state_id);
        } else if is_whole && plan_set.posted.is_some() {
            pass.subject_state.previous.insert(state_id, run);
        }
    }
}

pub(super) fn offered(member: &ProjectStatus) -> Option<PlanRef> {
    let (plan, ..) = member.offered()?;
    let failures = plan.policy_failure().map(|verdict| Digest::of(&(&verdict.failures, &verdict.error)));
    Some(PlanRef { run: plan.id.clone(), digest: plan.changes_digest()?, failures, guarded: member.guarded })
}

/// Whether whoever read one plan has thereby read a state's present one.
pub(super) fn stands_for(pass: &PassState, state_id: &StateId, new: &PlanRef, read: &PlanRef) -> bool {
    let was_asked_for = pass.last_plan(state_id).is_some_and(|plan| plan.requested_by.is_some());
    let has_its_changes = read.digest == new.digest || pass.facts.refined.contains(&new.run);
    let warns_alike = read.failures == new.failures && (read.guarded || !new.guarded);
    let has_its_code = pass
        .run(state_id, &read.run)
        .zip(pass.run(state_id, &new.run))
        .is_some_and(|(read, new)| has_same_code(read, new));
    read.run == new.run
        || (has_its_changes && has_its_code && warns_alike && !was_asked_for && !pass.was_started(state_id, &read.run))
}

/// Whether two plans are of the same files and settings. A remote module is in neither, but its commands are.
pub(super) fn has_same_code(one: &Run, other: &Run) -> bool {
    let inputs = |plan: &Run| plan.as_plan().map(|operation| operation.inputs.clone());
    (&one.source.archive, &one.source.steps, one.commands())
        == (&other.source.archive, &other.source.steps, other.commands())
        && inputs(one) == inputs(other)
}

/// Records that the forge now shows the offer. A bare `apply`, and an apply after the merge, are
/// held against this.
pub fn note_posted(facts: &Facts, subject_state: &mut SubjectState, posted: Posted) {
    let head = facts.pull().map(|pull| &pull.head).or(facts.base.as_ref().map(|base| &base.commit));
    let (Some(plan_set), Some(head)) = (&mut subject_state.plan_set, head) else { return };
    plan_set.posted.get_or_insert(posted);
    let digests: BTreeMap<_, _> =
        plan_set.plans.iter().map(|(state_id, offered)| (state_id.clone(), offered.digest.clone())).collect();
    let guarded: BTreeSet<_> =
        plan_set.plans.iter().filter(|(_, offered)| offered.guarded).map(|(state_id, _)| state_id.clone()).collect();
    match &mut subject_state.shown {
        _ if facts.is_closed() => {}
        Some(shown) if shown.head == *head => (shown.last, shown.guarded) = (digests, guarded),
        shown => *shown = Some(Shown { head: head.clone(), first: digests.clone(), last: digests, guarded }),
    }
}
