//! Which commit each preview is known to match, for the pipelines that wait to test it.
//!
//! The commit last applied does not tell: a push that leaves a project's inputs alone applies nothing.

use super::draft::PassState;
use super::members::ProjectStatus;

pub(super) fn note(pass: &mut PassState, members: &[ProjectStatus]) {
    let head = pass.facts.open_head();
    for state_id in pass.owned_state_ids() {
        let is_in_place = members.iter().any(|member| member.is(&state_id) && member.is_in_place());
        pass.edit(&state_id, |environment| {
            environment.serves = head.filter(|_| is_in_place && environment.takes_room()).cloned();
        });
    }
}
