//! Follows the labels that start and stop previews, and the checks that plans wait for.

use std::collections::BTreeSet;

use crate::decide::desired::{Pass, previews};
use crate::decide::facts::{Labeller, ProjectTree};
use crate::decide::lifecycle::TeardownReason;
use crate::model::{Actor, CheckState, LocatedProject};

pub fn follow_checks(pass: &mut Pass) {
    let facts = pass.facts;
    let passed = facts.awaited_checks().into_iter().filter(|name| facts.checks.get(*name) == Some(&CheckState::Passed));
    pass.subject_state.passed_checks.extend(passed.cloned());
}

/// Acts on a label when it comes or goes. A preview that lacks its label may have been started by `furrow up`.
pub fn follow_labels(pass: &mut Pass) {
    let facts = pass.facts;
    let Some(pull) = facts.pull().filter(|_| facts.is_open()) else { return };
    let tree = facts.merged_tree().unwrap_or(&facts.default);
    let present: BTreeSet<String> = pull.labels.iter().map(|label| label.to_lowercase()).collect();
    for label in &pass.subject_state.labels - &present {
        pass.subject_state.labels.remove(&label);
        stop(pass, tree, previews::with_label(facts, tree, &label));
    }
    for (label, labeller) in &facts.labellers {
        let Labeller::Writer(user) = labeller else { continue };
        pass.subject_state.labels.insert(label.clone());
        pass.audit(Actor::Person(user.clone()), "up", None);
        restart(pass, tree, previews::with_label(facts, tree, label));
    }
}

/// Brings previews that are parked, or about to be torn down for want of their label, back with all that they need.
pub fn restart(pass: &mut Pass, tree: &ProjectTree, asked: Vec<&LocatedProject>) {
    let needed = tree.ancestors(asked.iter().copied()).into_keys().filter_map(|name| tree.named(name));
    let now = pass.facts.now;
    for located in asked.iter().copied().chain(needed).filter(|located| located.entry.ephemeral) {
        located.state_id().into_iter().for_each(|state_id| {
            pass.edit(state_id, |environment| {
                environment.call_off(TeardownReason::Unlabelled);
                if environment.is_parked() {
                    environment.unpark(now);
                }
            })
        });
    }
}

/// Tears previews down, with those that depend on them and those that were there only for them.
fn stop(pass: &mut Pass, tree: &ProjectTree, unlabelled: Vec<&LocatedProject>) {
    let facts = pass.facts;
    let mut stopped: BTreeSet<&str> = unlabelled.iter().map(|located| located.entry.name.as_str()).collect();
    let needs_one = |it: &&LocatedProject| tree.ancestors([*it]).keys().any(|name| stopped.contains(name));
    let dependants = Vec::from_iter(previews::previews(tree).filter(needs_one));
    stopped.extend(dependants.iter().map(|located| located.entry.name.as_str()));
    pass.subject_state.requested.retain(|name| !stopped.contains(name.as_str()));

    let requested = previews::requested(pass, tree);
    let is_wanted = |located: &&LocatedProject| {
        let is_changed = previews::is_changed(facts, located);
        let is_requested = requested.iter().any(|other| other.entry.name == located.entry.name);
        !stopped.contains(located.entry.name.as_str())
            && (is_requested || (is_changed && !previews::is_on_request(facts, located)))
    };
    let wanted = Vec::from_iter(previews::previews(tree).filter(is_wanted));
    let mut spared: BTreeSet<&str> = tree.ancestors(wanted.iter().copied()).into_keys().collect();
    spared.extend(wanted.iter().map(|located| located.entry.name.as_str()));
    stopped.extend(tree.ancestors(unlabelled).into_keys().filter(|name| !spared.contains(name)));

    let stopped = stopped.into_iter().filter_map(|name| tree.named(name)).filter(|located| located.entry.ephemeral);
    for state_id in stopped.filter_map(LocatedProject::state_id) {
        pass.edit(state_id, |environment| {
            if environment.pull == facts.number() {
                environment.tear_down(TeardownReason::Unlabelled, facts.now);
            }
        });
    }
}
