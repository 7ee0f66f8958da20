//! `furrow plan`, and `furrow destroy -target`.

use super::Reply;
use crate::command::{Scope, Selector};
use crate::decide::draft::PassState;
use crate::decide::members::{self, Progress, ProjectStatus};
use crate::decide::planning::Asks;
use crate::decide::speech::{self, list};
use crate::decide::wants::{Goal, Wait};
use crate::model::{CommandRequest, CommandState, StateId};

pub(super) fn plan(
    pass: &mut PassState,
    request: &CommandRequest,
    selector: &Selector,
    commit: Option<&str>,
    scope: &Scope,
    asks: &mut Asks,
) -> Reply {
    if let Some((pull, commit)) = pass.facts.pull().zip(commit) {
        // A short id that also fits an earlier head may have been made to.
        let fitting = pass
            .subject_state
            .untrusted_heads
            .iter()
            .filter(|head| head.as_str().starts_with(commit) && **head != pull.head);
        if !pull.head.as_str().starts_with(commit) || fitting.count() > 0 {
            return Reply::Now(format!(
                "Not planned: `{commit}` does not name the latest commit. Read that one, then comment \
                 `furrow plan {}`.",
                pull.head
            ));
        }
        pass.subject_state.granted = Some(pull.head.clone());
    }
    let members = members::of(pass);
    let selected: Vec<&ProjectStatus> = members.iter().filter(|member| member.is_selected(selector)).collect();
    if let Some(pull) = pass
        .facts
        .pull()
        .filter(|_| selected.iter().any(|member| matches!(member.desired.goal, Goal::Wait(Wait::Trust))))
    {
        return Reply::Now(format!("Not planned: {}", speech::notes::untrusted(&pull.head)));
    }
    // Reading outputs again would call off any dependant's apply that is still in the queue.
    let rereads = selected.iter().any(|member| member.desired.takes_inputs);
    let is_in_the_way =
        |member: &&ProjectStatus| member.is_selected(selector) || (rereads && member.desired.takes_inputs);
    if members.iter().filter(is_in_the_way).any(|member| matches!(member.progress, Progress::Applying(_))) {
        return Reply::NotYet;
    }
    if pass.subject_state.reread_for < Some(request.id) && rereads {
        pass.subject_state.reread_for = Some(request.id);
        pass.read_outputs_again();
        return plan(pass, request, selector, commit, scope, asks);
    }
    if selected.iter().any(|member| matches!(member.desired.goal, Goal::Read(_))) {
        return Reply::NotYet;
    }
    let plannable: Vec<&StateId> = selected
        .iter()
        .filter(|member| member.desired.spec().is_some())
        .filter_map(|member| member.desired.state_id.as_ref())
        .collect();
    if *scope != Scope::default() && plannable.len() > 1 {
        let names = list(selected.iter().map(|member| member.desired.project.as_str()));
        return Reply::Now(format!(
            "An address belongs to one project, and there are several here: {names}. Add `-p NAME`."
        ));
    }
    asks.extend(plannable.into_iter().map(|state_id| (state_id.clone(), (request.id, scope.clone()))));
    Reply::Later(CommandState::Planning)
}
