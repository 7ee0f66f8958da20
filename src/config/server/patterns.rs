//! The wildcard patterns of the server file.

use globset::GlobMatcher;
use toml::Spanned;

use super::fault::{Fault, Result};
use super::forge::ForgeTable;
use crate::config::fields;
use crate::suggest::nearest;

pub(super) fn patterns(texts: &[Spanned<String>]) -> Result<Vec<GlobMatcher>> {
    texts.iter().map(|text| pattern(text, false)).collect()
}

pub(super) fn pattern(text: &Spanned<String>, any_case: bool) -> Result<GlobMatcher> {
    fields::glob(text.get_ref(), any_case)
        .map_err(|error| Fault::at(text, format!("this is not a valid pattern: {}", error.kind())))
}

/// A pattern for `FORGE/OWNER/NAME`, with the forge's name and the repository's path if it has no wildcard. An error
/// calls it `what`.
pub(super) fn repos_pattern(
    written: &Spanned<String>,
    what: &str,
    forges: &[ForgeTable],
) -> Result<(GlobMatcher, Option<(String, String)>)> {
    let forges: Vec<&str> = forges.iter().map(|forge| forge.name.get_ref().as_str()).collect();
    let text = written.get_ref().trim().trim_end_matches('/');
    let wild = |text: &str| text.contains(['*', '?', '[', '{']);
    let (forge, path) = text.split_once('/').unwrap_or((text, ""));
    if text != "**" && (path.is_empty() || !(wild(forge) || forges.contains(&forge))) {
        let meant = nearest(forge, forges.iter().copied()).or(forges.first().copied()).unwrap_or_default();
        let remedy = format!("{what} must be a forge's name and then a repository's path, such as \"{meant}/acme/*\"");
        return Err(Fault::at(written, remedy));
    }
    Ok((pattern(written, true)?, (!wild(text)).then(|| (forge.to_owned(), path.to_owned()))))
}
