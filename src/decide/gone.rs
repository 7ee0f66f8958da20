//! What goes on for a pull request that furrow cannot read, as when its repository is deleted or over a limit.
//!
//! Its previews still expire, and the teardowns that a rule approves still run: those need only the store.
//! No command is read and nothing is said, so all else is left to the operator.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::draft::Draft;
use super::{Facts, Review, Tip, approvals, lifecycle, members, planning, upkeep};
use crate::model::{Cause, Digest, Policy, Records, Subject, Writes};

#[derive(Clone, Copy)]
pub enum Why {
    Deleted,
    OverLimit { is_closed: bool },
}

/// Returns the writes, and when time alone will change them.
pub fn decide(
    subject: &Subject,
    policy: &Policy,
    records: Records,
    why: Why,
    (now, seed): (Timestamp, Digest),
) -> (Writes, Option<Timestamp>) {
    let Some(commit) = records.environments.values().find_map(|own| Some(own.recipe.as_ref()?.commit.clone())) else {
        return (Writes::default(), None);
    };
    let mut default = Tip::new(&subject.repo, None, "", &commit, Vec::new());
    default.sound = false;
    let facts = Facts {
        now,
        seed,
        subject: subject.clone(),
        policy: policy.clone(),
        sigil: '#',
        pull: None,
        default,
        base: None,
        proposed: None,
        writers: BTreeSet::new(),
        rights_unread: None,
        review: Review::UNREAD,
        memberships: BTreeSet::new(),
        pushed: BTreeMap::new(),
        refined: BTreeSet::new(),
        pushed_a_script: false,
    };
    let mut draft = Draft::new(&facts, records);
    let own = draft.kept_addresses();
    for address in &own {
        draft.edit(address, |environment| match why {
            _ if !environment.is_ephemeral() => {}
            Why::OverLimit { is_closed: true } => lifecycle::end(environment, Cause::Closed, now),
            Why::OverLimit { .. } | Why::Deleted => upkeep::expire(environment, now),
        });
    }
    // Until then the forge may only be slow to show it, and the plans under way are left alone.
    if draft.kept().any(|environment| environment.is_ephemeral() && environment.ending.is_some()) {
        upkeep::settle(&mut draft);
        planning::start_runs(&mut draft, &BTreeMap::new());
        planning::renew_offer(&mut draft);
        let holds = approvals::by_rule(&mut draft);
        let members = members::of(&draft);
        upkeep::tidy(&mut draft, &members, &holds);
    }
    let waits_for = match why {
        Why::Deleted => "the operator: the forge no longer has its pull request",
        Why::OverLimit { .. } => "the operator: its repository is over a limit",
    };
    for address in &own {
        draft.edit(address, |environment| {
            let is_ready = environment.writer.is_none();
            environment.waits_for = is_ready.then(|| waits_for.into());
        });
    }
    let again = upkeep::next_timer(&draft);
    (draft.into_writes(), again)
}
