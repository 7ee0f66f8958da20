//! Turns plans into the report that reviewers read.

pub mod markdown;
