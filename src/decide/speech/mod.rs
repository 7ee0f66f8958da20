//! Everything that furrow says in words, as Markdown.
//!
//! Text from a repository or a comment goes through `markdown::code` or `markdown::fence`, and no
//! line starts with it.

mod checks;
pub(super) mod leaks;
pub(super) mod notes;
mod notices;
mod progress;
mod reasons;
mod refusals;
mod replies;
mod run;
mod sections;
mod view;

pub(super) use notices::{expiry_warning_at, notify};
pub(super) use refusals::{refused, with_rights_unread};
pub(super) use replies::{HELP, answer, applied};
pub use run::run_view;
pub(super) use view::{headline, view, waits_for};

use crate::model::Run;
use crate::report::diagnostics;
use crate::report::markdown::code;

const MOST_LISTED: usize = 20;
/// For a block of errors or outputs in a reply.
const EXCERPT_LIMIT: usize = 6_000;

/// Names as code, parted by commas.
pub(super) fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<&str> = names.into_iter().collect();
    list_of(names.iter().copied(), names.len())
}

/// As [`list`], for the first few of `total`.
fn list_of<'a>(names: impl Iterator<Item = &'a str>, total: usize) -> String {
    let shown: Vec<String> = names.take(MOST_LISTED).map(code).collect();
    match total - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

pub(super) fn errors(run: &Run) -> String {
    diagnostics(run.diagnostics(), EXCERPT_LIMIT)
}

pub(super) fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    parts
        .into_iter()
        .filter(|part| !part.is_empty())
        .map(|part| part.trim_end().to_owned())
        .collect::<Vec<_>>()
        .join("\n\n")
}
