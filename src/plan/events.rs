//! Reads the event stream of `plan -json` and `apply -json`, which is the only source of the engine's errors and
//! warnings.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::Secrets;

/// What the engine reported, with secrets redacted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Events {
    pub diagnostics: Vec<Diagnostic>,
    /// Such as `1.11.5`.
    pub engine_version: Option<String>,
    /// The last summary. A failed apply has none.
    pub summary: Option<Summary>,
}

/// The engine's counts, in which a replacement is one `add` and one `remove`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub add: usize,
    pub change: usize,
    pub remove: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    #[default]
    Error,
    Warning,
}

/// An error or a warning. Its texts are untrusted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub summary: String,
    pub detail: String,
    pub address: Option<String>,
    pub file: Option<String>,
    pub line: Option<usize>,
    /// The source at that line.
    pub snippet: Option<String>,
}

impl Diagnostic {
    pub fn error(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { summary: summary.into(), detail: detail.into(), ..Self::default() }
    }

    fn from_event(diagnostic: &Json) -> Self {
        let text = |value: &Json| value.as_str().map(str::to_owned);
        Self {
            severity: if diagnostic["severity"] == "warning" { Severity::Warning } else { Severity::Error },
            summary: text(&diagnostic["summary"]).unwrap_or_default(),
            detail: text(&diagnostic["detail"]).unwrap_or_default(),
            address: text(&diagnostic["address"]),
            file: text(&diagnostic["range"]["filename"]),
            line: usize::deserialize(&diagnostic["range"]["start"]["line"]).ok(),
            snippet: text(&diagnostic["snippet"]["code"]),
        }
    }

    pub fn warning(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(summary, detail) }
    }

    pub fn redacted(&self, secrets: &Secrets) -> Self {
        let redact = |text: &Option<String>| text.as_deref().map(|text| secrets.redact(text));
        Self {
            severity: self.severity,
            summary: secrets.redact(&self.summary),
            detail: secrets.redact(&self.detail),
            address: redact(&self.address),
            file: redact(&self.file),
            line: self.line,
            snippet: redact(&self.snippet),
        }
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event {
    Version {
        #[serde(alias = "tofu")]
        terraform: String,
    },
    ChangeSummary {
        changes: Summary,
    },
    Diagnostic {
        diagnostic: Json,
    },
}

impl Events {
    /// Skips each line that is not an event that furrow uses, so a stream may be mixed or cut off.
    pub fn read(stream: &[u8], secrets: &Secrets) -> Self {
        let mut events = Self::default();
        for line in stream.split(|&byte| byte == b'\n') {
            match serde_json::from_str(&String::from_utf8_lossy(line)) {
                Ok(Event::Version { terraform }) => events.engine_version = Some(secrets.redact(&terraform)),
                Ok(Event::ChangeSummary { changes }) => events.summary = Some(changes),
                Ok(Event::Diagnostic { diagnostic }) => {
                    events.diagnostics.push(Diagnostic::from_event(&diagnostic).redacted(secrets));
                }
                Err(_) => {}
            }
        }
        events
    }
}
