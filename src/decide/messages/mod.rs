//! Stage 6: everything that a decision says in words. It reads the pass, and changes nothing.
//!
//! Text from a repository or a comment goes through `markdown::code` or `markdown::fence`, and no line starts with it.

mod applies;
mod automerge;
mod check_runs;
mod checks;
mod failures;
mod label;
mod leaks;
mod locks;
pub mod merge_queue;
mod next_step;
mod notes;
mod notices;
mod operator;
mod progress;
mod reasons;
mod refusals;
mod replies;
mod run_view;
mod sections;
mod state_edit;
mod statuses;
#[cfg(test)]
mod tests;
mod text;
mod uncovered;
mod view;
mod waiting;

pub use applies::state_changes;
pub use check_runs::check_runs;
pub use notes::unlocated;
pub use run_view::run_view;
pub use statuses::statuses;
pub use view::view;
pub use waiting::{waiting_for, waits_for, waits_for_operator};

use super::commands::Commands;
use super::desired::Pass;
use super::scheduling::HeldBack;
use crate::model::{CommandState, Content, Message};

/// The reactions, replies, notices and deployments to post. The store drops one whose key it has seen before.
pub fn outbox(pass: &Pass, commands: &Commands, held_back: &HeldBack) -> Vec<Message> {
    let new =
        pass.facts.commands.iter().map(|pending| &pending.request).filter(|request| request.state == CommandState::New);
    let reactions = new
        .filter(|request| request.id.is_comment())
        .map(|request| Message::new(("reaction", request.id), Content::Reaction(request.id)));
    let replies = commands
        .replies
        .iter()
        .map(|(id, reply)| Message::new(("reply", id), Content::Comment(replies::reply(pass, reply, held_back))));
    reactions.chain(replies).chain(notices::notices(pass, &pass.projects())).collect()
}
