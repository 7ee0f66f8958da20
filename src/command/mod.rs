//! Comment text to [`Command`]: `lines` finds what addresses furrow, `parse` reads it.

mod lines;
mod parse;

pub use lines::addressed_lines;
pub use parse::parse;

use crate::model::{Period, PlanId};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Command {
    pub verb: Verb,
    pub selector: Selector,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verb {
    Plan { commit: Option<String>, scope: Scope },
    Apply { id: Option<PlanId> },
    Destroy { from: Option<Origin> },
    Up,
    Extend(Period),
    Forget,
    Cancel,
    Unlock,
    Help,
}

/// How a plan that someone asked for differs from the usual one.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Scope {
    pub targets: Vec<String>,
    pub replaces: Vec<String>,
    /// The targets are to be destroyed.
    pub destroy: bool,
}

/// Newer source for a teardown to use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Head,
    Default,
}

/// The projects that `-p` and `-d` name. Empty is all of them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Selector {
    pub names: Vec<String>,
    pub dirs: Vec<String>,
}

impl Selector {
    pub fn is_all(&self) -> bool {
        self.names.is_empty() && self.dirs.is_empty()
    }

    pub fn selects(&self, name: &str, dir: &str) -> bool {
        self.is_all() || self.names.iter().any(|wanted| wanted == name) || self.dirs.iter().any(|wanted| wanted == dir)
    }
}
