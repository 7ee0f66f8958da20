//! Errors in a configuration file. Each ends with a remedy: what to change.

use std::fmt;

use crate::suggest::nearest;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConfigError {
    pub file: String,
    pub line: Option<usize>,
    pub message: String,
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}, line {line}: {}", self.file, self.message),
            None => write!(f, "{}: {}", self.file, self.message),
        }
    }
}

impl std::error::Error for ConfigError {}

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
    match nearest(typed, known.iter().copied()) {
        Some(meant) => format!("unknown {noun} `{typed}`; did you mean `{meant}`?"),
        None => format!("unknown {noun} `{typed}`; use one of: {}", known.join(", ")),
    }
}
