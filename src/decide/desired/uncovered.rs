//! The changed infrastructure files that are no project's inputs, and so are never planned.

use std::collections::{BTreeMap, HashSet};

use crate::decide::facts::{Facts, ProjectTree};
use crate::model::{ChangedFile, FileKind};
use crate::paths;

/// The entry of the projects file that would cover a file.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cover {
    /// A project in this directory.
    Root(String),
    /// A project in this directory with this path, from there, in `var_files`.
    VarFile { dir: String, file: String },
    /// This path in the `watch` of whichever project uses it.
    Watch(String),
}

/// In order of path.
pub fn uncovered(facts: &Facts) -> Vec<&ChangedFile> {
    let Some(merged) = facts.merged_tree().filter(|_| !facts.changed_files.is_empty()) else { return Vec::new() };
    let mut left: BTreeMap<&String, _> = facts.changed_files.iter().map(|file| (&file.path, file)).collect();
    for located in merged.located.iter().chain(facts.base.iter().flat_map(|base| base.located.iter())) {
        let inputs = &located.root.files;
        // The smaller of the two is searched for in the larger.
        match inputs.len() < left.len() {
            true => inputs.keys().for_each(|path| _ = left.remove(path)),
            false => left.retain(|path, _| !inputs.contains_key(*path)),
        }
    }
    left.into_values().collect()
}

/// A deleted file has none.
pub fn covers(tree: &ProjectTree, files: &[&ChangedFile]) -> Vec<Cover> {
    let unlisted: HashSet<&str> = tree.unlisted_roots.iter().map(|root| root.dir.as_str()).collect();
    let listed: HashSet<&str> = tree.located.iter().map(|located| located.entry.dir.as_str()).collect();
    let cover = |file: &&ChangedFile| {
        let own_dir = paths::split(&file.path).0;
        let root = paths::ancestors(own_dir).find(|dir| unlisted.contains(dir) || listed.contains(dir));
        match (file.kind, root) {
            (FileKind::Variables, Some(dir)) => {
                Cover::VarFile { dir: dir.to_owned(), file: paths::from(dir, &file.path) }
            }
            (FileKind::Configuration | FileKind::Hcl, Some(dir)) if dir == own_dir && unlisted.contains(dir) => {
                Cover::Root(dir.to_owned())
            }
            _ => Cover::Watch(file.path.clone()),
        }
    };
    files.iter().filter(|file| !file.is_deleted).map(cover).collect()
}
