//! A configuration file's text, which can point at its own lines.

use std::ops::Range;

use super::error::ConfigError;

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
