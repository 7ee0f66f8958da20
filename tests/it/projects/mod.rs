//! Which projects a repository has, and which of them a change affects.
