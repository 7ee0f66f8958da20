//! Tells from the engine's errors what stopped a destroy.

use crate::plan::{Diagnostic, Severity};

/// How providers say that something they do not manage is in the way, without spaces or case.
const IN_THE_WAY: [&str; 7] =
    ["notempty", "dependencyviolation", "hasdependen", "inuse", "isbeingused", "deleteconflict", "force_destroy"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Snag {
    /// `prevent_destroy`.
    Protected,
    /// Something made outside the code blocks its parent.
    Leftover,
    StateLocked,
    Other,
}

impl Snag {
    pub fn of(diagnostics: &[Diagnostic]) -> Self {
        let errors = diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Error);
        let text: String =
            errors.flat_map(|error| [&error.summary, &error.detail]).flat_map(|text| text.split_whitespace()).collect();
        let text = text.to_lowercase();
        if text.contains("prevent_destroy") {
            Self::Protected
        } else if text.contains("acquiringthestatelock") {
            Self::StateLocked
        } else if IN_THE_WAY.iter().any(|phrase| text.contains(phrase)) {
            Self::Leftover
        } else {
            Self::Other
        }
    }
}
