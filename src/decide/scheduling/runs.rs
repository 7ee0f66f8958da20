//! Queues the plans, inspections, reads and cleanups that are needed, and cancels those that no longer are.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::decide::desired::ownership::RollbackScope;
use crate::decide::desired::{
    Before, Goal, Inspecting, Pass, Phase, PlanSpec, ProjectStatus, Reading, any_planning, proofs,
};
use crate::decide::gate::{self, NewRun, Refusal};
use crate::decide::lifecycle::Environment;
use crate::decide::pass_state::PassState;
use crate::model::{
    Actor, CommentId, Digest, FindingKind, LocatedProject, Operation, PlanOperation, Purpose, Question, Run, RunId,
    StateId, StateStorage, Topic,
};

pub fn start_runs(pass: &mut Pass) {
    let projects = pass.projects();
    let mut current = BTreeSet::new();
    let mut readings = BTreeMap::new();
    for project in projects.iter() {
        if let Goal::Inspect(inspecting) = &project.desired.goal {
            start_inspection(pass, project, inspecting);
        }
        let Some(state_id) = &project.desired.state_id else { continue };
        let needs_a_plan = pass.plan_requests.contains_key(state_id) || matches!(project.phase, Phase::Needed);
        match (&project.desired.goal, &project.phase) {
            (_, Phase::Applying(_)) => {}
            (Goal::Plan(spec), _) if needs_a_plan => _ = current.insert(start_plan(pass, project, state_id, spec)),
            (Goal::Plan(_), Phase::AwaitsTurn) => {}
            (Goal::Plan(_), _) => current.extend(pass.last_plan(state_id).map(|plan| plan.id.clone())),
            (Goal::Read(needed), _) => {
                readings.extend(needed.iter().filter_map(|reading| Some((reading.located.state_id()?, reading))))
            }
            (Goal::Cleanup, Phase::Needed) if pass.environments[state_id].teardown_source().is_some() => {
                // A refusal is in the audit trail, and the next pass asks again.
                start_maintenance(pass, state_id, pass.environments[state_id].cleanup(), Actor::Rule, None).ok();
            }
            _ => {}
        }
    }
    for (state_id, reading) in readings {
        start_read(pass, state_id, reading);
    }
    // An apply can go stale while it waits for a worker.
    let is_stale = |run: &&Rc<Run>| {
        let spec = || projects.iter().find(|project| project.is(&run.state_id))?.desired.spec();
        let apply = run.as_apply().filter(|_| run.is_active());
        apply.is_some_and(|apply| Some(&apply.planned.fingerprint) != spec().map(|spec| &spec.fingerprint))
    };
    pass.writes.withdrawn = pass.all_runs().filter(is_stale).map(|run| run.id.clone()).collect();
    let superseded =
        pass.all_runs().filter(|run| run.is_active() && run.as_plan().is_some() && !current.contains(&run.id));
    let superseded: Vec<_> = superseded.map(|run| run.id.clone()).collect();
    pass.writes.cancelled.extend(superseded);
}

/// For when the approved `state_ids` will not all be applied after all. Returns whether any plan had waited for that.
pub fn start_put_off_plans(pass: &mut Pass, state_ids: &[StateId]) -> bool {
    if !pass.projects().iter().any(|project| matches!(project.phase, Phase::AwaitsTurn)) {
        return false;
    }
    state_ids.iter().for_each(|state_id| _ = pass.approved.remove(state_id));
    let projects = pass.projects();
    for project in projects.iter().filter(|project| matches!(project.phase, Phase::Needed)) {
        if let Some((state_id, spec)) = project.desired.state_id.as_ref().zip(project.desired.spec()) {
            start_plan(pass, project, state_id, spec);
        }
    }
    any_planning(&projects)
}

fn start_plan(pass: &mut Pass, project: &ProjectStatus, state_id: &StateId, spec: &PlanSpec) -> RunId {
    spec.located.iter().for_each(|located| prepare(pass, located));
    pass.writes.checkouts.extend(spec.checkout.clone());
    pass.writes.checkouts.extend(spec.before.as_ref().and_then(|before| before.checkout.clone()));
    if spec.policies.as_ref().is_some_and(|policies| policies.source.is_some()) {
        let policies = pass.facts.default.common.policies.clone();
        pass.writes.checkouts.extend(policies);
    }
    let (asked, scope) = pass.plan_requests.get(state_id).cloned().unzip();
    let scope = scope.unwrap_or_default();
    let mut source = spec.source.clone();
    let before = spec.before.as_ref();
    if let Some(before) = before.filter(|before| scope.destroy && has_stranded_objects(pass, state_id, before)) {
        // What the engine shows of the earlier source says nothing of this one.
        (source.archive, source.key) = (before.source.clone(), None);
        source.var_files = before.var_files.clone();
    }
    let environment = &pass.environments[state_id];
    let rollback = match &spec.rollback_scope {
        Some(RollbackScope::Narrow(rollback)) if asked.is_none() => Some(rollback.clone()),
        _ => None,
    };
    // The narrowed plan of a rollback belongs to the command that asked for the first plan.
    let request = asked.or(rollback.as_ref().and_then(|_| pass.last_plan(state_id)?.requested_by));
    let root = spec.located.as_ref().map(|located| &located.root).filter(|_| spec.purpose != Purpose::Teardown);
    let operation = PlanOperation {
        rollback,
        purpose: spec.purpose,
        destroy: spec.destroy || scope.destroy,
        targets: scope.targets,
        replaces: scope.replaces,
        refresh: scope.refresh,
        ignore_findings: ignored_findings(pass, state_id, spec, scope.edit.is_some()),
        edit: scope.edit,
        inputs: root.map(|root| root.inputs.clone()),
        server_inputs: (pass.facts.server_inputs)(&spec.source, &project.desired.name),
        fingerprint: spec.fingerprint.clone(),
        generation: environment.generation.clone(),
        before: before.map(|before| before.source.clone()),
        policies: spec.policies.clone(),
        // The lock on a local state ends with its process.
        probes_lock: environment.crashed_run.is_some() && source.storage != StateStorage::Local,
        needs_lineage: environment.lineage().is_none() && source.storage != StateStorage::Local && !source.ephemeral,
    };
    let plan = NewRun::read_only(Operation::Plan(operation), source);
    pass.queue(state_id, &project.desired.name, plan, request).id.clone()
}

fn ignored_findings(pass: &PassState, state_id: &StateId, spec: &PlanSpec, has_edit: bool) -> BTreeSet<FindingKind> {
    // A fix is proven on the real state, and the plan after an edit is not made from that.
    if has_edit {
        return FindingKind::ALL.into();
    }
    // What such a plan deletes may be the lock holder's unmerged work, which a fix must not take over.
    let of_others = pass.other_holder(state_id).map(|_| [FindingKind::Rename, FindingKind::MovedAcrossRoots]);
    spec.rules.ignore_findings.iter().copied().chain(of_others.into_iter().flatten()).collect()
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

fn start_inspection(pass: &mut Pass, project: &ProjectStatus, Inspecting { id, source, checkout, .. }: &Inspecting) {
    let asked = pass.plan_requests.get(id).map(|(comment, _)| *comment);
    if matches!(project.phase, Phase::Needed) || asked.is_some() {
        pass.writes.checkouts.push(checkout.clone());
        let inspection = NewRun::read_only(Operation::Inspect(Question::State), source.clone());
        pass.queue(id, &project.desired.name, inspection, asked);
    }
}

/// Wakes the branches whose inspections a plan may have to wait for. Returns whether there are any.
pub fn wake_awaited_branches(pass: &mut Pass) -> bool {
    let (facts, is_planning) = (pass.facts, any_planning(&pass.projects()));
    let awaited = facts.awaited_branches(Question::State).chain(facts.awaited_branches(Question::Reads));
    let topics: Vec<_> = awaited.filter(|_| is_planning).map(|tree| Topic::Branch(tree.branch.clone())).collect();
    pass.writes.wake.extend(topics.iter().cloned());
    !topics.is_empty()
}

fn start_read(pass: &mut Pass, state_id: &StateId, Reading { located, source, checkout, outputs }: &Reading) {
    pass.writes.checkouts.push(checkout.clone());
    prepare(pass, located);
    let operation =
        Operation::ReadOutputs { outputs: outputs.clone(), generation: pass.environments[state_id].generation.clone() };
    pass.queue(state_id, &located.entry.name, NewRun::read_only(operation, source.clone()), None);
}

/// Creates a project's record. It must exist before the first run that may create the workspace.
pub(super) fn prepare(pass: &mut Pass, located: &LocatedProject) {
    let facts = pass.facts;
    let Some(location) = located.location.as_ref().ok().filter(|own| !pass.environments.contains_key(&own.state_id))
    else {
        return;
    };
    let rules = facts.default.rules_for(located);
    let branch =
        facts.base.as_ref().filter(|base| !located.entry.ephemeral && base.branch == facts.default.branch_of(&rules));
    let mut environment = Environment::new(&facts.subject, located, location, rules, &facts.seed, facts.now);
    environment.tracked = branch.filter(|base| base.at(&location.state_id).is_some()).map(|base| base.branch.clone());
    environment.depends_on = located.upstream.to_vec();
    pass.environments.insert(location.state_id.clone(), environment);
}

/// Submits a cleanup or a state command to the gate, and queues it if it is allowed.
pub fn start_maintenance(
    pass: &mut Pass,
    state_id: &StateId,
    operation: Operation,
    actor: Actor,
    requested_by: Option<CommentId>,
) -> Result<(), Refusal> {
    let (key, environment) = (Digest(pass.new_id(32)), pass.environments[state_id].clone());
    let applies_allowed = pass.facts.settings.apply;
    let new = gate::allow_maintenance(operation, &environment, applies_allowed, (actor, key), &mut pass.writes.audit)?;
    let run = pass.queue(state_id, &environment.project, new, requested_by);
    pass.edit(state_id, |environment| environment.start_run(&run, None));
    Ok(())
}
