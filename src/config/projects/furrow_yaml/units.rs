//! Terragrunt's units are projects with or without an entry, and an entry for a stack stands for each of its units.

use std::collections::{HashMap, HashSet};

use crate::config::projects::Layout;
use crate::model::{Entry, Rules};
use crate::paths;

/// An entry as it is, or one for each unit of the stack in its directory.
pub(super) fn of_stack(entry: &Entry, layout: &Layout, by_stack: &HashMap<&str, Vec<&str>>) -> Vec<Entry> {
    let Some(units) = by_stack.get(entry.dir.as_str()).filter(|_| !layout.units.contains_key(entry.dir.as_str()))
    else {
        return vec![entry.clone()];
    };
    let of_unit = |dir: &&str| Entry {
        name: format!("{}/{}", entry.name, paths::from(&entry.dir, dir)).trim_start_matches("./").to_owned(),
        dir: (*dir).to_owned(),
        is_from_pattern: true,
        ..entry.clone()
    };
    units.iter().map(of_unit).collect()
}

/// Entries for the units that `entries` lack.
pub(super) fn unlisted(
    entries: &[Entry],
    layout: &Layout,
    rules: &Rules,
    is_excepted: impl Fn(&str) -> bool,
) -> Vec<Entry> {
    let taken: HashSet<&str> = entries.iter().flat_map(|entry| [entry.dir.as_str(), &entry.name]).collect();
    let left = layout.units.keys().filter(|dir| !taken.contains(**dir) && !is_excepted(dir));
    left.map(|dir| Entry { rules: rules.clone(), ..Entry::discovered(dir) }).collect()
}
