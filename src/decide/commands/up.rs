//! `furrow up`: starts a preview that is `on_request`, or plans to bring a parked one back.

use itertools::Itertools;

use super::reply::Reply;
use super::{Call, Next, join};
use crate::command::Scope;
use crate::decide::desired::{Pass, previews};
use crate::decide::lifecycle::TeardownReason;
use crate::decide::scheduling;
use crate::model::{CommandState, LocatedProject};

pub(super) fn run(pass: &mut Pass, call: &Call) -> Next {
    let facts = pass.facts;
    let environments = call.owned(pass, |environment| match environment.teardown() {
        None => environment.is_parked(),
        Some(teardown) if teardown.reason.parks() => true,
        // A teardown that failed half way may need an apply, say of `force_destroy`, to get any further.
        Some(teardown) => {
            teardown.reason != TeardownReason::Operator
                && teardown.failures > 0
                && facts.in_merge(&environment.state_id).is_some()
        }
    });
    let unstarted = unstarted(pass, call);
    let is_named = !call.selector.names.is_empty() || !call.selector.dirs.is_empty();
    let on_request = facts.merged_tree().into_iter().flat_map(previews::previews);
    let only_one = on_request.filter(|located| previews::is_on_request(facts, located)).exactly_one().ok();
    let is_meant = |located: &&LocatedProject| {
        is_named
            || previews::is_changed(facts, located)
            || only_one.is_some_and(|it| it.entry.name == located.entry.name)
    };
    let asked = Vec::from_iter(unstarted.iter().copied().filter(is_meant));
    if environments.is_empty() && asked.is_empty() {
        let names = unstarted.iter().map(|located| located.entry.name.clone()).collect();
        return Next::Reply(Reply::NothingToStart(names));
    }
    if environments.iter().any(|environment| environment.writer.is_some()) {
        return Next::NotYet;
    }
    for located in &asked {
        pass.subject_state.requested.insert(located.entry.name.clone());
        pass.audit(call.actor(), "up", None).project = Some(located.entry.name.clone());
    }
    facts.merged_tree().into_iter().for_each(|tree| scheduling::previews::restart(pass, tree, asked.clone()));
    for environment in &environments {
        pass.edit(&environment.state_id, |environment| environment.unpark(facts.now));
        call.request_plan(pass, &environment.state_id, Scope::default());
    }
    Next::Wait(CommandState::Planning)
}

/// The selected previews that wait to be asked for, or that are on their way out for want of their label.
fn unstarted<'a>(pass: &Pass<'a>, call: &Call) -> Vec<&'a LocatedProject> {
    let Some(tree) = pass.facts.merged_tree() else { return Vec::new() };
    let dormant = previews::dormant(pass, tree);
    let is_unlabelled = |located: &LocatedProject| {
        let teardown = located.state_id().and_then(|state_id| pass.environments.get(state_id)?.teardown());
        teardown.is_some_and(|teardown| teardown.reason == TeardownReason::Unlabelled)
    };
    previews::previews(tree)
        .filter(|it| call.selector.selects(&it.entry.name, &it.entry.dir, join::workspace(it)))
        .filter(|located| dormant.contains(located.entry.name.as_str()) || is_unlabelled(located))
        .collect()
}
