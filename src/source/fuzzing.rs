//! The fuzz target for what is read of a module's files, which only this module can reach.

use super::facts::{FileFacts, Syntax};

/// Returns whether it found a backend.
pub fn module(input: &[u8]) -> bool {
    let facts = [Syntax::Hcl, Syntax::Json, Syntax::Template].map(|syntax| FileFacts::read(input, syntax));
    facts.iter().any(|facts| facts.backend.is_some())
}
