//! Filters on a plan's changes that several detectors use.

use std::collections::HashMap;
use std::sync::Arc;

use crate::plan::{Action, Address, Change, Kind, Plan};

/// The changes to managed objects, without deposed ones.
pub fn object_changes(plan: &Plan) -> impl Iterator<Item = &Change> {
    plan.changes.iter().filter(|change| change.kind == Kind::Resource && change.deposed.is_none())
}

pub fn with_action(plan: &Plan, action: Action) -> impl Iterator<Item = &Change> {
    object_changes(plan).filter(move |change| change.action == action)
}

/// Whether the plan deletes or replaces an object.
pub fn destroys(change: &Change) -> bool {
    change.action == Action::Delete || change.action.is_replacement()
}

/// The object's address in the state, before any `moved` block.
pub fn old_address(change: &Change) -> Address<'_> {
    Address::parse(change.previous_address.as_ref().unwrap_or(&change.address))
}

/// Whether the plan updates or replaces an object, so that its address has values before and after.
pub fn updates_or_replaces(change: &Change) -> bool {
    change.action == Action::Update || change.action.is_replacement()
}

/// Whether `fixed` deletes or replaces fewer objects than `now`.
pub fn destroys_less(now: &Plan, fixed: &Plan) -> bool {
    let [before, after] = [now, fixed].map(Plan::counts).map(|counts| counts.delete + counts.replace);
    after < before
}

/// The blocks that each existing object depends on, by its address.
pub fn dependencies(plan: &Plan) -> HashMap<&str, &[Arc<str>]> {
    plan.objects.iter().map(|object| (object.address.as_str(), &*object.depends_on)).collect()
}
