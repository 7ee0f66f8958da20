//! Matches `watch` patterns, visiting only the directories that they can reach.

use globset::GlobBuilder;

use super::tree::Tree;
use crate::paths;

/// A glob, relative to `dir`. A directory that it matches counts with all that it holds.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Pattern {
    pub dir: String,
    pub glob: String,
}

/// A pattern's leading directories, and the rest from its first wildcard on.
pub(super) fn split(pattern: &str) -> (&str, &str) {
    let Some(wildcard) = pattern.find(['*', '?', '[', '{', '\\']) else { return (pattern, "") };
    pattern.split_at(pattern[..wildcard].rfind('/').map_or(0, |slash| slash + 1))
}

impl Pattern {
    /// The paths of the files and symlinks that match.
    pub fn find(&self, tree: &Tree) -> Vec<String> {
        let glob = GlobBuilder::new(&self.glob).literal_separator(true).build();
        let (Some(start), Ok(glob)) = (tree.get(&self.dir), glob) else { return Vec::new() };
        let matcher = glob.compile_matcher();
        let depth = |path: &str| path.matches('/').count();
        let deepest = if self.glob.contains("**") { usize::MAX } else { depth(&self.glob) };
        let prefix = paths::prefix(&self.dir);
        let mut found = Vec::new();
        start.walk("", &mut |path, node| {
            let is_match = !path.is_empty() && (path == self.glob || matcher.is_match(path));
            if is_match {
                found.extend(node.files(&format!("{prefix}{path}")).into_iter().map(|(path, _)| path));
            }
            !is_match && (path.is_empty() || depth(path) < deepest)
        });
        found
    }
}
