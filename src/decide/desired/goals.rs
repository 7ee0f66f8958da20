//! Collects each project's goal, from the pull request and from the records.

use std::collections::BTreeSet;

use super::project::DesiredProject;
use super::proposed::proposed_projects;
use super::recorded::{catch_up, dependant_catch_up, drift, teardown, unplanned_preview};
use super::rollback::{is_reverted, rollback};
use crate::decide::pass_state::PassState;
use crate::model::{StateId, Topic};

/// The first goal for a state wins, so teardowns come first.
pub fn desired_projects(pass: &PassState) -> Vec<DesiredProject> {
    let facts = pass.facts;
    let mut all: Vec<DesiredProject> = pass.owned().filter_map(|environment| teardown(pass, environment)).collect();
    if let (Some(merged), Some(base)) = (facts.merged_tree(), &facts.base) {
        all.extend(proposed_projects(pass, merged, base));
    }
    if facts.merged_tree().is_some() || facts.is_closed() {
        let may_need_rollback = |state_id: &&StateId| pass.holds_lock(state_id) || is_reverted(pass, state_id);
        let held = pass.held_locks();
        let state_ids: BTreeSet<_> = held.iter().chain(pass.runs.keys()).filter(may_need_rollback).collect();
        all.extend(state_ids.into_iter().filter_map(|state_id| rollback(pass, pass.environments.get(state_id)?)));
    }
    all.extend(
        pass.owned().filter_map(|environment| catch_up(pass, environment).or_else(|| unplanned_preview(environment))),
    );
    if let Some(base) = facts.base.as_ref().filter(|_| !facts.is_open()) {
        all.extend(base.standing().filter_map(|(located, location)| dependant_catch_up(pass, base, located, location)));
    }
    if let Topic::Drift(state_id) = &facts.subject.topic {
        all.extend(pass.environments.get(state_id).and_then(|environment| drift(pass, environment)));
    }
    let mut seen = BTreeSet::new();
    all.retain(|desired| desired.state_id.clone().is_none_or(|state_id| seen.insert(state_id)));
    all
}
