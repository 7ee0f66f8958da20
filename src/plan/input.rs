//! Decodes the input, and explains what it is when it is not plan JSON: a binary plan, a state or a log.
//!
//! No error quotes the file, which may hold secrets.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde_json::value::RawValue;

/// The largest plan or state that is read. A plan of 10,000 resources takes some tens of MiB.
pub const MAX_BYTES: usize = 512 << 20;

const REMEDY: &str = "Make plan JSON with `tofu plan -out=tfplan`, then \
    `tofu show -json tfplan > plan.json` (or the same with `terraform`).";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    #[error("the input is empty. {REMEDY}")]
    Empty,
    #[error(
        "this is a binary plan file, not plan JSON. Convert it with \
         `tofu show -json tfplan > plan.json` (or the same with `terraform`)."
    )]
    BinaryPlan,
    #[error("this is state JSON, not a plan: `show -json` prints the state unless it is given a plan file. {REMEDY}")]
    State,
    #[error("this is the event stream of `plan -json` or `apply -json`, which holds no values. {REMEDY}")]
    EventStream,
    #[error("this is the human-readable plan, not plan JSON. {REMEDY}")]
    PlanText,
    #[error("the JSON is cut off after {bytes} bytes. {REMEDY}")]
    CutOff { bytes: usize },
    #[error(
        "this is not JSON (line {line}, column {column}); check that nothing else was written to the file. {REMEDY}"
    )]
    NotJson { line: usize, column: usize },
    #[error("this is not UTF-8 text, or UTF-16 with a byte order mark. {REMEDY}")]
    NotText,
    #[error("this is JSON, but not a plan. {REMEDY}")]
    NotAPlan,
    #[error(
        "the plan has format version {major}, and this furrow reads versions 0 and 1. Upgrade \
         furrow, or run `tofu show -json tfplan` with an engine that writes version 1."
    )]
    UnknownVersion { major: u32 },
    #[error("the plan JSON is malformed in {place}: {problem}. {REMEDY}")]
    Malformed { place: String, problem: String },
    #[error("the plan cannot be read in {place}: {problem}. Flatten that value, or pass it through `jsonencode`.")]
    TooDeep { place: String, problem: String },
    #[error(
        "the input is larger than the limit of {} MiB. Split the project, or plan a part of it with `-target`.",
        MAX_BYTES >> 20
    )]
    TooLarge,
    #[error("the state cannot be read: {0}. Check what `tofu state pull` (or `terraform state pull`) prints.")]
    BadState(String),
}

impl PlanError {
    pub(super) fn malformed(place: impl Into<String>, error: &serde_json::Error) -> Self {
        match (place.into(), without_values(error)) {
            (place, problem) if problem.contains("deeper than the limit") => Self::TooDeep { place, problem },
            (place, problem) => Self::Malformed { place, problem },
        }
    }
}

/// serde's message quotes the unexpected value, which may be a secret, so keep only the part after "expected".
pub(super) fn without_values(error: &serde_json::Error) -> String {
    let message = error.to_string();
    match message.rsplit_once(", expected ") {
        Some((_, expected)) => format!("expected {expected}"),
        None => message,
    }
}

/// The text of a plan or a state file.
pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, PlanError> {
    match bytes {
        _ if bytes.len() > MAX_BYTES => Err(PlanError::TooLarge),
        [b'P', b'K', 3, 4, ..] => Err(PlanError::BinaryPlan),
        _ => crate::text::decode(bytes).ok_or_else(|| match str::from_utf8(bytes) {
            Err(error) if error.error_len().is_none() => PlanError::CutOff { bytes: bytes.len() },
            _ => PlanError::NotText,
        }),
    }
}

/// Says what a text is, given that it did not read as a plan.
pub(super) fn identify(text: &str, error: Option<&serde_json::Error>) -> PlanError {
    let first = serde_json::Deserializer::from_str(text).into_iter::<BTreeMap<String, &RawValue>>().next();
    let fields = match first {
        None => return PlanError::Empty,
        Some(Ok(fields)) => fields,
        Some(Err(error)) if error.is_eof() => return PlanError::CutOff { bytes: text.len() },
        Some(Err(_)) if text.contains(r#"{"@level":"#) => return PlanError::EventStream,
        Some(Err(_)) if is_plan_text(text) => return PlanError::PlanText,
        Some(Err(_)) => {
            return match serde_json::from_str::<IgnoredAny>(text) {
                Ok(_) => PlanError::NotAPlan,
                Err(error) => not_json(&error),
            };
        }
    };
    let has = |name: &str| fields.contains_key(name);
    let version = fields.get("format_version").and_then(|raw| serde_json::from_str(raw.get()).ok());
    let is_empty_state = version.is_some() && fields.len() == 1;
    if has("@level") {
        PlanError::EventStream
    } else if has("lineage") || has("values") || is_empty_state {
        PlanError::State
    } else if has("encrypted_data") {
        PlanError::BinaryPlan
    } else if let Some(Err(unknown)) = version.map(check_version) {
        unknown
    } else {
        match error {
            Some(error) if error.is_syntax() && !is_json(text) => not_json(error),
            Some(error) if version.is_some() => PlanError::malformed("its top-level fields", error),
            _ => PlanError::NotAPlan,
        }
    }
}

pub(super) fn check_version(version: &str) -> Result<(), PlanError> {
    match version.split('.').next().map(str::parse) {
        Some(Ok(0 | 1)) => Ok(()),
        Some(Ok(major)) => Err(PlanError::UnknownVersion { major }),
        _ => Err(PlanError::NotAPlan),
    }
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

fn not_json(error: &serde_json::Error) -> PlanError {
    PlanError::NotJson { line: error.line(), column: error.column() }
}

fn is_plan_text(text: &str) -> bool {
    let phrases = ["the following actions", "No changes.", "Changes to Outputs:"];
    !text.contains("\"format_version\"") && phrases.iter().any(|phrase| text.contains(phrase))
}
