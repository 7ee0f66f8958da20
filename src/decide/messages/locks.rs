//! What furrow says of a project that another pull request has locked.

use itertools::Itertools;

use crate::decide::pass_state::PassState;
use crate::decide::scheduling::locks::deadlock;
use crate::model::{Content, Message};
use crate::report::markdown::code;

/// Tells a pull request that waits for itself by way of others, and how to get out.
pub fn circle(pass: &PassState) -> Option<String> {
    let (facts, locks) = (pass.facts, deadlock(pass)?);
    let ((own, _), others) = locks.split_last()?;
    let links = others.iter().map(|(project, holder)| {
        format!("needs {}, which {holder} has locked, and {holder}", code(project), holder = facts.link(*holder))
    });
    let holders = others.iter().map(|(_, holder)| facts.link(*holder)).join(", ");
    Some(format!(
        "**This pull request and {holders} wait for each other.** This one {} needs {own}, which this one has locked. \
         Waiting will not help. To let {holders} go first, comment {}; this one's changes to {own} then have to be \
         applied again.",
        links.format(" "),
        code(&format!("furrow unlock -p {}", shell_words::quote(own))),
        own = code(own),
    ))
}

pub fn notice(pass: &PassState) -> Option<Message> {
    Some(Message::new(("deadlock", deadlock(pass)?), Content::Comment(circle(pass)?)))
}
