//! The wildcard patterns of the server file.

use globset::GlobMatcher;
use toml::Spanned;

use super::fault::{Fault, Result};
use crate::config::fields;

pub(super) fn patterns(texts: &[Spanned<String>]) -> Result<Vec<GlobMatcher>> {
    texts.iter().map(|text| pattern(text, false)).collect()
}

pub(super) fn pattern(text: &Spanned<String>, any_case: bool) -> Result<GlobMatcher> {
    fields::glob(text.get_ref(), any_case)
        .map_err(|error| Fault::at(text, format!("this is not a valid pattern: {}", error.kind())))
}
