//! How far a running run has got. It holds addresses and actions, and never a value.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// What the engine is at work on, oldest first.
    pub under_way: Vec<Activity>,
    /// How many actions it has completed.
    pub done: usize,
    /// The last of what it has begun and ended, one line each.
    pub lines: Vec<String>,
}

/// Both texts are untrusted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    pub address: String,
    /// The engine's word, such as `create`, `delete` or `refresh`.
    pub action: String,
}
