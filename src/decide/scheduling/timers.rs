//! What happens on a timer: drift checks, expiries and retries.

use jiff::Timestamp;

use crate::decide::desired::Pass;
use crate::decide::pass_state::PassState;
use crate::model::{Merge, Period, Topic};

/// The seconds after the forge first put a merge off at which it is asked again.
const MERGE_RETRIES: [u64; 6] = [2, 5, 10, 20, 60, 180];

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

/// When the next expiry, warning, retry or drift check is due.
pub fn next_timer(pass: &PassState, awaits_mergeability: bool) -> Option<Timestamp> {
    let of_environments = pass.owned().flat_map(|environment| {
        let retry_at = environment.teardown().and_then(|teardown| teardown.retry_at);
        [environment.expires_at(), environment.expiry_warning_at(), retry_at]
    });
    let facts = pass.facts;
    let has_project = matches!(&facts.subject.topic, Topic::Drift(state_id) if facts.default.at(state_id).is_some());
    let last_check = pass.subject_state.checked_at.filter(|_| has_project && !pass.is_busy());
    let next_check = last_check.zip(facts.settings.drift_interval).map(|(at, interval)| at + interval);
    let next_check = next_check.map(|at| at.max(facts.now + Period::seconds(1)));
    // A forge sends no webhook once it has worked out whether a new head can merge.
    let is_new = facts.pull().is_some_and(|pull| pull.updated_at + Period::seconds(120) > facts.now);
    let ask_again = (awaits_mergeability && is_new).then(|| facts.now + Period::seconds(3));
    // Nor when it has taken in the statuses that a merge needs.
    let merge_again = match pass.subject_state.automerge.as_ref().and_then(|intended| intended.answer.as_ref()) {
        Some((Merge::NotYet(_), since)) => {
            MERGE_RETRIES.into_iter().map(|wait| *since + Period::seconds(wait)).find(|at| *at > facts.now)
        }
        _ => None,
    };
    of_environments.chain([next_check, ask_again, merge_again]).flatten().filter(|at| *at > facts.now).min()
}
