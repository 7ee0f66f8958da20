//! Which commit each preview is known to match, for the pipelines that wait to test it.
//!
//! The commit last applied does not tell: a push that leaves a project's inputs alone applies nothing.

use super::draft::Draft;
use super::members::Member;

pub(super) fn note(draft: &mut Draft, members: &[Member]) {
    let head = draft.facts.open_head();
    for address in draft.kept_addresses() {
        let is_in_place = members.iter().any(|member| member.is(&address) && member.is_in_place());
        draft.edit(&address, |environment| {
            environment.serves = head.filter(|_| is_in_place && environment.takes_room()).cloned();
        });
    }
}
