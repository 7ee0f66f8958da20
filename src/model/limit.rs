//! The error for an input that exceeds one of furrow's documented limits.

/// A clause that names the limit and what to do about it. It is posted on the pull request, so it must hold no
/// untrusted text.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct OverLimit(pub String);
