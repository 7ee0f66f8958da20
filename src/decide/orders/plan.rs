//! `furrow plan`, and `furrow destroy -target`.

use super::Reply;
use crate::command::{Scope, Selector};
use crate::decide::draft::Draft;
use crate::decide::members::{self, Member, Progress};
use crate::decide::planning::Asks;
use crate::decide::speech::{self, list};
use crate::decide::wants::{Goal, Wait};
use crate::model::{Address, Order, Stage};

pub(super) fn plan(
    draft: &mut Draft,
    order: &Order,
    selector: &Selector,
    commit: Option<&str>,
    scope: &Scope,
    asks: &mut Asks,
) -> Reply {
    if let Some((pull, commit)) = draft.facts.pull().zip(commit) {
        // A short id that also fits an earlier head may have been made to.
        let fitting =
            draft.memory.untrusted_heads.iter().filter(|head| head.as_str().starts_with(commit) && **head != pull.head);
        if !pull.head.as_str().starts_with(commit) || fitting.count() > 0 {
            return Reply::Now(format!(
                "Not planned: `{commit}` does not name the latest commit. Read that one, then comment \
                 `furrow plan {}`.",
                pull.head
            ));
        }
        draft.memory.granted = Some(pull.head.clone());
    }
    let members = members::of(draft);
    let selected: Vec<&Member> = members.iter().filter(|member| member.is_selected(selector)).collect();
    if let Some(pull) =
        draft.facts.pull().filter(|_| selected.iter().any(|member| matches!(member.want.goal, Goal::Wait(Wait::Trust))))
    {
        return Reply::Now(format!("Not planned: {}", speech::notes::untrusted(&pull.head)));
    }
    // Reading outputs again would call off any dependant's apply that is still in the queue.
    let rereads = selected.iter().any(|member| member.want.takes_inputs);
    let is_in_the_way = |member: &&Member| member.is_selected(selector) || (rereads && member.want.takes_inputs);
    if members.iter().filter(is_in_the_way).any(|member| matches!(member.progress, Progress::Applying(_))) {
        return Reply::NotYet;
    }
    if draft.memory.reread_for < Some(order.id) && rereads {
        draft.memory.reread_for = Some(order.id);
        draft.read_outputs_again();
        return plan(draft, order, selector, commit, scope, asks);
    }
    if selected.iter().any(|member| matches!(member.want.goal, Goal::Read(_))) {
        return Reply::NotYet;
    }
    let plannable: Vec<&Address> = selected
        .iter()
        .filter(|member| member.want.target().is_some())
        .filter_map(|member| member.want.address.as_ref())
        .collect();
    if *scope != Scope::default() && plannable.len() > 1 {
        let names = list(selected.iter().map(|member| member.want.project.as_str()));
        return Reply::Now(format!(
            "An address belongs to one project, and there are several here: {names}. Add `-p NAME`."
        ));
    }
    asks.extend(plannable.into_iter().map(|address| (address.clone(), (order.id, scope.clone()))));
    Reply::Later(Stage::Planning)
}
