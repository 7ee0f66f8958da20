//! The commands that stop or free something: `cancel`, `unlock` and `unlock --state`.

use std::collections::BTreeSet;

use super::{Reply, is_selected, names};
use crate::command::{self, Selector, Verb};
use crate::decide::draft::Draft;
use crate::decide::gate::Chore;
use crate::decide::planning::Asks;
use crate::decide::speech::{self, list};
use crate::decide::{lifecycle, members};
use crate::model::{Actor, Cause, Environment, Order, Run, Stage};
use crate::report::markdown::code;

/// Stops what earlier commands have yet to start. Returns whether there was any.
fn withdraw_commands(draft: &mut Draft, cancel: &Order, selector: &Selector) -> bool {
    let mut withdrew = false;
    for order in draft.orders.clone().into_iter().filter(|order| order.id < cancel.id) {
        match (order.stage, command::parse(&order.lines).map(|command| command.verb)) {
            (Stage::New, Ok(Verb::Apply { .. })) => {
                draft.answer(order.id, "**Not applied:** `furrow cancel` came before it had started.".into())
            }
            (Stage::New, _) => {
                draft.answer(order.id, "**Not done:** `furrow cancel` came before it had started.".into())
            }
            (Stage::Applying { id, mut addresses, approved }, _) => {
                addresses.retain(|address| {
                    let is_spared = draft.environments.get(address).is_some_and(|own| !is_selected(selector, own));
                    is_spared || draft.runs_on(address).any(|run| run.order == Some(order.id))
                });
                draft.advance(order.id, Stage::Applying { id, addresses, approved });
            }
            _ => continue,
        }
        withdrew = true;
    }
    withdrew
}

/// Stops the plans that were asked for a moment ago, and the destroys that wait for their turn or for a retry.
fn withdraw_plans(draft: &mut Draft, selector: &Selector, asks: &mut Asks) -> bool {
    let asked = asks.len();
    asks.retain(|address, _| draft.environments.get(address).is_some_and(|own| !is_selected(selector, own)));
    let goes_on_by_itself = |environment: &&Environment| {
        environment.ending.as_ref().is_some_and(|ending| {
            let is_asked_for =
                ending.cause == Cause::Asked || ending.since == draft.facts.now || ending.recipe.is_some();
            is_asked_for || ending.retry_at.is_some()
        })
    };
    let ending = draft.kept().filter(|environment| is_selected(selector, environment)).filter(goes_on_by_itself);
    let addresses: Vec<_> = ending.map(|environment| environment.address.clone()).collect();
    addresses.iter().for_each(|address| draft.edit(address, lifecycle::halt));
    asks.len() < asked || !addresses.is_empty()
}

pub(super) fn cancel(draft: &mut Draft, order: &Order, selector: &Selector, asks: &mut Asks) -> String {
    let withdrew = withdraw_commands(draft, order, selector) | withdraw_plans(draft, selector, asks);
    let active = draft.runs.values().flatten().filter(|run| run.is_active() && is_of(selector, run));
    let runs: Vec<_> = active.cloned().collect();
    if runs.is_empty() {
        let so = if withdrew {
            "and what was approved will not start, nor will a destroy that was waiting"
        } else {
            "so there is nothing to cancel"
        };
        return format!("Nothing is running here, {so}.");
    }
    for run in &runs {
        draft.writes.cancelled.push(run.id.clone());
        draft.memory.halted.insert(run.id.clone());
    }
    let projects: BTreeSet<&str> = runs.iter().map(|run| run.project.as_str()).collect();
    format!(
        "Cancelling {}. The engine is interrupted once, and gets time to save its state. To start again, comment \
         `furrow plan`.",
        list(projects)
    )
}

fn is_of(selector: &Selector, run: &Run) -> bool {
    selector.selects(&run.project, &run.recipe.dir, &run.recipe.workspace)
}

pub(super) fn unlock(draft: &mut Draft, actor: &Actor, selector: &Selector) -> String {
    let runs = draft.runs.values().flatten();
    let silent: Vec<_> = runs.filter(|run| draft.is_silent(run) && is_of(selector, run)).cloned().collect();
    let held = draft.held_locks().into_iter().filter_map(|address| draft.environments.get(&address).cloned());
    let environments: Vec<Environment> = held.filter(|environment| is_selected(selector, environment)).collect();
    if environments.is_empty() && silent.is_empty() {
        let holder = members::of(draft).iter().find_map(|member| draft.other_holder(member.want.address.as_ref()?));
        let pointer = holder
            .map(|holder| format!(" The lock is held by {}: comment `furrow unlock` there.", draft.facts.link(holder)));
        return format!("There is no lock here to free.{}", pointer.unwrap_or_default());
    }
    let mut writers = environments.iter().filter_map(|environment| environment.writer.as_ref());
    if writers.any(|writer| !silent.iter().any(|run| run.id == *writer)) {
        return "Not unlocked: an apply is running. Comment `furrow unlock` again once it has finished.".into();
    }
    for run in &silent {
        draft.writes.abandoned.push(run.id.clone());
        draft.audit(actor.clone(), "abandon", &run.address);
    }
    for environment in &environments {
        draft.locks.remove(&environment.address);
        draft.memory.unlocked.insert(environment.address.clone(), draft.memory.runs_made);
        draft.edit(&environment.address, |environment| environment.waits_for = None);
        draft.audit(actor.clone(), "unlock", &environment.address);
    }
    let unlocked = (!environments.is_empty()).then(|| {
        format!(
            "Unlocked {}. What was applied from here stays in place until another apply undoes it.",
            names(&environments)
        )
    });
    let given_up = (!silent.is_empty()).then(|| {
        let projects = list(silent.iter().map(|run| run.project.as_str()));
        format!(
            "The silent run on {projects} now counts as interrupted. It is not run again, and a fresh plan follows."
        )
    });
    speech::paragraphs(unlocked.into_iter().chain(given_up))
}

/// Frees a backend's lock, but only one that a dead run of furrow's was seen to have left.
pub(super) fn unlock_state(draft: &mut Draft, order: &Order, selector: &Selector, id: &str) -> Reply {
    let own = draft.runs.keys().filter_map(|address| draft.environments.get(address));
    let locked: Vec<_> =
        own.filter(|own| is_selected(selector, own)).filter_map(|own| Some((own, own.state_lock.as_ref()?))).collect();
    let found = locked.iter().find(|(_, lock)| lock.id == id);
    let Some(environment) = found.map(|(own, _)| Environment::clone(own)) else {
        let remedy = locked.first().map_or_else(
            || {
                "Another's lock is for its holder to free, or for the operator. To look again, comment `furrow plan`."
                    .into()
            },
            |(_, lock)| speech::notes::state_locked(lock),
        );
        return Reply::Now(format!(
            "Not unlocked: {} is not a lock that a run of furrow's left here. {remedy}",
            code(id)
        ));
    };
    if environment.writer.is_some() {
        return Reply::NotYet;
    }
    let (chore, actor) = (Chore::ForceUnlock(id.to_owned()), Actor::Person(order.author.clone()));
    match draft.start_chore(&environment.address, chore, actor, Some(order.id)) {
        Ok(()) => Reply::Later(Stage::Unlocking),
        Err(refusal) => Reply::Now(format!("Not unlocked: {refusal}. Ask whoever runs furrow.")),
    }
}

pub(super) fn conclude_unlock(draft: &Draft, order: &Order) -> Reply {
    match draft.runs.values().flatten().find(|run| run.order == Some(order.id)) {
        Some(run) if run.is_active() => Reply::NotYet,
        Some(run) if run.succeeded() => {
            Reply::Now(format!("Unlocked the state of {}. The report gets a fresh plan for it.", code(&run.project)))
        }
        failed => Reply::Now(speech::paragraphs([
            "The state could not be unlocked. To see whether it still is locked, comment `furrow plan`.".into(),
            failed.map(|run| speech::errors(run)).unwrap_or_default(),
        ])),
    }
}
