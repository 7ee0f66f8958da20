//! The fuzz target for the search's words.

use super::words::{Query, index_texts};

/// The index is asked first, so it must have every token of a query that finds the run. Returns whether this one does.
pub fn search(typed: &str, name: &str, addresses: &[&str]) -> bool {
    let (Some(query), names) = (Query::parse(typed), [name.to_owned()]) else { return false };
    if query.find(&names, addresses.iter().copied()).is_none() {
        return false;
    }
    let index = index_texts(&names, addresses.iter().map(|address| (*address).to_owned())).join(" ");
    for token in query.tokens() {
        let matches = |word: &str| word == token.text || (token.is_prefix && word.starts_with(&token.text));
        assert!(index.split(' ').any(matches), "the index lacks {:?}", token.text);
    }
    true
}
