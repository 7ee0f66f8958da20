//! Starts the plans and cleanups that are needed, and names the set of plans once it is whole.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::draft::Draft;
use super::gate::Chore;
use super::inputs::Reading;
use super::members::{self, Member, Progress};
use super::ownership::Fit;
use super::target::{Before, Target};
use super::wants::Goal;
use super::{Facts, lifecycle, proofs};
use crate::command::Scope;
use crate::model::{
    Actor, Address, CommentId, Digest, FindingKind, Memory, Offer, Offered, PlanId, PlanTask, Posted, Purpose, Recipe,
    Run, RunId, Shown, StateHome, Task,
};

/// Fresh plans that a writer asked for, by state.
pub(super) type Asks = BTreeMap<Address, (CommentId, Scope)>;

pub(super) fn start_runs(draft: &mut Draft, asks: &Asks) {
    let members = members::of(draft);
    let mut current = Vec::new();
    let mut readings = BTreeMap::new();
    for member in &members {
        let Some(address) = &member.want.address else { continue };
        let ask = asks.get(address);
        match (&member.want.goal, &member.progress) {
            (_, Progress::Applying(_)) => {}
            (Goal::Plan(target), progress) if ask.is_some() || matches!(progress, Progress::Needed) => {
                current.push(start_plan(draft, member, address, target, ask));
            }
            (Goal::Plan(_), _) => current.extend(draft.last_plan(address).map(|plan| plan.id.clone())),
            (Goal::Read(needed), _) => {
                readings.extend(needed.iter().filter_map(|reading| Some((reading.site.address()?, reading))))
            }
            (Goal::Cleanup, Progress::Needed) if lifecycle::teardown_recipe(&draft.environments[address]).is_some() => {
                draft.start_chore(address, Chore::Cleanup, Actor::Rule, None).ok();
            }
            _ => {}
        }
    }
    for (address, reading) in readings {
        start_read(draft, address, reading);
    }
    // An apply can go stale while it waits for a worker.
    let is_stale = |run: &&Rc<Run>| {
        let target = members.iter().find(|member| member.is(&run.address)).and_then(|member| member.want.target());
        run.is_active()
            && run.apply_task().is_some_and(|apply| Some(&apply.planned.basis) != target.map(|target| &target.basis))
    };
    draft.writes.withdrawn = draft.runs.values().flatten().filter(is_stale).map(|run| run.id.clone()).collect();
    let superseded = draft
        .runs
        .values()
        .flatten()
        .filter(|run| run.is_active() && run.plan_task().is_some() && !current.contains(&run.id));
    draft.writes.cancelled.extend(superseded.map(|run| run.id.clone()).collect::<Vec<_>>());
}

fn start_plan(
    draft: &mut Draft,
    member: &Member,
    address: &Address,
    target: &Target,
    ask: Option<&(CommentId, Scope)>,
) -> RunId {
    target.site.iter().for_each(|site| draft.prepare(site, &target.upstream));
    draft.sources.extend(target.before.as_ref().and_then(|before| before.checkout.clone()));
    if target.policies.as_ref().is_some_and(|policies| policies.source.is_some()) {
        draft.sources.extend(draft.facts.default.common.policies.clone());
    }
    let scope = ask.map(|(_, scope)| scope.clone()).unwrap_or_default();
    let recipe =
        match target.before.as_ref().filter(|before| scope.destroy && has_stranded_objects(draft, address, before)) {
            Some(before) => {
                Recipe { source: before.source.clone(), var_files: before.var_files.clone(), ..target.recipe.clone() }
            }
            None => target.recipe.clone(),
        };
    let environment = &draft.environments[address];
    let undo = match &target.fit {
        Some(Fit::Narrow(undo)) if ask.is_none() => Some(undo.clone()),
        _ => None,
    };
    // The second plan of a take-back answers whoever asked for the first.
    let order = ask.map(|(order, _)| *order).or(undo.as_ref().and_then(|_| draft.last_plan(address)?.order));
    let task = PlanTask {
        undo,
        purpose: target.purpose,
        destroy: target.destroy || scope.destroy,
        targets: scope.targets,
        replaces: scope.replaces,
        inputs: target
            .site
            .as_ref()
            .map(|site| site.root.inputs.clone())
            .filter(|_| target.purpose != Purpose::Teardown),
        basis: target.basis.clone(),
        generation: environment.generation.clone(),
        before: target.before.as_ref().map(|before| before.source.clone()),
        ignore_findings: target.rules.ignore_findings.clone(),
        policies: target.policies.clone(),
        // The lock on a kept state ends with its process.
        probes_lock: environment.casualty.is_some() && recipe.home != StateHome::Kept,
    };
    draft.add_run(address, &member.want.project, Task::Plan(task), recipe, order).id.clone()
}

/// Whether the state has objects whose provider only the earlier source configures, so that no
/// other source can destroy them.
fn has_stranded_objects(draft: &Draft, address: &Address, before: &Before) -> bool {
    draft.last_plan(address).is_some_and(|plan| {
        let was_such_a_destroy =
            plan.recipe.source == before.source && plan.plan_task().is_some_and(PlanTask::is_partial);
        proofs::has(plan, FindingKind::MissingProvider) || was_such_a_destroy
    })
}

fn start_read(draft: &mut Draft, address: &Address, Reading { site, recipe, outputs }: &Reading) {
    let tip = draft.facts.merged_tree().or(draft.facts.base.as_ref());
    draft.prepare(site, &tip.map(|tip| tip.upstream_of(site)).unwrap_or_default());
    let task = Task::Read { outputs: outputs.clone(), generation: draft.environments[address].generation.clone() };
    draft.add_run(address, &site.entry.name, task, recipe.clone(), None);
}

/// Keeps the id while the plans that have not been started have the code and the changes that it was given for.
pub(super) fn renew_offer(draft: &mut Draft) {
    let members = members::of(draft);
    if members.iter().any(Member::is_planning) {
        return;
    }
    let fresh: BTreeMap<Address, Offered> =
        members.iter().filter_map(|member| member.want.address.clone().zip(offered(member))).collect();
    let kept = draft.memory.offer.clone().filter(|old| {
        // A close ends some plans, and the rest are still those that were read.
        let is_accounted_for = |(address, was): (&Address, &Offered)| {
            fresh.contains_key(address) || draft.was_started(address, &was.run) || draft.facts.is_closed()
        };
        fresh
            .iter()
            .all(|(address, new)| old.plans.get(address).is_some_and(|was| stands_for(draft, address, new, was)))
            && old.plans.iter().all(is_accounted_for)
    });
    if kept.is_none() {
        remember_offer(draft);
    }
    draft.memory.offer = match kept {
        Some(mut offer) => {
            offer.plans.retain(|address, was| draft.was_started(address, &was.run));
            offer.plans.extend(fresh);
            Some(offer).filter(|offer| !offer.plans.is_empty())
        }
        None if fresh.is_empty() => None,
        None => Some(Offer { id: PlanId(draft.new_id(8)), plans: fresh, posted: None, overridden: BTreeMap::new() }),
    };
}

/// Notes the plans of an id that is about to go, for the next report to compare with.
fn remember_offer(draft: &mut Draft) {
    let Some(offer) = draft.memory.offer.clone() else { return };
    for (address, Offered { run, .. }) in offer.plans {
        let is_whole =
            draft.run(&address, &run).and_then(|plan| plan.plan_task()).is_some_and(|task| !task.is_partial());
        if draft.was_started(&address, &run) {
            draft.memory.previous.remove(&address);
        } else if is_whole && offer.posted.is_some() {
            draft.memory.previous.insert(address, run);
        }
    }
}

pub(super) fn offered(member: &Member) -> Option<Offered> {
    let (plan, ..) = member.offered()?;
    let failures = plan.policy_failure().map(|verdict| Digest::of(&(&verdict.failures, &verdict.error)));
    Some(Offered { run: plan.id.clone(), digest: plan.fingerprint()?, failures, guarded: member.guarded })
}

/// Whether whoever read one plan has thereby read a state's present one.
pub(super) fn stands_for(draft: &Draft, address: &Address, new: &Offered, read: &Offered) -> bool {
    let was_asked_for = draft.last_plan(address).is_some_and(|plan| plan.order.is_some());
    let has_its_changes = read.digest == new.digest || draft.facts.refined.contains(&new.run);
    let warns_alike = read.failures == new.failures && (read.guarded || !new.guarded);
    let has_its_code = draft
        .run(address, &read.run)
        .zip(draft.run(address, &new.run))
        .is_some_and(|(read, new)| has_same_code(read, new));
    read.run == new.run
        || (has_its_changes && has_its_code && warns_alike && !was_asked_for && !draft.was_started(address, &read.run))
}

/// Whether two plans are of the same files and settings. A remote module is in neither, but its commands are.
pub(super) fn has_same_code(one: &Run, other: &Run) -> bool {
    let inputs = |plan: &Run| plan.plan_task().map(|task| task.inputs.clone());
    (&one.recipe.source, &one.recipe.steps, one.commands())
        == (&other.recipe.source, &other.recipe.steps, other.commands())
        && inputs(one) == inputs(other)
}

/// Records that the forge now shows the offer. A bare `apply`, and an apply after the merge, are
/// held against this.
pub fn note_posted(facts: &Facts, memory: &mut Memory, posted: Posted) {
    let head = facts.pull().map(|pull| &pull.head).or(facts.base.as_ref().map(|base| &base.commit));
    let (Some(offer), Some(head)) = (&mut memory.offer, head) else { return };
    offer.posted.get_or_insert(posted);
    let digests: BTreeMap<_, _> =
        offer.plans.iter().map(|(address, offered)| (address.clone(), offered.digest.clone())).collect();
    let guarded: BTreeSet<_> =
        offer.plans.iter().filter(|(_, offered)| offered.guarded).map(|(address, _)| address.clone()).collect();
    match &mut memory.shown {
        _ if facts.is_closed() => {}
        Some(shown) if shown.head == *head => (shown.last, shown.guarded) = (digests, guarded),
        shown => *shown = Some(Shown { head: head.clone(), first: digests.clone(), last: digests, guarded }),
    }
}
