//! Which previews wait to be asked for, and which checks a project waits for.
//!
//! These keys only hold a plan back. So they count if either the default branch or the pull request has them.

use std::collections::BTreeSet;

use crate::decide::facts::{Facts, ProjectTree};
use crate::decide::pass_state::PassState;
use crate::model::{LocatedProject, Rules};

/// The default branch's come first.
fn both_rules<'a>(facts: &'a Facts, located: &'a LocatedProject) -> impl Iterator<Item = &'a Rules> {
    facts.default.ruling_entry(located).into_iter().chain([&*located.entry]).map(|entry| &entry.rules)
}

pub fn is_on_request(facts: &Facts, located: &LocatedProject) -> bool {
    located.entry.ephemeral && both_rules(facts, located).any(|rules| rules.on_request)
}

pub fn label<'a>(facts: &'a Facts, located: &'a LocatedProject) -> Option<&'a String> {
    both_rules(facts, located).find_map(|rules| rules.label.as_ref())
}

/// The names in its `wait_for` that have not passed on the head.
pub fn pending_checks(pass: &PassState, located: &LocatedProject) -> BTreeSet<String> {
    let names = both_rules(pass.facts, located).flat_map(|rules| &rules.wait_for);
    names.filter(|name| !pass.subject_state.passed_checks.contains(*name)).cloned().collect()
}

pub fn previews(tree: &ProjectTree) -> impl Iterator<Item = &LocatedProject> {
    tree.located.iter().filter(|located| located.entry.ephemeral)
}

/// `label` is in lower case.
pub fn with_label<'a>(facts: &Facts, tree: &'a ProjectTree, label: &str) -> Vec<&'a LocatedProject> {
    previews(tree).filter(|it| self::label(facts, it).is_some_and(|own| own.to_lowercase() == label)).collect()
}

pub fn is_changed(facts: &Facts, located: &LocatedProject) -> bool {
    facts.base.as_ref().is_none_or(|base| !base.has_unchanged(located))
}

/// Those of a label's previews that it starts: the ones that the pull request changes, or the only one.
fn meant<'a>(facts: &Facts, mut candidates: Vec<&'a LocatedProject>) -> Vec<&'a LocatedProject> {
    if candidates.len() > 1 {
        candidates.retain(|located| is_changed(facts, located));
    }
    candidates
}

/// The previews that a writer has asked for by comment or by label.
pub fn requested<'a>(pass: &PassState, tree: &'a ProjectTree) -> Vec<&'a LocatedProject> {
    let (facts, asked) = (pass.facts, &pass.subject_state);
    let by_label = asked.labels.iter().flat_map(|label| meant(facts, with_label(facts, tree, label)));
    by_label.chain(asked.requested.iter().filter_map(|name| tree.named(name))).filter(|it| it.entry.ephemeral).collect()
}

/// The names of the previews that are not planned until someone asks, for them or for a preview that they depend on.
pub fn dormant<'a>(pass: &PassState, tree: &'a ProjectTree) -> BTreeSet<&'a str> {
    let requested = requested(pass, tree);
    let mut started: BTreeSet<&str> = tree.ancestors(requested.iter().copied()).into_keys().collect();
    started.extend(requested.iter().map(|located| located.entry.name.as_str()));
    // One that is live goes on following pushes, even if it got `on_request` later.
    let is_live = |located: &LocatedProject| {
        let environment = located.state_id().and_then(|state_id| pass.environments.get(state_id));
        environment.is_some_and(|environment| environment.is_live() || environment.is_parked())
    };
    let waiting = previews(tree).filter(|it| !started.contains(it.entry.name.as_str()) && !is_live(it));
    let (unasked, others): (Vec<_>, Vec<_>) = waiting.partition(|located| is_on_request(pass.facts, located));
    let unasked: BTreeSet<&str> = unasked.iter().map(|located| located.entry.name.as_str()).collect();
    let needs_one = |it: &&LocatedProject| tree.ancestors([*it]).keys().any(|name| unasked.contains(name));
    let dependants = others.into_iter().filter(|_| !unasked.is_empty()).filter(needs_one);
    dependants.map(|located| located.entry.name.as_str()).chain(unasked.iter().copied()).collect()
}
