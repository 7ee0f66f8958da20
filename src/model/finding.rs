//! What furrow noticed about a plan, and the fixes that it has proven.

use serde::{Deserialize, Serialize};

use super::keyword;

/// All that `findings` has to say of one plan. Its text is Markdown, and holds no secret.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Insight {
    pub findings: Vec<Finding>,
    /// Paragraphs that are no finding.
    pub notes: Vec<String>,
    /// A [`super::Task::Prove`] run has more to add, and its insight then takes this one's place.
    pub needs_proof: bool,
    /// The plan records a setting in the state, so it is worth applying even if it shows no changes.
    pub must_apply: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    /// Only ever a proven one.
    pub fix: Option<Fix>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum FindingKind {
    IndexShift,
    IndexHole,
    MissingProvider,
    ProviderInModule,
    DestroyOrder,
    LostProtection,
    Protected,
    Rename,
}

keyword!(FindingKind);

impl FindingKind {
    pub const ALL: [Self; 8] = [
        Self::IndexShift,
        Self::IndexHole,
        Self::MissingProvider,
        Self::ProviderInModule,
        Self::DestroyOrder,
        Self::LostProtection,
        Self::Protected,
        Self::Rename,
    ];

    /// As people read and type it.
    pub fn name(self) -> &'static str {
        match self {
            Self::IndexShift => "index-shift",
            Self::IndexHole => "index-hole",
            Self::MissingProvider => "missing-provider",
            Self::ProviderInModule => "provider-in-module",
            Self::DestroyOrder => "destroy-order",
            Self::LostProtection => "lost-protection",
            Self::Protected => "protected",
            Self::Rename => "rename",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    pub edits: Vec<FileEdit>,
}

/// One whole file, before and after. `None` is no file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileEdit {
    /// From the repository's root.
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Insight {
    pub fn has(&self, kind: FindingKind) -> bool {
        self.findings.iter().any(|finding| finding.kind == kind)
    }
}
