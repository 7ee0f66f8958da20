//! A configuration file's name and text, from which errors get their line numbers.

use super::error::ConfigError;
use crate::text;

#[derive(Clone)]
pub(super) struct File {
    pub name: String,
    pub text: String,
}

impl File {
    pub fn decode(name: &str, bytes: &[u8], limit: usize) -> Result<Self, ConfigError> {
        if bytes.len() > limit {
            let message = format!("the file is over the limit of {} MB; make it smaller", limit >> 20);
            return Err(ConfigError::new(name, None, message));
        }
        let text = text::decode(bytes)
            .ok_or_else(|| ConfigError::new(name, None, "the file is not UTF-8 text; save it as UTF-8"))?;
        // Text copied from a web page has no-break spaces, which the YAML and TOML parsers do not treat as spaces.
        Ok(Self { name: name.to_owned(), text: text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " ") })
    }

    pub fn error(&self, line: Option<usize>, message: impl ToString) -> ConfigError {
        ConfigError::new(&self.name, line, message)
    }

    /// The number of the line that the byte at `offset` is on.
    pub fn line_at(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
    }
}
