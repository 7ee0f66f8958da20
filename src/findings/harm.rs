//! Compares a project's plan with and without a fix that was made for another project.

use std::collections::{HashMap, HashSet};

use super::changes::{destroys, object_changes, old_address};
use crate::model::Obstacle;
use crate::plan::{Action, Address, Change, Kind, Plan, Secrets};

/// How many addresses an obstacle names.
pub const NAMED: usize = 4;

/// Fails if `fixed` does anything that `now` does not, apart from moves. `removed` are the instances whose items have
/// left their list, which the fix is meant to delete. `imported` are those that it is meant to import.
pub fn check(
    now: Option<&Plan>,
    fixed: &Plan,
    [removed, imported]: [&HashSet<&str>; 2],
    secrets: &Secrets,
) -> Result<(), Obstacle> {
    let changes = || now.into_iter().flat_map(|plan| plan.changes.iter());
    let by_old_address: HashMap<&str, &Change> =
        changes().filter(|change| change.deposed.is_none()).map(|change| (old_address(change).text, change)).collect();
    let (before, after) = (now.map(Plan::counts).unwrap_or_default(), fixed.counts());
    // Keyed by its item, an instance that was rewritten in place is one deletion and one creation.
    let room = if removed.is_empty() { 0 } else { after.delete.saturating_sub(before.delete) };
    let creates_more = after.create > before.create + room;
    let is_worse = |change: &&Change| {
        let old = old_address(change);
        let was = by_old_address.get(old.text);
        let was_one_of = |actions: &[Action]| was.is_some_and(|was| actions.contains(&was.action));
        match &change.action {
            _ if imported.contains(change.address.as_str()) => false,
            _ if change.import_id.is_some() && was.is_none_or(|was| was.import_id.is_none()) => true,
            Action::NoOp => false,
            _ if change.kind == Kind::Output => was.is_none(),
            Action::Create => creates_more && !was_one_of(&[Action::Create]),
            Action::Update => !was_one_of(&[Action::Update]) && !was.is_some_and(|was| destroys(was)),
            Action::Delete => !was_one_of(&[Action::Delete]) && !is_within(&old, removed),
            Action::Forget => !was_one_of(&[Action::Delete, Action::Forget]),
            action if action.is_replacement() => !was.is_some_and(|was| destroys(was)),
            action => !was_one_of(std::slice::from_ref(action)),
        }
    };
    let outputs = fixed.changes.iter().filter(|change| change.kind == Kind::Output);
    let worse = object_changes(fixed).chain(outputs).filter(is_worse).take(NAMED);
    let worse: Vec<String> = worse.map(|change| secrets.redact(&change.address)).collect();
    if worse.is_empty() { Ok(()) } else { Err(Obstacle::Harms(worse)) }
}

fn is_within(address: &Address, instances: &HashSet<&str>) -> bool {
    address.prefixes().any(|outer| instances.contains(outer))
}
