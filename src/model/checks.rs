//! The checks around the engine: a project's `steps`, and the policies on its plan.

use serde::{Deserialize, Serialize};

use super::BlobId;

/// One of a project's `steps`: a shell command, taken from the default branch.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hook {
    pub moment: Moment,
    pub command: String,
    /// Left out when it is the default, since a step's digest is stored.
    #[serde(default, skip_serializing_if = "HookKind::is_plain")]
    pub kind: HookKind,
}

/// Only an Atlantis workflow has other kinds than `Plain`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HookKind {
    #[default]
    Plain,
    /// Its stage has no built-in `plan` or `apply`, so it may be the step that calls the engine for that.
    Script,
    /// `command` is no command, but the value of this variable.
    Value(String),
    /// It prints the value of this variable.
    Variable(String),
    /// It prints variables, as in `A=1,B=2`.
    Variables,
}

impl HookKind {
    pub fn is_plain(&self) -> bool {
        *self == Self::Plain
    }

    pub fn sets_variables(&self) -> bool {
        !matches!(self, Self::Plain | Self::Script)
    }
}

impl Hook {
    pub fn new(moment: Moment, command: impl Into<String>) -> Self {
        Self { moment, command: command.into(), kind: HookKind::Plain }
    }

    pub fn runs_a_command(&self) -> bool {
        !matches!(self.kind, HookKind::Value(_))
    }

    /// Whether it runs before `init`, and so may change what that does.
    pub fn is_early(&self) -> bool {
        self.moment == Moment::BeforePlan
    }

    /// What to call it. The command of a step that sets a variable may spell out the value.
    pub fn label(&self) -> String {
        match &self.kind {
            HookKind::Plain | HookKind::Script => self.command.trim().to_owned(),
            HookKind::Value(name) | HookKind::Variable(name) => format!("env {name}"),
            HookKind::Variables => "multienv".to_owned(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Moment {
    /// Before `init`.
    BeforePlan,
    AfterInit,
    AfterPlan,
    BeforeApply,
    AfterApply,
}

/// What a run's steps are told of the pull request, as it was when the run was queued.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StepContext {
    pub base_branch: String,
    /// The path of the fork that has the head, if one does.
    pub fork: Option<String>,
    pub author: String,
    /// Who commented, or else the author.
    pub user: String,
    pub is_approved: bool,
    pub is_mergeable: bool,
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
