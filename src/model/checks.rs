//! The checks around the engine: a project's `steps`, and the policies on its plan.

use serde::{Deserialize, Serialize};

use super::BlobId;

/// One of a project's `steps`: a shell command, taken from the default branch.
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
    /// An archive of the default branch's policy files. `paths` are those that apply to this project.
    pub source: Option<BlobId>,
    pub paths: Vec<String>,
    /// Whether the server's own policies apply too.
    pub server: bool,
}

/// The result of checking a plan against its policies. Every text is plain and redacted.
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
