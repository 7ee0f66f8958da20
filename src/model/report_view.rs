//! The report as it is stored: its text, and the ids of the plans that it shows.

use serde::{Deserialize, Serialize};

use super::finding::Analysis;
use super::ids::RunId;
use super::run_source::OutputValue;
use crate::plan::{Diagnostic, Output};

/// A report, with its plans named rather than loaded. Notes and the footer are Markdown.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReportView {
    pub title: String,
    pub notes: Vec<String>,
    pub projects: Vec<ProjectView>,
    pub footer: String,
    /// Plans that the report leaves out. Their secrets are still redacted from it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unshown: Vec<RunId>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProjectView {
    pub name: String,
    pub state: Option<String>,
    pub notes: Vec<String>,
    pub plan: Option<RunId>,
    pub previous: Option<RunId>,
    pub done: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_mocks: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_waiting: bool,
    /// Its plan was made with `-refresh-only`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_refresh_only: bool,
    /// Keeps the section in the report after the merge, when it could not be worked out again.
    pub outlives_merge: bool,
    pub diagnostics: Vec<Diagnostic>,
    pub outputs: Vec<Output>,
    pub logs: Vec<RunId>,
    #[serde(rename = "insight")]
    pub analysis: Analysis,
    /// Why the project is planned, as a clause that follows "because".
    pub why: Option<String>,
    /// Sensitive upstream outputs to redact, since this project's plan may not mark them as sensitive.
    pub hidden: Vec<OutputValue>,
}
