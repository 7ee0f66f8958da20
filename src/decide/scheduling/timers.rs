//! What the clock sets off: drift checks, expiries and retries.

use jiff::Timestamp;

use crate::decide::desired::Pass;
use crate::decide::pass_state::PassState;
use crate::model::{Period, Topic};

/// Makes a drift issue's last plan stale once `drift_interval` has passed.
pub fn check_drift_when_due(pass: &mut Pass) {
    let facts = pass.facts;
    let (Topic::Drift(_), Some(interval)) = (&facts.subject.topic, facts.settings.drift_interval) else { return };
    // A check that takes longer than the interval must be reported before the next one replaces it.
    let is_idle = !pass.is_busy() && !pass.subject_state.was_busy;
    if is_idle && pass.subject_state.checked_at.is_none_or(|at| at + interval <= facts.now) {
        pass.subject_state.checked_at = Some(facts.now);
        pass.subject_state.read_outputs_again();
    }
}

/// When time alone will next change the decision.
pub fn next_timer(pass: &PassState) -> Option<Timestamp> {
    let of_environments = pass.owned().flat_map(|environment| {
        [
            environment.expires_at(),
            environment.expiry_warning_at(),
            environment.teardown().and_then(|teardown| teardown.retry_at),
        ]
    });
    let drift_check = pass
        .subject_state
        .checked_at
        .zip(pass.facts.settings.drift_interval)
        .filter(|_| !pass.is_busy())
        .map(|(at, interval)| (at + interval).max(pass.facts.now + Period::seconds(1)));
    let is_known =
        matches!(&pass.facts.subject.topic, Topic::Drift(state_id) if pass.facts.default.at(state_id).is_some());
    of_environments.chain([drift_check.filter(|_| is_known)]).flatten().filter(|at| *at > pass.facts.now).min()
}
