//! `furrow extend`: puts off a preview's expiry.

use super::Call;
use super::reply::Reply;
use crate::decide::desired::Pass;
use crate::decide::lifecycle::{Environment, TeardownReason};
use crate::model::Period;

pub(super) fn run(pass: &mut Pass, call: &Call, period: Period) -> Reply {
    let is_in_time = |environment: &Environment| {
        environment.teardown().is_none_or(|teardown| teardown.reason == TeardownReason::Expired && !teardown.started)
    };
    let mut extended = Vec::new();
    for environment in call.owned(pass, is_in_time) {
        let Some(until) = environment.expires_at().map(|at| at.max(pass.facts.now) + period) else { continue };
        pass.edit(&environment.state_id, |environment| {
            environment.extended_until = Some(until);
            environment.call_off(TeardownReason::Expired);
        });
        extended.push((environment.project, until));
    }
    Reply::Extended(extended)
}
