//! An input that is past one of furrow's stated limits.

/// A clause in furrow's own words that names the limit and the remedy. The pull request is told it.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct OverLimit(pub String);
