//! The commands that stop or free something: `cancel`, `unlock` and `unlock --state`.

use std::collections::BTreeSet;

use super::{Reply, is_selected, names};
use crate::command::{self, Selector, Verb};
use crate::decide::draft::PassState;
use crate::decide::gate::Chore;
use crate::decide::planning::Asks;
use crate::decide::speech::{self, list};
use crate::decide::{lifecycle, members};
use crate::model::{Actor, CommandRequest, CommandState, Environment, Run, TeardownReason};
use crate::report::markdown::code;

/// Stops what earlier commands have yet to start. Returns whether there was any.
fn withdraw_commands(pass: &mut PassState, cancel: &CommandRequest, selector: &Selector) -> bool {
    let mut withdrew = false;
    for request in pass.commands.clone().into_iter().filter(|request| request.id < cancel.id) {
        match (request.state, command::parse(&request.lines).map(|command| command.verb)) {
            (CommandState::New, Ok(Verb::Apply { .. })) => {
                pass.answer(request.id, "**Not applied:** `furrow cancel` came before it had started.".into())
            }
            (CommandState::New, _) => {
                pass.answer(request.id, "**Not done:** `furrow cancel` came before it had started.".into())
            }
            (CommandState::Applying { id, mut state_ids, approved }, _) => {
                state_ids.retain(|state_id| {
                    let is_spared = pass.environments.get(state_id).is_some_and(|own| !is_selected(selector, own));
                    is_spared || pass.runs_on(state_id).any(|run| run.requested_by == Some(request.id))
                });
                pass.advance(request.id, CommandState::Applying { id, state_ids, approved });
            }
            _ => continue,
        }
        withdrew = true;
    }
    withdrew
}

/// Stops the plans that were asked for a moment ago, and the destroys that wait for their turn or for a retry.
fn withdraw_plans(pass: &mut PassState, selector: &Selector, asks: &mut Asks) -> bool {
    let asked = asks.len();
    asks.retain(|state_id, _| pass.environments.get(state_id).is_some_and(|own| !is_selected(selector, own)));
    let goes_on_by_itself = |environment: &&Environment| {
        environment.teardown.as_ref().is_some_and(|teardown| {
            let is_asked_for = teardown.cause == TeardownReason::Asked
                || teardown.since == pass.facts.now
                || teardown.source.is_some();
            is_asked_for || teardown.retry_at.is_some()
        })
    };
    let teardown = pass.kept().filter(|environment| is_selected(selector, environment)).filter(goes_on_by_itself);
    let state_ids: Vec<_> = teardown.map(|environment| environment.state_id.clone()).collect();
    state_ids.iter().for_each(|state_id| pass.edit(state_id, lifecycle::halt));
    asks.len() < asked || !state_ids.is_empty()
}

pub(super) fn cancel(pass: &mut PassState, request: &CommandRequest, selector: &Selector, asks: &mut Asks) -> String {
    let withdrew = withdraw_commands(pass, request, selector) | withdraw_plans(pass, selector, asks);
    let active = pass.runs.values().flatten().filter(|run| run.is_active() && is_of(selector, run));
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
        pass.writes.cancelled.push(run.id.clone());
        pass.subject_state.halted.insert(run.id.clone());
    }
    let projects: BTreeSet<&str> = runs.iter().map(|run| run.project.as_str()).collect();
    format!(
        "Cancelling {}. The engine is interrupted once, and gets time to save its state. To start again, comment \
         `furrow plan`.",
        list(projects)
    )
}

fn is_of(selector: &Selector, run: &Run) -> bool {
    selector.selects(&run.project, &run.source.dir, &run.source.workspace)
}

pub(super) fn unlock(pass: &mut PassState, actor: &Actor, selector: &Selector) -> String {
    let runs = pass.runs.values().flatten();
    let silent: Vec<_> = runs.filter(|run| pass.is_silent(run) && is_of(selector, run)).cloned().collect();
    let held = pass.held_locks().into_iter().filter_map(|state_id| pass.environments.get(&state_id).cloned());
    let environments: Vec<Environment> = held.filter(|environment| is_selected(selector, environment)).collect();
    if environments.is_empty() && silent.is_empty() {
        let holder = members::of(pass).iter().find_map(|member| pass.other_holder(member.desired.state_id.as_ref()?));
        let pointer = holder
            .map(|holder| format!(" The lock is held by {}: comment `furrow unlock` there.", pass.facts.link(holder)));
        return format!("There is no lock here to free.{}", pointer.unwrap_or_default());
    }
    let mut writers = environments.iter().filter_map(|environment| environment.writer.as_ref());
    if writers.any(|writer| !silent.iter().any(|run| run.id == *writer)) {
        return "Not unlocked: an apply is running. Comment `furrow unlock` again once it has finished.".into();
    }
    for run in &silent {
        pass.writes.abandoned.push(run.id.clone());
        pass.audit(actor.clone(), "abandon", &run.state_id);
    }
    for environment in &environments {
        pass.locks.remove(&environment.state_id);
        pass.subject_state.unlocked.insert(environment.state_id.clone(), pass.subject_state.runs_made);
        pass.edit(&environment.state_id, |environment| environment.waits_for = None);
        pass.audit(actor.clone(), "unlock", &environment.state_id);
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
pub(super) fn unlock_state(pass: &mut PassState, request: &CommandRequest, selector: &Selector, id: &str) -> Reply {
    let own = pass.runs.keys().filter_map(|state_id| pass.environments.get(state_id));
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
    let (chore, actor) = (Chore::ForceUnlock(id.to_owned()), Actor::Person(request.author.clone()));
    match pass.start_chore(&environment.state_id, chore, actor, Some(request.id)) {
        Ok(()) => Reply::Later(CommandState::Unlocking),
        Err(refusal) => Reply::Now(format!("Not unlocked: {refusal}. Ask whoever runs furrow.")),
    }
}

pub(super) fn conclude_unlock(pass: &PassState, request: &CommandRequest) -> Reply {
    match pass.runs.values().flatten().find(|run| run.requested_by == Some(request.id)) {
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
