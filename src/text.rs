//! Decodes text files, which Windows editors and PowerShell often save as UTF-16 or with a byte order mark.

use std::borrow::Cow;

/// Reads UTF-8, or UTF-16 that starts with a byte order mark. `None` for anything else, such as a binary file.
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed && !text.contains('\0')).then_some(text)
}
