//! Finds the updates that drop a reference to an object which the same plan deletes.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use aho_corasick::AhoCorasick;

use crate::findings::Explained;
use crate::findings::changes::{dependencies, with_action};
use crate::findings::flat_values::{FlatValues, argument};
use crate::plan::{Action, Change, Plan};

/// Each is looked up in the graph, and a few are enough to tell the order.
const MOST_USES: usize = 200;
/// A value does not identify an object if it is longer than this, or if more than `MOST_OWNERS` objects have it.
const LONGEST_IDENTIFIER: usize = 512;
const MOST_OWNERS: usize = 4;

pub struct Use<'a> {
    pub user: &'a Change,
    pub deleted: &'a Change,
}

/// An updated object *uses* a deleted one if it depends on its block, and holds one of its values, such as its id,
/// before the update but not after.
pub fn all<'a>(plan: &'a Plan, explained: &Explained) -> Vec<Use<'a>> {
    let depends_on = dependencies(plan);
    let users: Vec<_> = with_action(plan, Action::Update)
        .filter_map(|user| Some((user, *depends_on.get(user.address.as_str())?)))
        .collect();
    let needed: HashSet<&str> = users.iter().flat_map(|(_, blocks)| *blocks).map(|block| &**block).collect();
    let unexplained = with_action(plan, Action::Delete).filter(|change| !explained.contains(&change.address));
    let deleted: Vec<(&Change, String)> = unexplained
        .map(|change| (change, change.block_address()))
        .filter(|(_, block)| needed.contains(block.as_str()))
        .collect();

    let mut owners: BTreeMap<String, BTreeSet<usize>> = BTreeMap::new();
    for (at, (change, _)) in deleted.iter().enumerate() {
        let flat = FlatValues::of(&change.values().before);
        for (_, scalar) in
            flat.known().filter(|(_, scalar)| scalar.is_string && scalar.text.len() <= LONGEST_IDENTIFIER)
        {
            owners.entry(scalar.text.to_owned()).or_default().insert(at);
        }
    }
    let (ids, owners): (Vec<_>, Vec<_>) = owners.into_iter().filter(|(_, owners)| owners.len() <= MOST_OWNERS).unzip();
    let Some(finder) = AhoCorasick::new(&ids).ok().filter(|_| !ids.is_empty()) else {
        return Vec::new();
    };

    let uses = users.into_iter().flat_map(|(user, blocks)| {
        let [before, after] = FlatValues::before_and_after(user);
        // A computed value that becomes unknown on every update is not a dropped reference.
        let is_input = |path: &str| plan.sets(user, argument(path)) || !after.is_unknown(path);
        let lost = &ids_in(&finder, &before, is_input) - &ids_in(&finder, &after, |_| true);
        let used: BTreeSet<usize> = lost.into_iter().flat_map(|id| owners[id].iter().copied()).collect();
        let used =
            used.into_iter().map(|at| &deleted[at]).filter(move |(_, block)| blocks.iter().any(|it| **it == **block));
        used.map(move |(deleted, _)| Use { user, deleted })
    });
    uses.take(MOST_USES).collect()
}

/// The identifiers that occur as whole words in an object's values.
fn ids_in(finder: &AhoCorasick, flat: &FlatValues, counts: impl Fn(&str) -> bool) -> BTreeSet<usize> {
    let texts = flat.known().filter(|(path, _)| counts(path)).flat_map(|(path, scalar)| [path, scalar.text]);
    let found = texts.flat_map(|text| {
        let is_whole = move |start: usize, end: usize| {
            !text[..start].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric)
        };
        finder.find_overlapping_iter(text).filter(move |hit| is_whole(hit.start(), hit.end()))
    });
    found.map(|hit| hit.pattern().as_usize()).collect()
}
