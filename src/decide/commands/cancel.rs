//! `furrow cancel`: interrupts what is running, and withdraws what has yet to start.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::reply::Reply;
use super::{Call, Commands, Next};
use crate::command::Verb;
use crate::decide::desired::Pass;
use crate::decide::lifecycle::{Environment, TeardownReason};
use crate::decide::pass_state::PassState;
use crate::model::{CommandState, StateId};

pub(super) fn run(pass: &mut Pass, call: &Call, commands: &mut Commands) -> Reply {
    let withdrew = withdraw_commands(pass, call, commands) | withdraw_plans(pass, call);
    let was_to_merge = pass.subject_state.automerge.take().is_some();
    let runs: Vec<_> = pass.all_runs().filter(|run| run.is_active() && call.selects_run(run)).cloned().collect();
    if runs.is_empty() {
        return if was_to_merge && !withdrew { Reply::MergeCalledOff } else { Reply::NothingRunning { withdrew } };
    }
    pass.writes.cancelled.extend(runs.iter().map(|run| run.id.clone()));
    pass.subject_state.cancelled_by_writer.extend(runs.iter().map(|run| run.id.clone()));
    let known = pass.subject_state.cancelled_by_writer.clone();
    pass.subject_state.cancellers.retain(|id, _| known.contains(id));
    for run in &runs {
        pass.subject_state.cancellers.insert(run.id.clone(), call.request.author.clone());
        let entry = pass.audit(call.actor(), "cancel", Some(&run.state_id));
        (entry.run, entry.plan_run) = (Some(run.id.clone()), run.as_apply().map(|apply| apply.plan.clone()));
    }
    Reply::Cancelling(runs.iter().map(|run| run.project.clone()).sorted().dedup().collect())
}

/// Withdraws the work that earlier commands have not started yet. Returns whether there was any.
fn withdraw_commands(pass: &PassState, call: &Call, commands: &mut Commands) -> bool {
    let mut withdrew = false;
    commands.for_each_pending(|_, earlier, verb| {
        let next = match earlier.request.state.clone() {
            _ if call.precedes_or_is(pass.facts, earlier.request.id) => return Next::NotYet,
            CommandState::New => Next::Reply(Reply::Withdrawn { was_apply: matches!(verb, Verb::Apply { .. }) }),
            CommandState::Applying { id, mut state_ids, approved } => {
                state_ids.retain(|state_id| {
                    is_spared(pass, call, state_id)
                        || pass.runs_on(state_id).any(|run| run.requested_by == Some(earlier.request.id))
                });
                Next::Wait(CommandState::Applying { id, state_ids, approved })
            }
            _ => return Next::NotYet,
        };
        withdrew = true;
        next
    });
    withdrew
}

/// Withdraws the plans requested in this pass, and pauses the teardowns that wait for their turn or for a retry.
fn withdraw_plans(pass: &mut Pass, call: &Call) -> bool {
    let (spared, withdrawn): (BTreeMap<_, _>, _) =
        std::mem::take(&mut pass.plan_requests).into_iter().partition(|(state_id, _)| is_spared(pass, call, state_id));
    pass.plan_requests = spared;
    let waiting = call.owned(pass, |environment| {
        environment.teardown().is_some_and(|teardown| {
            let was_asked_for = teardown.reason == TeardownReason::Asked
                || teardown.since == pass.facts.now
                || teardown.source.is_some();
            was_asked_for || teardown.retry_at.is_some()
        })
    });
    waiting.iter().for_each(|environment| pass.edit(&environment.state_id, Environment::pause_teardown));
    !withdrawn.is_empty() || !waiting.is_empty()
}

fn is_spared(pass: &PassState, call: &Call, state_id: &StateId) -> bool {
    pass.environments.get(state_id).is_some_and(|environment| !call.selects(environment))
}
