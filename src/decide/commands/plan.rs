//! `furrow plan`, and the commands that begin with a plan: `destroy -target`, `import`, `state mv` and `state rm`.

use super::reply::Reply;
use super::{Call, Next, join};
use crate::command::Scope;
use crate::decide::desired::{Goal, Pass, Phase, PlanSpec, ProjectStatus, Wait};
use crate::decide::pass_state::PassState;
use crate::model::{CommandState, Purpose, Refresh, StateEdit, Verdict};

pub(super) fn run(pass: &mut Pass, call: &Call, commit: Option<&str>, scope: &Scope) -> Next {
    if let Some((pull, commit)) = pass.facts.pull().zip(commit) {
        // A fork's author can craft a new head whose id begins like that of the one that was reviewed.
        let mut heads = pass.subject_state.untrusted_heads.iter().filter(|head| **head != pull.head);
        if !pull.head.as_str().starts_with(commit) || heads.any(|head| head.as_str().starts_with(commit)) {
            return Next::Reply(Reply::NotTheHead { typed: commit.to_owned(), head: pull.head.clone() });
        }
        pass.subject_state.trusted_head = Some(pull.head.clone());
    }
    let joined = pass.subject_state.joined.clone();
    join::join(pass, call.selector, scope.has_addresses());
    let next = request_plans(pass, call, scope);
    if matches!(next, Next::Reply(_)) {
        pass.subject_state.joined = joined;
    }
    next
}

fn request_plans(pass: &mut Pass, call: &Call, scope: &Scope) -> Next {
    let (projects, is_scoped) = (pass.projects(), scope.has_addresses());
    let selected: Vec<_> = projects.iter().filter(|project| project.is_selected(call.selector)).collect();
    if is_scoped && selected.is_empty() && pass.facts.merged_tree().is_some() {
        let names = join::unplanned(pass, call.selector).into_iter().map(|located| located.entry.name.clone());
        return Next::Reply(Reply::TargetNeedsOneProject(names.collect()));
    }
    if let Some(head) = pass.facts.head().filter(|_| selected.iter().any(|project| project.waits_for_trust())) {
        return Next::Reply(Reply::Untrusted(head.clone()));
    }
    let unasked = selected.iter().filter_map(|project| match &project.desired.goal {
        Goal::Wait(Wait::Comment(inputs)) => Some((project.desired.name.clone(), inputs.clone())),
        _ => None,
    });
    let unasked = Vec::from_iter(unasked);
    if is_scoped && !unasked.is_empty() && selected.len() > 1 {
        return needs_one_project(&selected);
    }
    if !unasked.is_empty() {
        pass.subject_state.asked_plans.extend(unasked);
        return request_plans(pass, call, scope);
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
        return request_plans(pass, call, scope);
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
    let is_unfit = |project: &&&ProjectStatus| project.desired.spec().is_some_and(|spec| !fits(scope, spec));
    if let Some(project) = selected.iter().find(is_unfit) {
        return Next::Reply(Reply::OptionDoesNotFit(project.desired.name.clone()));
    }
    plannable.into_iter().for_each(|state_id| call.request_plan(pass, state_id, scope.clone()));
    Next::Wait(CommandState::Planning)
}

/// A destroy, a rollback and a drift check must see the real objects, and must plan their changes.
fn fits(scope: &Scope, spec: &PlanSpec) -> bool {
    let undoes = spec.destroy || spec.purpose == Purpose::Rollback;
    match scope.refresh {
        Refresh::Usual => true,
        Refresh::Only => !undoes,
        Refresh::Skip => !undoes && spec.purpose != Purpose::Drift,
    }
}

/// A trial that has failed is answered at once, since an ordinary plan then takes its place.
pub(super) fn conclude_edit(pass: &PassState, call: &Call, edit: &StateEdit, is_busy: bool) -> Next {
    let trial = pass.all_runs().find(|run| run.requested_by == Some(call.request.id) && run.as_plan().is_some());
    match trial {
        Some(trial) if trial.verdict() == Some(Verdict::Failed) => Next::Reply(Reply::EditFailed(trial.clone())),
        _ if is_busy => Next::NotYet,
        _ => Next::Reply(Reply::EditTried(edit.clone(), call.selector.clone())),
    }
}

fn needs_one_project(selected: &[&ProjectStatus]) -> Next {
    Next::Reply(Reply::TargetNeedsOneProject(selected.iter().map(|project| project.desired.name.clone()).collect()))
}
