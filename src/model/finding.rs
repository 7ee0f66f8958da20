//! What furrow noticed about a plan, and the fixes that it has proven.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use strum::{EnumCount, IntoStaticStr, VariantArray};

use super::{ApplyCommand, keyword};
use crate::plan::Counts;

/// All that `findings` has to say of one plan. Its notes are Markdown, and its text holds no secret.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Analysis {
    pub findings: Vec<Finding>,
    /// Paragraphs that are no finding.
    pub notes: Vec<String>,
    /// What to do once the plan has been applied. These then take the place of `notes`.
    pub next_steps: Vec<String>,
    pub destroy_order: Option<DestroyOrder>,
    /// A [`super::Operation::Prove`] run has more to add, and its insight then takes this one's place.
    pub needs_proof: bool,
    /// The plan records a setting in the state, so it is worth applying even if it shows no changes.
    pub must_apply: bool,
    pub commands: Vec<ApplyCommand>,
    /// The blocks that the plan creates objects of, and that have a destroy-time provisioner.
    pub destroy_provisioners: BTreeSet<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    /// A paragraph for each place where the trap is.
    pub cases: Vec<Prose>,
    /// What to try when there is no fix.
    pub advice: Prose,
    /// Another way out, whether there is a fix or not.
    pub alternative: Option<Prose>,
    /// The shell commands that `alternative` speaks of, in order.
    pub commands: Vec<String>,
    /// Only ever a proven one.
    pub fix: Option<Fix>,
}

/// Sentences that keep furrow's own words apart from untrusted text, until it is known how to show them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Prose(pub Vec<Phrase>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phrase {
    Words(String),
    Code(String),
}

impl Prose {
    pub fn render(&self, code: impl Fn(&str) -> String) -> String {
        let phrases = self.0.iter().map(|phrase| match phrase {
            Phrase::Words(words) => words.clone(),
            Phrase::Code(text) => code(text),
        });
        phrases.collect()
    }
}

/// Which of the blocks that a plan destroys wait for which.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DestroyOrder {
    /// Each block's address, and how many of its objects go.
    pub blocks: Vec<(String, usize)>,
    /// Positions in `blocks`: the first goes before the second.
    pub arrows: Vec<(usize, usize)>,
    pub left_out: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[derive(EnumCount, IntoStaticStr, VariantArray)]
#[serde(remote = "Self", rename_all = "snake_case")]
#[strum(serialize_all = "kebab-case")]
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
    pub const ALL: [Self; Self::COUNT] = *Self::VARIANTS.first_chunk().unwrap();

    /// The name in reports and commands, such as `index-shift`.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    /// In clear, unlike the rest.
    pub edits: Vec<FileEdit>,
    /// The edits as a unified diff, in plain text.
    pub patch: String,
    /// What the edits do, and what is left to do after them.
    pub summary: Prose,
    /// The plan without the fix, unless it fails.
    pub now: Option<Counts>,
    pub fixed: Counts,
}

/// One whole file, before and after. `None` is no file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileEdit {
    /// From the repository's root.
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Analysis {
    pub fn has(&self, kind: FindingKind) -> bool {
        self.findings.iter().any(|finding| finding.kind == kind)
    }
}
