//! Findings: likely mistakes in a plan, each with advice or a tested fix.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use strum::{EnumCount, IntoStaticStr, VariantArray};

use super::{ApplyCommand, keyword};
use crate::plan::Counts;

/// The result of checking one plan for findings. Notes are Markdown. Secrets are redacted, except in [`Fix::edits`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Analysis {
    pub findings: Vec<Finding>,
    /// Remarks that are not about a mistake, such as "this plan also destroys X".
    pub notes: Vec<String>,
    /// Shown instead of `notes` once the plan has been applied.
    pub next_steps: Vec<String>,
    pub destroy_order: Option<DestroyOrder>,
    /// Some fix still has to be tested by an [`super::Operation::Prove`] run, whose analysis then replaces this one.
    pub needs_proof: bool,
    /// The plan records `create_before_destroy` in the state, so it is worth applying even if it shows no changes.
    pub must_apply: bool,
    pub commands: Vec<ApplyCommand>,
    /// The addresses of the blocks that have a destroy-time provisioner and get a new object.
    pub destroy_provisioners: BTreeSet<String>,
}

/// What a proof tries, beside the fixes for its own plan's findings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProofScope {}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    /// One paragraph for each place where the mistake occurs.
    pub cases: Vec<Prose>,
    /// For each case whose block is in the repository: its index, and the block's file and line.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub places: Vec<(usize, String, usize)>,
    /// What to try when there is no fix.
    pub advice: Prose,
    /// A second remedy, which is shown with or without a fix.
    pub alternative: Option<Prose>,
    /// The shell commands for `alternative`, in order.
    pub commands: Vec<String>,
    /// Set only if a trial plan has shown that the fix works.
    pub fix: Option<Fix>,
}

/// Text in which furrow's own words are separate from untrusted values, so that each output format can escape those.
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

/// The data for the diagram of the order in which a plan destroys blocks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DestroyOrder {
    /// Each block's address, and how many of its objects are destroyed.
    pub blocks: Vec<(String, usize)>,
    /// Pairs of indexes into `blocks`: the first is destroyed before the second.
    pub arrows: Vec<(usize, usize)>,
    pub left_out: usize,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, EnumCount, IntoStaticStr, VariantArray,
)]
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
    AbsolutePath,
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
    /// Not redacted.
    pub edits: Vec<FileEdit>,
    /// The edits as a unified diff, in plain text.
    pub patch: String,
    /// What the edits do, and what is left to do after them.
    pub summary: Prose,
    /// What the plan does without the fix. `None` if it fails.
    pub now: Option<Counts>,
    pub fixed: Counts,
}

/// A file's whole text before and after an edit. `None` means that the file does not exist.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileEdit {
    /// Relative to the repository's root.
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
}
