//! What goes on for a pull request that furrow cannot read, as when its repository is deleted or over a limit.
//!
//! Its previews still expire, and the teardowns that a rule approves still run: those need only the store.
//! No command is read and nothing is said, so all else is left to the operator.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::draft::PassState;
use super::{Facts, ProjectTree, Review, approvals, lifecycle, members, planning, upkeep};
use crate::model::{Digest, Records, RepoSettings, Subject, TeardownReason, Writes};

#[derive(Clone, Copy)]
pub enum Why {
    Deleted,
    OverLimit { is_closed: bool },
}

/// Returns the writes, and when time alone will change them.
pub fn decide(
    subject: &Subject,
    policy: &RepoSettings,
    records: Records,
    why: Why,
    (now, seed): (Timestamp, Digest),
) -> (Writes, Option<Timestamp>) {
    let Some(commit) = records.environments.values().find_map(|own| Some(own.source.as_ref()?.commit.clone())) else {
        return (Writes::default(), None);
    };
    let mut default = ProjectTree::new(&subject.repo, None, "", &commit, Vec::new());
    default.sound = false;
    let facts = Facts {
        now,
        seed,
        subject: subject.clone(),
        settings: policy.clone(),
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
    let mut pass = PassState::new(&facts, records);
    let own = pass.owned_state_ids();
    for state_id in &own {
        pass.edit(state_id, |environment| match why {
            _ if !environment.is_ephemeral() => {}
            Why::OverLimit { is_closed: true } => lifecycle::end(environment, TeardownReason::Closed, now),
            Why::OverLimit { .. } | Why::Deleted => upkeep::expire(environment, now),
        });
    }
    // Until then the forge may only be slow to show it, and the plans under way are left alone.
    if pass.kept().any(|environment| environment.is_ephemeral() && environment.teardown.is_some()) {
        upkeep::settle(&mut pass);
        planning::start_runs(&mut pass, &BTreeMap::new());
        planning::renew_offer(&mut pass);
        let holds = approvals::by_rule(&mut pass);
        let members = members::of(&pass);
        upkeep::tidy(&mut pass, &members, &holds);
    }
    let waits_for = match why {
        Why::Deleted => "the operator: the forge no longer has its pull request",
        Why::OverLimit { .. } => "the operator: its repository is over a limit",
    };
    for state_id in &own {
        pass.edit(state_id, |environment| {
            let is_ready = environment.writer.is_none();
            environment.waits_for = is_ready.then(|| waits_for.into());
        });
    }
    let again = upkeep::next_timer(&pass);
    (pass.into_writes(), again)
}
