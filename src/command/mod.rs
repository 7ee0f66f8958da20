//! Turns a comment into a [`Command`]: `lines` finds the line that is addressed to furrow, and `parse` parses it.

mod lines;
mod options;
mod parse;

pub use lines::addressed_lines;
pub use parse::parse;

use crate::model::{FindingKind, MergeMethod, Period, PlanId, Refresh, StateEdit};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Command {
    pub verb: Verb,
    pub selector: Selector,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verb {
    Plan {
        commit: Option<String>,
        scope: Scope,
    },
    Apply {
        id: Option<PlanId>,
        merge: MergeOptions,
    },
    Destroy {
        from: Option<Origin>,
    },
    Up,
    Extend(Period),
    Forget,
    Cancel,
    Unlock,
    /// Frees the backend's lock with this id.
    UnlockState(String),
    Fix(Option<FindingKind>),
    Override(PlanId),
    Why,
    Help,
}

/// Atlantis's `--auto-merge-disabled` and `--auto-merge-method`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct MergeOptions {
    pub is_disabled: bool,
    pub method: Option<MergeMethod>,
}

/// The options of a requested plan.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Scope {
    pub targets: Vec<String>,
    pub replaces: Vec<String>,
    /// The targets are to be destroyed.
    pub destroy: bool,
    pub refresh: Refresh,
    /// `import`, `state mv` or `state rm`, which is a plan too until it is applied.
    pub edit: Option<StateEdit>,
}

impl Scope {
    /// Whether it names addresses, which belong to one project.
    pub fn has_addresses(&self) -> bool {
        !self.targets.is_empty() || !self.replaces.is_empty() || self.edit.is_some()
    }
}

/// The value of `destroy --from`: use the code at the pull request's head, or on the default branch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Origin {
    Head,
    Default,
}

/// The projects that `-p` and `-d` name, in the workspaces that `-w` names. An empty one selects all.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Selector {
    pub names: Vec<String>,
    pub dirs: Vec<String>,
    pub workspaces: Vec<String>,
    /// `plan --all`: also the projects that the pull request does not change.
    pub adds_all: bool,
}

impl Selector {
    pub fn is_all(&self) -> bool {
        *self == Self::default()
    }

    pub fn selects(&self, name: &str, dir: &str, workspace: &str) -> bool {
        let has = |wanted: &[String], own: &str| wanted.iter().any(|wanted| wanted == own);
        let is_named =
            (self.names.is_empty() && self.dirs.is_empty()) || has(&self.names, name) || has(&self.dirs, dir);
        is_named && (self.workspaces.is_empty() || has(&self.workspaces, workspace))
    }
}
