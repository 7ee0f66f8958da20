//! Obeys every command but `apply` and `override`, which wait until the plans have their id.
//!
//! Each command returns its reply, or says what the reply must wait for.

mod environments;
mod fix;
mod plan;
mod stop;

use super::draft::PassState;
use super::members;
use super::planning::Asks;
use super::speech::{self, list};
use crate::command::{self, Command, Selector, Verb};
use crate::model::{Actor, CommandRequest, CommandState, Content, Environment};
use crate::report::markdown::code;
use crate::suggest::nearest;

enum Reply {
    Now(String),
    Later(CommandState),
    /// The command is taken up again in a later pass.
    NotYet,
}

pub(super) fn obey(pass: &mut PassState) -> Asks {
    let mut asks = Asks::new();
    for request in pass.commands.clone() {
        let reply = match &request.state {
            CommandState::New => {
                pass.send(("reaction", request.id), Content::Reaction(request.id));
                command::parse(&request.lines).map_or_else(
                    |error| Reply::Now(error.to_string()),
                    |command| carry_out(pass, &request, command, &mut asks),
                )
            }
            CommandState::Fixing { fixes, .. } => fix::conclude(pass, &request, fixes),
            CommandState::Unlocking => stop::conclude_unlock(pass, &request),
            CommandState::Planning | CommandState::Applying { .. } | CommandState::Answered => Reply::NotYet,
        };
        match reply {
            Reply::Now(text) => pass.answer(request.id, text),
            Reply::Later(stage) => pass.advance(request.id, stage),
            Reply::NotYet => {}
        }
    }
    asks
}

fn carry_out(
    pass: &mut PassState,
    request: &CommandRequest,
    Command { verb, selector }: Command,
    asks: &mut Asks,
) -> Reply {
    let may_write = pass.facts.writers.contains(&request.author.id);
    if let Some(complaint) = unknown_project(pass, &selector).filter(|_| may_write) {
        return Reply::Now(complaint);
    }
    let actor = Actor::Person(request.author.clone());
    match verb {
        Verb::Help => Reply::Now(speech::HELP.to_owned()),
        Verb::Apply { .. } | Verb::Override(_) => Reply::NotYet,
        _ if !may_write => {
            Reply::Now("That command needs write access to this repository. Ask someone who has it.".into())
        }
        Verb::Plan { commit, scope } => plan::plan(pass, request, &selector, commit.as_deref(), &scope, asks),
        Verb::Destroy { from } => environments::destroy(pass, request, &selector, from, asks),
        Verb::Up => environments::up(pass, request, &selector, asks),
        Verb::Extend(period) => Reply::Now(environments::extend(pass, &selector, period)),
        Verb::Forget => Reply::Now(environments::forget(pass, &actor, &selector)),
        Verb::Cancel => Reply::Now(stop::cancel(pass, request, &selector, asks)),
        Verb::Unlock => Reply::Now(stop::unlock(pass, &actor, &selector)),
        Verb::UnlockState(id) => stop::unlock_state(pass, request, &selector, &id),
        Verb::Fix(kind) => fix::begin(pass, &selector, kind),
    }
}

fn unknown_project(pass: &PassState, selector: &Selector) -> Option<String> {
    if selector.is_all() {
        return None;
    }
    let members = members::of(pass);
    let wants = || members.iter().map(|member| &member.desired);
    let names =
        selector.names.iter().map(|typed| (typed, wants().map(|desired| desired.project.as_str()).collect::<Vec<_>>()));
    let dirs = selector.dirs.iter().map(|typed| (typed, wants().map(|desired| desired.dir.as_str()).collect()));
    let workspaces =
        selector.workspaces.iter().map(|typed| (typed, wants().map(|desired| desired.workspace.as_str()).collect()));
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
