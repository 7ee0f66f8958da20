//! `furrow unlock` frees the pull request's own locks. `furrow unlock --state` frees a backend's lock.

use super::reply::Reply;
use super::{Call, Next, names};
use crate::decide::desired::Pass;
use crate::decide::lifecycle::Environment;
use crate::decide::pass_state::PassState;
use crate::decide::scheduling::start_maintenance;
use crate::model::{CommandState, Operation, StateLock};

/// Also gives up on the runs of an unreachable replica.
pub(super) fn run(pass: &mut Pass, call: &Call) -> Reply {
    let unreachable: Vec<_> =
        pass.all_runs().filter(|run| pass.is_unreachable(run) && call.selects_run(run)).cloned().collect();
    let held = pass.held_locks().into_iter().filter_map(|state_id| pass.environments.get(&state_id).cloned());
    let environments: Vec<Environment> = held.filter(|environment| call.selects(environment)).collect();
    if environments.is_empty() && unreachable.is_empty() {
        let holder = pass.projects().iter().find_map(|project| pass.other_holder(project.desired.state_id.as_ref()?));
        return Reply::NoLock { holder };
    }
    let mut writers = environments.iter().filter_map(|environment| environment.writer.as_ref());
    if writers.any(|writer| !unreachable.iter().any(|run| run.id == *writer)) {
        return Reply::BusyToUnlock;
    }
    for run in &unreachable {
        pass.unreachable_runs.remove(&run.id);
        pass.writes.abandoned.push(run.id.clone());
        pass.audit(call.actor(), "abandon", Some(&run.state_id));
    }
    let runs_made = pass.subject_state.runs_made;
    for Environment { state_id, .. } in &environments {
        pass.locks.remove(state_id);
        pass.subject_state.unlocked.insert(state_id.clone(), runs_made);
        pass.edit(state_id, |environment| environment.waits_for = None);
        pass.audit(call.actor(), "unlock", Some(state_id));
    }
    Reply::Unlocked {
        unlocked: names(&environments),
        abandoned: unreachable.iter().map(|run| run.project.clone()).collect(),
    }
}

/// Frees only a lock that a crashed run of furrow's was seen to have left.
pub(super) fn force(pass: &mut Pass, call: &Call, id: &str) -> Next {
    let known = pass.runs.keys().filter_map(|state_id| pass.environments.get(state_id)).filter(|own| call.selects(own));
    let locked: Vec<_> = known.filter_map(|own| Some((own, own.state_lock.as_ref()?))).collect();
    let state_id = match locked.iter().find(|(_, lock)| lock.id == id) {
        Some((environment, _)) if environment.writer.is_some() => return Next::NotYet,
        Some((environment, _)) => environment.state_id.clone(),
        None => {
            let ours = locked.first().map(|(_, lock)| StateLock::clone(lock));
            return Next::Reply(Reply::NotOurStateLock { typed: id.to_owned(), ours });
        }
    };
    match start_maintenance(pass, &state_id, Operation::ForceUnlock(id.to_owned()), call.actor(), Some(call.request.id))
    {
        Ok(()) => Next::Wait(CommandState::Unlocking),
        Err(refusal) => Next::Reply(Reply::ForceUnlockRefused(refusal)),
    }
}

pub(super) fn conclude(pass: &PassState, call: &Call) -> Next {
    match pass.all_runs().find(|run| run.requested_by == Some(call.request.id)) {
        Some(run) if run.is_active() => Next::NotYet,
        run => Next::Reply(Reply::ForceUnlockEnded(run.cloned())),
    }
}
