//! Validates the fields that several files or tables share, such as `dir` and `workspace`.

use anyhow::{Context, Result, anyhow, ensure};
use globset::{GlobBuilder, GlobMatcher};

use crate::model::project_dir;
use crate::paths;

const NAME_LIMIT: usize = 200;

/// A path from the repository's root, with or without a leading slash.
pub(super) fn from_root(path: &str) -> Option<String> {
    paths::join("", path.trim().trim_start_matches('/'))
}

pub(super) fn dir(text: &str) -> Result<String> {
    from_root(text)
        .map(|dir| project_dir(&dir))
        .context("`dir` is outside the repository; give a path from the repository's root")
}

pub(super) fn name(text: &str) -> Result<String> {
    let name = text.trim();
    let is_valid = (1..=NAME_LIMIT).contains(&name.chars().count()) && !name.contains(char::is_control);
    ensure!(is_valid, "a project's `name` must be one line of 1 to {NAME_LIMIT} characters");
    Ok(name.to_owned())
}

/// With `allows_pr`, the name may contain the placeholder `{pr}`.
pub(super) fn workspace(text: &str, allows_pr: bool) -> Result<String> {
    let workspace = text.trim();
    let filled = if allows_pr { workspace.replace("{pr}", "1") } else { workspace.to_owned() };
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let is_valid = !filled.is_empty() && !filled.starts_with(['-', '.']) && filled.chars().all(is_safe);
    let marks = if allows_pr { "`-`, `_`, `.` and `{pr}`" } else { "`-`, `_` and `.`" };
    ensure!(is_valid, "`workspace` must start with a letter or digit, and contain only letters, digits, {marks}");
    Ok(workspace.to_owned())
}

/// Whether a name can be used in a URL or a metric's label without escaping.
pub(super) fn is_slug(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

/// Compiles a glob in which `*` does not match `/`.
pub(crate) fn glob(text: &str, any_case: bool) -> Result<GlobMatcher, globset::Error> {
    let text = text.trim().trim_start_matches("./").trim_end_matches('/');
    Ok(GlobBuilder::new(text).literal_separator(true).case_insensitive(any_case).build()?.compile_matcher())
}

pub(super) fn check_patterns(key: &str, patterns: &[String]) -> Result<()> {
    let checked = patterns.iter().try_for_each(|pattern| globset::Glob::new(pattern).map(drop));
    checked.map_err(|error| anyhow!("a `{key}` pattern is not valid: {error}"))
}
