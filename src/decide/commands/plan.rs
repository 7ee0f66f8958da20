//! `furrow plan`, and `furrow destroy -target`.

use super::reply::Reply;
use super::{Call, Next};
use crate::command::Scope;
use crate::decide::desired::{Goal, Pass, Phase, ProjectStatus, Wait};
use crate::model::CommandState;

pub(super) fn run(pass: &mut Pass, call: &Call, commit: Option<&str>, scope: &Scope) -> Next {
    if let Some((pull, commit)) = pass.facts.pull().zip(commit) {
        // A fork's author can craft a new head whose id begins like that of the one that was reviewed.
        let mut heads = pass.subject_state.untrusted_heads.iter().filter(|head| **head != pull.head);
        if !pull.head.as_str().starts_with(commit) || heads.any(|head| head.as_str().starts_with(commit)) {
            return Next::Reply(Reply::NotTheHead { typed: commit.to_owned(), head: pull.head.clone() });
        }
        pass.subject_state.trusted_head = Some(pull.head.clone());
    }
    let projects = pass.projects();
    let selected: Vec<_> = projects.iter().filter(|project| project.is_selected(call.selector)).collect();
    if let Some(head) = pass.facts.head().filter(|_| selected.iter().any(|project| project.waits_for_trust())) {
        return Next::Reply(Reply::Untrusted(head.clone()));
    }
    let unasked = selected.iter().filter_map(|project| match &project.desired.goal {
        Goal::Wait(Wait::Comment(inputs)) => Some((project.desired.name.clone(), inputs.clone())),
        _ => None,
    });
    let (unasked, is_scoped) = (Vec::from_iter(unasked), *scope != Scope::default());
    if is_scoped && !unasked.is_empty() && selected.len() > 1 {
        return needs_one_project(&selected);
    }
    if !unasked.is_empty() {
        pass.subject_state.asked_plans.extend(unasked);
        return run(pass, call, commit, scope);
    }
    // Reading outputs again would withdraw any dependant's apply that is still in the queue.
    let rereads = selected.iter().any(|project| project.desired.takes_inputs);
    let is_affected =
        |project: &&ProjectStatus| project.is_selected(call.selector) || (rereads && project.desired.takes_inputs);
    if projects.iter().filter(is_affected).any(|project| matches!(project.phase, Phase::Applying(_))) {
        return Next::NotYet;
    }
    if rereads && !pass.subject_state.outputs_reread_for.is_some_and(|id| call.precedes_or_is(pass.facts, id)) {
        pass.subject_state.outputs_reread_for = Some(call.request.id);
        pass.subject_state.read_outputs_again();
        return run(pass, call, commit, scope);
    }
    if selected.iter().any(|project| project.is_planning() && project.desired.spec().is_none()) {
        return Next::NotYet;
    }
    for project in &selected {
        if let Goal::Inspect(failed) = &project.desired.goal {
            call.request_plan(pass, &failed.id, Scope::default());
        }
    }
    let plannable: Vec<_> =
        selected.iter().filter_map(|project| project.desired.spec().and(project.desired.state_id.as_ref())).collect();
    if is_scoped && plannable.len() > 1 {
        return needs_one_project(&selected);
    }
    plannable.into_iter().for_each(|state_id| call.request_plan(pass, state_id, scope.clone()));
    Next::Wait(CommandState::Planning)
}

fn needs_one_project(selected: &[&ProjectStatus]) -> Next {
    Next::Reply(Reply::TargetNeedsOneProject(selected.iter().map(|project| project.desired.name.clone()).collect()))
}
