//! Tells from the engine's errors what stopped a destroy.

use itertools::Itertools;

use crate::plan::{Diagnostic, Severity};

/// Phrases in providers' errors, in lower case, that mean that an unmanaged object blocks a deletion. A space at either
/// end matches a word boundary.
const STILL_IN_USE: [&str; 11] = [
    "notempty",
    " not empty ",
    "dependencyviolation",
    " has dependen",
    "inuse",
    " in use ",
    " being used ",
    "deleteconflict",
    " force_destroy ",
    " force_delete ",
    " still contains ",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureCause {
    /// `prevent_destroy`.
    Protected,
    /// An object made outside the code, such as a file in a bucket, blocks a deletion.
    Leftover,
    StateLocked,
    /// The state changed after the plan was made.
    StalePlan,
    Other,
}

impl FailureCause {
    /// Whether the engine refused to start on the plan, and so changed nothing.
    pub fn is_refusal_to_start(self) -> bool {
        matches!(self, Self::StateLocked | Self::StalePlan)
    }

    pub fn of(diagnostics: &[Diagnostic]) -> Self {
        let errors = diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Error);
        let mut words = errors
            .flat_map(|error| [&error.summary, &error.detail])
            .flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'))
            .filter(|word| !word.is_empty());
        let text = format!(" {} ", words.join(" ").to_lowercase());
        if text.contains(" prevent_destroy ") {
            Self::Protected
        } else if text.contains(" acquiring the state lock ") {
            Self::StateLocked
        } else if text.contains(" saved plan is stale ") || text.contains(" saved plan does not match ") {
            Self::StalePlan
        } else if STILL_IN_USE.iter().any(|phrase| text.contains(phrase)) {
            Self::Leftover
        } else {
            Self::Other
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_is_named_only_on_whole_words() {
        for (error, cause) in [
            ("api error BucketNotEmpty: The bucket you tried to delete is not empty", FailureCause::Leftover),
            ("DependencyViolation: resource sg-1 has a dependent object", FailureCause::Leftover),
            ("the subnet is in\nuse.", FailureCause::Leftover),
            ("InUseSubnetCannotBeDeleted", FailureCause::Leftover),
            ("the admin user may not do that", FailureCause::Other),
            ("no such key in user data", FailureCause::Other),
            ("Saved plan does not match the given state", FailureCause::StalePlan),
        ] {
            assert_eq!(FailureCause::of(&[Diagnostic::error(error, "")]), cause, "{error}");
        }
    }
}
