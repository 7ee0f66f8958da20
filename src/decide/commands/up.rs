//! `furrow up`: plans to bring a parked preview back.

use super::reply::Reply;
use super::{Call, Next};
use crate::command::Scope;
use crate::decide::desired::Pass;
use crate::decide::lifecycle::TeardownReason;
use crate::model::CommandState;

pub(super) fn run(pass: &mut Pass, call: &Call) -> Next {
    let facts = pass.facts;
    let environments = call.owned(pass, |environment| match environment.teardown() {
        None => environment.is_parked(),
        Some(teardown) if teardown.reason.parks() => true,
        // A teardown that failed half way may need an apply, say of `force_destroy`, to get any further.
        Some(teardown) => {
            teardown.reason != TeardownReason::Operator
                && teardown.failures > 0
                && facts.in_merge(&environment.state_id).is_some()
        }
    });
    if environments.is_empty() {
        return Next::Reply(Reply::NothingParked);
    }
    if environments.iter().any(|environment| environment.writer.is_some()) {
        return Next::NotYet;
    }
    for environment in &environments {
        pass.edit(&environment.state_id, |environment| environment.unpark(facts.now));
        call.request_plan(pass, &environment.state_id, Scope::default());
    }
    Next::Wait(CommandState::Planning)
}
