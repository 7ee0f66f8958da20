//! `import`, `state mv` and `state rm`, as a comment asks for them.

use serde::{Deserialize, Serialize};

use super::ids::Digest;
use super::objects::ObjectChange;

/// A change to a state that touches no real object.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StateEdit {
    Import { address: String, id: String },
    Move { from: String, to: String },
    Remove(Vec<String>),
}

/// What a [`StateEdit`] did to a copy of the state.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TriedEdit {
    /// A digest of the state that was copied. The edit is made only on that very state.
    pub state: Digest,
    pub objects: Vec<ObjectChange>,
}

impl StateEdit {
    /// The command's words, which are the same for furrow and for the engine.
    pub fn verb(&self) -> &'static [&'static str] {
        match self {
            Self::Import { .. } => &["import"],
            Self::Move { .. } => &["state", "mv"],
            Self::Remove(_) => &["state", "rm"],
        }
    }

    pub fn operands(&self) -> Vec<&str> {
        match self {
            Self::Import { address: first, id: second } | Self::Move { from: first, to: second } => vec![first, second],
            Self::Remove(addresses) => addresses.iter().map(String::as_str).collect(),
        }
    }

    /// Its `action` in the audit trail.
    pub fn action(&self) -> &'static str {
        match self {
            Self::Import { .. } => "import",
            Self::Move { .. } => "state-mv",
            Self::Remove(_) => "state-rm",
        }
    }
}
