//! Updates the records when a pull request is pushed to, closed, reopened or merged, and when a preview expires.

use std::collections::BTreeMap;

use super::environment::{Environment, TeardownReason};
use crate::decide::facts::{Facts, Presence};
use crate::model::StateId;

pub fn follow_pull(facts: &Facts, environments: &mut BTreeMap<StateId, Environment>) {
    for environment in environments.values_mut().filter(|_| facts.pull.is_some()) {
        if environment.pull == facts.number() {
            follow_preview(facts, environment);
        } else if environment.work_of(facts.number()).is_some() && environment.has_landed(facts) {
            environment.drop_work(facts);
        }
    }
}

/// A closed pull request's failed apply is over once nothing is left to roll back or to catch up with.
pub fn drop_failed_applies(facts: &Facts, environments: &mut BTreeMap<StateId, Environment>) {
    for environment in environments.values_mut().filter(|_| facts.is_closed()) {
        let is_unchanged = environment.applied.as_ref().is_none_or(|applied| applied.inputs.is_some());
        let is_over = environment.work_of(facts.number()).is_none()
            && (!facts.is_merged() || (is_unchanged && environment.pending_on.is_none()));
        environment.failed_apply.take_if(|apply| is_over && apply.topic == facts.subject.topic);
    }
}

fn follow_preview(facts: &Facts, preview: &mut Environment) {
    let tree = facts.merged_tree().unwrap_or(&facts.default);
    if let Some((project, _)) = tree.at(&preview.state_id) {
        preview.rules = facts.default.rules_for(project);
        if facts.merged_tree().is_some() {
            preview.project = project.entry.name.clone();
            preview.depends_on = project.upstream.to_vec();
            preview.project_present();
        }
    }
    if facts.is_closed() {
        return preview.tear_down(TeardownReason::Closed, facts.now);
    }
    preview.call_off(TeardownReason::Closed);
    // The author of an untrusted pull request may close it, but cannot start a teardown with a push.
    if let Some(merged) = facts.merged_tree().filter(|_| facts.is_trusted() && facts.default.has_valid_config)
        && let Presence::Deleted = preview.presence_in(merged)
    {
        preview.project_deleted(facts.now);
    }
    preview.check_expiry(facts.now);
}
