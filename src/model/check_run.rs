//! One project's result, for a forge that shows it beside the pull request's code.

use serde::Serialize;

use super::PlanId;

/// What a pass decides about it. The report adds the text.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ProjectCheck {
    pub project: String,
    pub dir: String,
    pub conclusion: Conclusion,
    /// Such as "1 to create".
    pub title: String,
    /// The id that its Apply button approves. Without one there is no button.
    pub offer: Option<PlanId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    Success,
    Failure,
    /// It waits for an approval.
    ActionRequired,
    Neutral,
}

/// A project's own part of the report. Its secrets are redacted.
#[derive(Debug, Clone, PartialEq)]
pub struct CheckText {
    pub markdown: String,
    pub annotations: Vec<Annotation>,
}

/// Plain text, for one line of a file.
#[derive(Debug, Clone, PartialEq)]
pub struct Annotation {
    /// From the top of the repository.
    pub path: String,
    pub line: usize,
    pub is_error: bool,
    pub title: String,
    pub message: String,
}
