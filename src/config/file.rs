//! A configuration file's name and text, from which errors get their line numbers.

use std::ops::Range;

use super::error::ConfigError;
use crate::text;

pub(super) struct File {
    pub name: String,
    pub text: String,
}

impl File {
    pub fn decode(name: &str, bytes: &[u8], limit: usize) -> Result<Self, ConfigError> {
        let mut file = Self { name: name.to_owned(), text: String::new() };
        if bytes.len() > limit {
            return Err(file.error(None, format!("the file is over the limit of {} MB; make it smaller", limit >> 20)));
        }
        let text =
            text::decode(bytes).ok_or_else(|| file.error(None, "the file is not UTF-8 text; save it as UTF-8"))?;
        // Text copied from a web page has no-break spaces, which the YAML and TOML parsers do not treat as spaces.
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
