//! What runs around the engine: a project's own steps, and policies on its plan.

use serde::{Deserialize, Serialize};

use super::BlobId;

/// A shell command that the default branch names for a project.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hook {
    pub moment: Moment,
    pub command: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Moment {
    /// Before `init`.
    BeforePlan,
    AfterPlan,
    BeforeApply,
    AfterApply,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HookResult {
    pub hook: Hook,
    pub succeeded: bool,
    /// Plain text, redacted and cut short.
    pub output: String,
}

/// The policies that a plan is checked against.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policies {
    /// Files of the default branch, and the files and directories among them that are this project's.
    pub source: Option<BlobId>,
    pub paths: Vec<String>,
    /// Whether the server's count too.
    pub server: bool,
}

/// Every text is plain, and redacted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PolicyVerdict {
    pub passed: usize,
    pub warnings: Vec<String>,
    pub failures: Vec<String>,
    /// Why the check could not be made, which counts as a failure.
    pub error: Option<String>,
}

impl PolicyVerdict {
    pub fn allows(&self) -> bool {
        self.failures.is_empty() && self.error.is_none()
    }
}
