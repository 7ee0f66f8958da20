//! Starts the plans and cleanups that are needed, and names the set of plans once it is whole.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::draft::Draft;
use super::members::{self, Member, Progress};
use super::wants::{Goal, Target};
use super::{Facts, lifecycle};
use crate::command::Scope;
use crate::model::{
    Actor, Address, CommentId, Memory, Offer, Offered, PlanId, PlanTask, Posted, Purpose, Run, RunId, Shown, Task,
};

/// Fresh plans that a writer asked for, by state.
pub(super) type Asks = BTreeMap<Address, (CommentId, Scope)>;

pub(super) fn start_runs(draft: &mut Draft, asks: &Asks) {
    let members = members::of(draft);
    let mut current = Vec::new();
    for member in &members {
        let Some(address) = &member.want.address else { continue };
        let ask = asks.get(address);
        match (&member.want.goal, &member.progress) {
            (_, Progress::Applying(_)) => {}
            (Goal::Plan(target), progress) if ask.is_some() || matches!(progress, Progress::Needed) => {
                current.push(start_plan(draft, member, address, target, ask));
            }
            (Goal::Plan(_), _) => current.extend(draft.last_plan(address).map(|plan| plan.id.clone())),
            (Goal::Cleanup, Progress::Needed) => start_cleanup(draft, address),
            _ => {}
        }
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
    let facts = draft.facts;
    // The record comes first, since the plan makes the workspace.
    if let Some((site, location)) = target.site.as_ref().and_then(|site| Some((site, site.location.as_ref().ok()?))) {
        draft.sources.push(site.root.checkout.clone());
        if !draft.environments.contains_key(address) {
            let generation = RunId(draft.new_id(20));
            let mut environment = lifecycle::begin(
                &facts.subject.repo,
                site,
                location,
                facts.number(),
                target.rules.clone(),
                generation,
                facts.now,
            );
            let home = facts
                .base
                .as_ref()
                .filter(|base| !site.entry.ephemeral && base.branch == facts.default.branch_of(&target.rules));
            environment.tracked = home.filter(|base| base.at(address).is_some()).map(|base| base.branch.clone());
            environment.depends_on = target.upstream.clone();
            draft.environments.insert(address.clone(), environment);
        }
    }
    let scope = ask.map(|(_, scope)| scope.clone()).unwrap_or_default();
    let task = PlanTask {
        before: None,
        ignore_findings: Default::default(),
        policies: None,
        probes_lock: false,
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
        generation: draft.environments[address].generation.clone(),
    };
    let order = ask.map(|(order, _)| *order);
    draft.add_run(address, &member.want.project, Task::Plan(task), target.recipe.clone(), order).id.clone()
}

fn start_cleanup(draft: &mut Draft, address: &Address) {
    let environment = draft.environments[address].clone();
    if let Some(recipe) = lifecycle::teardown_recipe(&environment) {
        let task = Task::Cleanup { delete_state: environment.rules.delete_state };
        let run = draft.add_run(address, &environment.project, task, recipe.clone(), None);
        draft.edit(address, |environment| lifecycle::start(environment, &run));
        draft.audit(Actor::Rule, "cleanup", address);
    }
}

/// Keeps the id while the plans that have not been started have the changes that it was given for.
pub(super) fn renew_offer(draft: &mut Draft) {
    let members = members::of(draft);
    if members.iter().any(Member::is_planning) {
        return;
    }
    let ready = members.iter().filter_map(Member::offered).map(|(plan, ..)| plan);
    let fresh: BTreeMap<Address, Offered> = ready
        .clone()
        .filter_map(|plan| {
            Some((plan.address.clone(), Offered { run: plan.id.clone(), digest: plan.changes()?.digest.clone() }))
        })
        .collect();
    let kept = draft.memory.offer.clone().filter(|old| {
        let is_the_same = |address: &Address, was: &Offered, new: &Offered| {
            let was_asked_for = ready.clone().any(|plan| plan.id == new.run && plan.order.is_some());
            was.run == new.run || (was.digest == new.digest && !was_asked_for && !draft.was_started(address, &was.run))
        };
        // A close ends some plans, and the rest are still those that were read.
        let is_accounted_for = |(address, was): (&Address, &Offered)| {
            fresh.contains_key(address) || draft.was_started(address, &was.run) || draft.facts.is_closed()
        };
        fresh.iter().all(|(address, new)| old.plans.get(address).is_some_and(|was| is_the_same(address, was, new)))
            && old.plans.iter().all(is_accounted_for)
    });
    draft.memory.offer = match kept {
        Some(mut offer) => {
            offer.plans.retain(|address, was| draft.was_started(address, &was.run));
            offer.plans.extend(fresh);
            Some(offer).filter(|offer| !offer.plans.is_empty())
        }
        None if fresh.is_empty() => None,
        None => Some(Offer { id: PlanId(draft.new_id(8)), plans: fresh, posted: None }),
    };
}

/// Records that the forge now shows the offer. A bare `apply`, and an apply after the merge, are
/// held against this.
pub fn note_posted(facts: &Facts, memory: &mut Memory, posted: Posted) {
    let head = facts.pull().map(|pull| &pull.head).or(facts.base.as_ref().map(|base| &base.commit));
    let (Some(offer), Some(head)) = (&mut memory.offer, head) else { return };
    offer.posted.get_or_insert(posted);
    let digests: BTreeMap<_, _> =
        offer.plans.iter().map(|(address, offered)| (address.clone(), offered.digest.clone())).collect();
    match &mut memory.shown {
        _ if facts.is_closed() => {}
        Some(shown) if shown.head == *head => shown.last = digests,
        shown => *shown = Some(Shown { head: head.clone(), first: digests.clone(), last: digests }),
    }
}
