//! A fault in the server file. It points at a value, and gets its file name and line number at the end.

use toml::Spanned;

pub(super) type Result<T, E = Fault> = std::result::Result<T, E>;

pub(super) struct Fault {
    /// The byte at which the value starts. `None` if the fault is in the file as a whole.
    pub offset: Option<usize>,
    pub message: String,
}

impl Fault {
    pub fn at<T>(value: &Spanned<T>, message: impl Into<String>) -> Self {
        Self { offset: Some(value.span().start), message: message.into() }
    }
}

/// Refuses `value` with `remedy`, unless it is valid.
pub(super) fn require<T>(is_valid: bool, value: &Spanned<T>, remedy: &str) -> Result<()> {
    if is_valid { Ok(()) } else { Err(Fault::at(value, remedy)) }
}
