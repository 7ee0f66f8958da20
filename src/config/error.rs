//! Errors in a configuration file. Each ends with a remedy: what to change.

use crate::report::markdown::code;
use crate::suggest::did_you_mean;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{file}{}: {message}", line.map(|line| format!(", line {line}")).unwrap_or_default())]
pub struct ConfigError {
    pub file: String,
    pub line: Option<usize>,
    pub message: String,
}

impl ConfigError {
    pub(super) fn new(file: &str, line: Option<usize>, message: impl ToString) -> Self {
        Self { file: file.to_owned(), line, message: message.to_string() }
    }

    /// As a sentence of a report. The message quotes the repository's text, so only plain words stay outside code spans.
    pub(super) fn to_markdown(&self) -> String {
        let is_plain = |text: &str| text.chars().all(|c| c.is_alphanumeric() || " ,;:'-?→".contains(c));
        let pieces =
            self.message.split('`').enumerate().map(|(index, piece)| match index % 2 == 0 && is_plain(piece) {
                true => piece.to_owned(),
                false => code(piece),
            });
        let line = self.line.map(|line| format!(", line {line}")).unwrap_or_default();
        let end = if self.message.ends_with('?') { "" } else { "." };
        format!("{}{line}: {}{end}", code(&self.file), String::from_iter(pieces))
    }
}

/// Rewords a serde error so that it ends with a remedy, such as "did you mean `data_dir`?".
pub(super) fn with_remedy(message: &str) -> String {
    let message = message.trim();
    if let Some(key) = message.strip_prefix("missing field ") {
        return format!("the key {key} is missing; add it");
    }
    match message.strip_prefix("invalid type: string ").and_then(|rest| rest.rsplit_once(", expected ")) {
        Some((_, "usize" | "u32" | "u64" | "i64")) => return "expected a whole number, without quotes".to_owned(),
        Some((_, "a boolean")) => return "expected `true` or `false`, without quotes".to_owned(),
        _ => {}
    }
    let found = [("unknown field `", "key"), ("unknown variant `", "value")]
        .into_iter()
        .find_map(|(start, noun)| Some((noun, message.strip_prefix(start)?.split_once("`, expected ")?)));
    let Some((noun, (typed, expected))) = found else {
        // furrow's own messages already show a valid value. The parser's syntax errors do not.
        let has_remedy = message.contains("such as") || message.starts_with("write ");
        return if has_remedy {
            message.to_owned()
        } else {
            format!("{message}; check the indentation, quotes and brackets there")
        };
    };
    let known: Vec<&str> = expected
        .trim_start_matches("one of ")
        .split([',', ' ', '`'])
        .filter(|word| !matches!(*word, "" | "or"))
        .collect();
    unknown(noun, typed, &known)
}

/// The message for an unknown key or value, with a suggestion. `noun` is `key` or `value`.
pub(super) fn unknown(noun: &str, typed: &str, known: &[&str]) -> String {
    let remedy = did_you_mean(typed, known.iter().copied()).unwrap_or(format!("use one of: {}", known.join(", ")));
    format!("unknown {noun} `{typed}`; {remedy}")
}
