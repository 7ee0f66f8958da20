//! Findings: likely mistakes in a plan, each with advice or a tested fix.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use strum::{EnumCount, IntoStaticStr, VariantArray};

use super::{ApplyCommand, RunId, StateId, keyword};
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
    /// The types of the objects that leave the state, and of those that join it, where no finding explains that.
    pub leaving: BTreeSet<String>,
    pub arriving: BTreeSet<String>,
    /// What the `index-shift` fix converts, for other projects to make their moves from.
    pub rekeys: Vec<Rekey>,
    /// The result of [`ProofTask::Match`].
    pub handovers: Vec<Handover>,
    /// The result of any other [`ProofTask`]. The fix has only the edits that this project adds.
    pub part: Option<Box<Result<Fix, Obstacle>>>,
    /// The addresses of the doubtful objects that [`ProofTask::Import`] could not import.
    pub refuted: BTreeSet<String>,
    /// For the report: how the fix for a finding stands with other projects, if it concerns any.
    pub reach: Vec<(FindingKind, Reach)>,
}

/// What a proof tries, if not the fixes for its own plan's findings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProofScope {
    pub task: Option<ProofTask>,
    /// The run whose finding the task serves. A new plan has its fix proven anew.
    pub serves: RunId,
}

/// One project's share in proving a fix for several. `edits` are the fix so far. Nothing here is redacted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProofTask {
    /// Add `own` and the moves that this state needs, and show that the plan gets no worse.
    Follow {
        edits: Vec<FileEdit>,
        own: Vec<FileEdit>,
        rekeys: Vec<Rekey>,
    },
    /// Plan again, because other projects have since added to files that this one reads.
    Confirm {
        edits: Vec<FileEdit>,
    },
    /// Look for objects that leave one of these plans and join another. It runs no engine.
    Match(Vec<MatchedPlan>),
    Import(Vec<Handover>),
    Forget {
        edits: Vec<FileEdit>,
        addresses: Vec<String>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MatchedPlan {
    pub run: RunId,
    pub state_id: StateId,
    /// The directory of its root module.
    pub root: String,
}

/// An object that goes from one project's state to another's. Only `shown` is redacted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Handover {
    pub giver: StateId,
    pub taker: StateId,
    pub from: String,
    pub to: String,
    pub shown: (String, String),
    /// The attributes that identify it, such as `id`, with their values.
    pub identity: Vec<(String, String)>,
    /// What the provider may take as its import id, the likeliest first. None of them is a secret.
    pub import_ids: Vec<String>,
    /// The giver has a `removed` block for it already, or the taker an `import` block.
    pub is_forgotten: bool,
    pub is_imported: bool,
    /// The values alone do not prove that the two are one object.
    pub is_in_doubt: bool,
}

/// Blocks of one module that go from `count` over a list to `for_each`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rekey {
    pub dir: String,
    /// The list's expression.
    pub list: String,
    pub blocks: Vec<String>,
    pub key: ItemKey,
}

/// What becomes the `for_each` key of an item.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ItemKey {
    Itself,
    Number,
    Attribute(String),
}

/// How a fix stands with the other projects that it concerns.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    /// It is planned for all of these.
    Proven(Vec<ProvenOn>),
    Stopped {
        project: String,
        obstacle: Obstacle,
    },
    /// One fix serves several projects, and is shown under this one.
    ShownUnder(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProvenOn {
    pub project: String,
    pub now: Option<Counts>,
    pub fixed: Counts,
}

/// Why a fix could not be proven on a project. Its texts are redacted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    NoOpenPull,
    Untrusted,
    NoState,
    NoInputs,
    Cancelled,
    RunFailed,
    /// The project has another version of this file than the fix was made for.
    OtherVersion(String),
    /// Each holds the engine's error, if that can be shown.
    PlanFails(Option<String>),
    FixFails(Option<String>),
    /// With the fix, the plan does more to these addresses. Only the first few are kept.
    Harms(Vec<String>),
    /// Its list's items are sensitive, unknown or not distinct.
    NoKeys,
    /// A `moved` block in its root already takes this address elsewhere, or gives its key to another.
    OtherMove(String),
    /// Its plan changes once the other projects' edits are added.
    Disturbed,
    Unwritable,
    DestroyPlan,
    SecretId(String),
    /// The address, and the engine's last error.
    NotImported(String, Option<String>),
    /// Only some of this block's instances move, or the block is still in the source.
    PartOfBlock(String),
}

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
    MovedAcrossRoots,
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

impl FileEdit {
    /// The edits of `first` and then those of `then`, as one edit for each file.
    pub fn chain(first: &[Self], then: &[Self]) -> Vec<Self> {
        let mut by_path: BTreeMap<&str, Self> = BTreeMap::new();
        for edit in first.iter().chain(then) {
            by_path.entry(&edit.path).and_modify(|own| own.after = edit.after.clone()).or_insert_with(|| edit.clone());
        }
        by_path.into_values().collect()
    }
}
