//! `furrow forget`: gives up a teardown that cannot finish, or else the objects that an apply left outside the state.

use super::reply::Reply;
use super::{Call, names};
use crate::decide::desired::Pass;
use crate::decide::lifecycle::Environment;

pub(super) fn run(pass: &mut Pass, call: &Call) -> Reply {
    let mut environments = call.owned(pass, Environment::is_tearing_down);
    let is_teardown = !environments.is_empty();
    if !is_teardown {
        let known = pass.runs.keys().filter_map(|state_id| pass.environments.get(state_id));
        environments.extend(
            known.filter(|own| call.selects(own) && !own.leaks.is_empty() && own.teardown().is_none()).cloned(),
        );
    }
    if environments.is_empty() {
        return Reply::NothingToForget;
    }
    // Several teardowns may be waiting for one that is stuck, so the command must say which.
    if environments.len() > 1 && call.selector.is_all() {
        return Reply::ForgetNeedsOneProject(names(&environments));
    }
    if is_teardown && environments.iter().any(|environment| environment.writer.is_some()) {
        return Reply::BusyToForget;
    }
    for Environment { state_id, .. } in &environments {
        pass.audit(call.actor(), "forget", Some(state_id));
        if is_teardown {
            pass.environments.remove(state_id);
        } else {
            pass.edit(state_id, |environment| environment.leaks.clear());
        }
    }
    if is_teardown { Reply::Forgotten(environments) } else { Reply::LeaksForgotten(environments) }
}
