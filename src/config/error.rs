//! A fault in a configuration file, and the decoding that both kinds of file share.

use std::fmt;
use std::ops::Range;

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

/// A configuration file's text, which can point at its own lines.
pub(super) struct File {
    pub name: String,
    pub text: String,
}

impl File {
    /// Reads UTF-8 with or without a BOM, and UTF-16 with one.
    pub fn decode(name: &str, bytes: &[u8], limit: usize) -> Result<Self, ConfigError> {
        let mut file = Self { name: name.to_owned(), text: String::new() };
        if bytes.len() > limit {
            return Err(file.error(None, format!("the file is over the limit of {} MB; make it smaller", limit >> 20)));
        }
        let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
            let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
            String::from_utf16(&units).ok()
        };
        let text = match bytes {
            [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
            [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
            [0xEF, 0xBB, 0xBF, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
        };
        let text = text.filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| file.error(None, "the file is not UTF-8 text; save it as UTF-8"))?;
        // Text copied from a web page has no-break spaces, which no parser takes for spaces.
        file.text = text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " ");
        Ok(file)
    }

    pub fn error(&self, line: Option<usize>, message: impl Into<String>) -> ConfigError {
        ConfigError { file: self.name.clone(), line, message: message.into() }
    }

    pub fn error_at(&self, span: Range<usize>, message: impl Into<String>) -> ConfigError {
        let before = self.text.as_bytes().iter().take(span.start);
        self.error(Some(before.filter(|byte| **byte == b'\n').count() + 1), message)
    }
}

/// Rewords serde's complaints about a key or a value so that they end in a remedy.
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
    let unknown = [("unknown field `", "key"), ("unknown variant `", "value")]
        .into_iter()
        .find_map(|(start, noun)| Some((noun, message.strip_prefix(start)?.split_once("`, expected ")?)));
    let Some((noun, (typed, expected))) = unknown else {
        // furrow's own complaints about a value show a good one. A parser's do not.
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
    match nearest(typed, known.iter().copied()) {
        Some(meant) => format!("unknown {noun} `{typed}`; did you mean `{meant}`?"),
        None => format!("unknown {noun} `{typed}`; use one of: {}", known.join(", ")),
    }
}
