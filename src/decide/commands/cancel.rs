//! `furrow cancel`: interrupts what is running, and withdraws what has yet to start.

use std::collections::BTreeSet;

use super::reply::Reply;
use super::{Call, Commands, Next};
use crate::command::Verb;
use crate::decide::desired::Pass;
use crate::decide::lifecycle::{Environment, TeardownReason};
use crate::decide::pass_state::PassState;
use crate::decide::scheduling::PlanRequests;
use crate::model::{CommandState, StateId};

pub(super) fn run(pass: &mut Pass, call: &Call, commands: &mut Commands) -> Reply {
    let withdrew = withdraw_commands(pass, call, commands) | withdraw_plans(pass, call, &mut commands.plan_requests);
    let runs: Vec<_> = pass.all_runs().filter(|run| run.is_active() && call.selects_run(run)).cloned().collect();
    if runs.is_empty() {
        return Reply::NothingRunning { withdrew };
    }
    pass.writes.cancelled.extend(runs.iter().map(|run| run.id.clone()));
    pass.subject_state.halted.extend(runs.iter().map(|run| run.id.clone()));
    Reply::Cancelling(BTreeSet::from_iter(runs.iter().map(|run| run.project.clone())).into_iter().collect())
}

/// Stops what earlier commands have yet to start. Returns whether there were any.
fn withdraw_commands(pass: &PassState, call: &Call, commands: &mut Commands) -> bool {
    let mut withdrew = false;
    commands.take_up(|_, earlier, verb| {
        let next = match earlier.request.state.clone() {
            _ if earlier.request.id >= call.request.id => return Next::NotYet,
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

/// Stops the plans that this pass was asked for, and the destroys that wait for their turn or for a retry.
fn withdraw_plans(pass: &mut Pass, call: &Call, requests: &mut PlanRequests) -> bool {
    let requested = requests.len();
    requests.retain(|state_id, _| is_spared(pass, call, state_id));
    let waiting = call.owned(pass, |environment| {
        environment.teardown().is_some_and(|teardown| {
            let was_asked_for = teardown.reason == TeardownReason::Asked
                || teardown.since == pass.facts.now
                || teardown.source.is_some();
            was_asked_for || teardown.retry_at.is_some()
        })
    });
    waiting.iter().for_each(|environment| pass.edit(&environment.state_id, Environment::pause_teardown));
    requests.len() < requested || !waiting.is_empty()
}

fn is_spared(pass: &PassState, call: &Call, state_id: &StateId) -> bool {
    pass.environments.get(state_id).is_some_and(|environment| !call.selects(environment))
}
