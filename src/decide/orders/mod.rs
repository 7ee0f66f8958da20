//! Obeys every command but `apply` and `override`, which wait until the plans have their id.
//!
//! Each command returns its reply, or says what the reply must wait for.

mod environments;
mod fix;
mod plan;
mod stop;

use super::draft::Draft;
use super::members;
use super::planning::Asks;
use super::speech::{self, list};
use crate::command::{self, Command, Selector, Verb};
use crate::model::{Actor, Content, Environment, Order, Stage};
use crate::report::markdown::code;
use crate::suggest::nearest;

enum Reply {
    Now(String),
    Later(Stage),
    /// The command is taken up again in a later pass.
    NotYet,
}

pub(super) fn obey(draft: &mut Draft) -> Asks {
    let mut asks = Asks::new();
    for order in draft.orders.clone() {
        let reply = match &order.stage {
            Stage::New => {
                draft.send(("reaction", order.id), Content::Reaction(order.id));
                command::parse(&order.lines).map_or_else(
                    |error| Reply::Now(error.to_string()),
                    |command| carry_out(draft, &order, command, &mut asks),
                )
            }
            Stage::Fixing { fixes, .. } => fix::conclude(draft, &order, fixes),
            Stage::Unlocking => stop::conclude_unlock(draft, &order),
            Stage::Planning | Stage::Applying { .. } | Stage::Answered => Reply::NotYet,
        };
        match reply {
            Reply::Now(text) => draft.answer(order.id, text),
            Reply::Later(stage) => draft.advance(order.id, stage),
            Reply::NotYet => {}
        }
    }
    asks
}

fn carry_out(draft: &mut Draft, order: &Order, Command { verb, selector }: Command, asks: &mut Asks) -> Reply {
    let may_write = draft.facts.writers.contains(&order.author.id);
    if let Some(complaint) = unknown_project(draft, &selector).filter(|_| may_write) {
        return Reply::Now(complaint);
    }
    let actor = Actor::Person(order.author.clone());
    match verb {
        Verb::Help => Reply::Now(speech::HELP.to_owned()),
        Verb::Apply { .. } | Verb::Override(_) => Reply::NotYet,
        _ if !may_write => {
            Reply::Now("That command needs write access to this repository. Ask someone who has it.".into())
        }
        Verb::Plan { commit, scope } => plan::plan(draft, order, &selector, commit.as_deref(), &scope, asks),
        Verb::Destroy { from } => environments::destroy(draft, order, &selector, from, asks),
        Verb::Up => environments::up(draft, order, &selector, asks),
        Verb::Extend(period) => Reply::Now(environments::extend(draft, &selector, period)),
        Verb::Forget => Reply::Now(environments::forget(draft, &actor, &selector)),
        Verb::Cancel => Reply::Now(stop::cancel(draft, order, &selector, asks)),
        Verb::Unlock => Reply::Now(stop::unlock(draft, &actor, &selector)),
        Verb::UnlockState(id) => stop::unlock_state(draft, order, &selector, &id),
        Verb::Fix(kind) => fix::begin(draft, &selector, kind),
    }
}

fn unknown_project(draft: &Draft, selector: &Selector) -> Option<String> {
    if selector.is_all() {
        return None;
    }
    let members = members::of(draft);
    let wants = || members.iter().map(|member| &member.want);
    let names =
        selector.names.iter().map(|typed| (typed, wants().map(|want| want.project.as_str()).collect::<Vec<_>>()));
    let dirs = selector.dirs.iter().map(|typed| (typed, wants().map(|want| want.dir.as_str()).collect()));
    let workspaces =
        selector.workspaces.iter().map(|typed| (typed, wants().map(|want| want.workspace.as_str()).collect()));
    let (typed, known) = names.chain(dirs).chain(workspaces).find(|(typed, known)| !known.contains(&typed.as_str()))?;
    let remedy = match nearest(typed, known.iter().copied()) {
        Some(meant) => format!("Did you mean {}?", code(meant)),
        None if known.is_empty() => "There are none here.".to_owned(),
        None => format!("Those here are {}.", list(known)),
    };
    Some(format!("{} is not one of the projects that the report covers. {remedy}", code(typed)))
}

fn is_selected(selector: &Selector, environment: &Environment) -> bool {
    selector.selects(&environment.project, &environment.dir, &environment.workspace)
}

fn names(environments: &[Environment]) -> String {
    list(environments.iter().map(|environment| environment.project.as_str()))
}
