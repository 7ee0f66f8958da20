//! Small pieces of Markdown that many messages share.

use itertools::Itertools;

use crate::decide::lifecycle::Environment;
use crate::decide::pass_state::PassState;
use crate::model::Run;
use crate::report::diagnostics;
use crate::report::markdown::{code, mention};
use crate::suggest::nearest;

pub const MOST_LISTED: usize = 20;
/// For a block of errors or outputs in a reply.
pub const EXCERPT_LIMIT: usize = 6_000;

/// The names as inline code, separated by commas.
pub fn list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names = Vec::from_iter(names);
    list_of(&names, names.len())
}

/// As [`list`], for the first few of `total`.
pub fn list_of(names: &[impl AsRef<str>], total: usize) -> String {
    and_more(&names.iter().take(MOST_LISTED).map(|name| code(name.as_ref())).collect_vec(), total)
}

/// Joins the first few of `total` items: "a, b and 3 more".
pub fn and_more(shown: &[String], total: usize) -> String {
    match total - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A Markdown list of the first few `items`, and how many more there are.
pub fn bullets<T>(items: &[T], text: impl Fn(&T) -> String) -> String {
    let more = items.len().saturating_sub(MOST_LISTED);
    let texts = items.iter().take(MOST_LISTED).map(text).chain((more > 0).then(|| format!("and {more} more")));
    texts.map(|text| format!("- {text}")).join("\n")
}

pub fn errors(run: &Run) -> String {
    diagnostics(run.diagnostics(), EXCERPT_LIMIT)
}

pub fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).map(|part| part.trim_end().to_owned()).join("\n\n")
}

/// The resources that furrow last saw in an environment's state.
pub fn resources(environment: &Environment) -> String {
    list_of(&environment.last_seen.resources, environment.last_seen.resource_count)
}

pub fn did_you_mean(typed: &str, known: &[String]) -> Option<String> {
    nearest(typed, known.iter().map(String::as_str)).map(|meant| format!("Did you mean {}?", code(meant)))
}

/// The end of a sentence that notifies the pull request's author.
pub fn to_author(pass: &PassState) -> String {
    let author = pass.facts.pull().and_then(|pull| pull.author.as_ref());
    author.map(|author| format!(", {}", mention(&author.login))).unwrap_or_default()
}
