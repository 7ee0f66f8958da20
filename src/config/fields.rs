//! Checks the fields that several kinds of file or table have. Each message ends in a remedy.

use globset::{GlobBuilder, GlobMatcher};

use crate::paths;

const NAME_LIMIT: usize = 200;

/// A path from the repository's root, with or without a leading slash.
pub(super) fn from_root(path: &str) -> Option<String> {
    paths::join("", path.trim().trim_start_matches('/'))
}

pub(super) fn dir(text: &str) -> Result<String, String> {
    from_root(text).ok_or_else(|| "`dir` leaves the repository; give a path from its root".into())
}

pub(super) fn name(text: &str) -> Result<String, String> {
    let name = text.trim();
    if name.is_empty() || name.chars().count() > NAME_LIMIT || name.contains(char::is_control) {
        return Err(format!("a project's name is one line of 1 to {NAME_LIMIT} characters; shorten or add it"));
    }
    Ok(name.to_owned())
}

/// `may_vary` allows `{pr}`.
pub(super) fn workspace(text: &str, may_vary: bool) -> Result<String, String> {
    let workspace = text.trim();
    let filled = if may_vary { workspace.replace("{pr}", "1") } else { workspace.to_owned() };
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if filled.is_empty() || filled.starts_with(['-', '.']) || !filled.chars().all(is_safe) {
        let marks = if may_vary { "`-`, `_`, `.` and `{pr}`" } else { "`-`, `_` and `.`" };
        return Err(format!("a workspace's name starts with a letter or digit, and holds only those, {marks}"));
    }
    Ok(workspace.to_owned())
}

/// Whether a name can stand as it is in a URL or a metric's label.
pub(super) fn is_slug(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

/// A pattern in which `*` stops at a slash.
pub(super) fn glob(text: &str, any_case: bool) -> Result<GlobMatcher, globset::Error> {
    let text = text.trim().trim_start_matches("./").trim_end_matches('/');
    Ok(GlobBuilder::new(text).literal_separator(true).case_insensitive(any_case).build()?.compile_matcher())
}

pub(super) fn check_patterns(key: &str, patterns: &[String]) -> Result<(), String> {
    match patterns.iter().find_map(|pattern| globset::Glob::new(pattern).err()) {
        Some(error) => Err(format!("a `{key}` pattern is not valid: {error}")),
        None => Ok(()),
    }
}
