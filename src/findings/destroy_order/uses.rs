//! Finds the updates that let go of an object which the same plan deletes.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use aho_corasick::AhoCorasick;

use crate::findings::Explained;
use crate::findings::changes::{dependencies, with_action};
use crate::findings::leaves::{Leaves, argument};
use crate::plan::{Action, Change, Plan};

/// Each is looked up in the graph, and a few are enough to tell the order.
const MOST_USES: usize = 200;
/// A longer value is no handle on an object, and one that many share is none either.
const LONGEST_HANDLE: usize = 512;
const MOST_OWNERS: usize = 4;

pub struct Use<'a> {
    pub user: &'a Change,
    pub doomed: &'a Change,
}

/// A user depends on the doomed object's block, and holds one of its values, such as its id, that
/// it will no longer hold.
pub fn all<'a>(plan: &'a Plan, explained: &Explained) -> Vec<Use<'a>> {
    let depends_on = dependencies(plan);
    let users: Vec<_> = with_action(plan, Action::Update)
        .filter_map(|user| Some((user, *depends_on.get(user.address.as_str())?)))
        .collect();
    let needed: HashSet<&String> = users.iter().flat_map(|(_, blocks)| *blocks).collect();
    let deleted = with_action(plan, Action::Delete).filter(|change| !explained.contains(&change.address));
    let doomed: Vec<(&Change, String)> =
        deleted.map(|change| (change, change.block_address())).filter(|(_, block)| needed.contains(block)).collect();

    let mut owners: BTreeMap<String, BTreeSet<usize>> = BTreeMap::new();
    for (at, (change, _)) in doomed.iter().enumerate() {
        let values = Leaves::of(&change.values().before).known.into_values();
        for leaf in values.filter(|leaf| leaf.is_string && leaf.text.len() <= LONGEST_HANDLE) {
            owners.entry(leaf.text).or_default().insert(at);
        }
    }
    let (handles, owners): (Vec<_>, Vec<_>) =
        owners.into_iter().filter(|(_, owners)| owners.len() <= MOST_OWNERS).unzip();
    let Some(finder) = AhoCorasick::new(&handles).ok().filter(|_| !handles.is_empty()) else { return Vec::new() };

    let uses = users.into_iter().flat_map(|(user, blocks)| {
        let values = user.values();
        let (before, after) = (Leaves::of(&values.before), Leaves::of(&values.after));
        // A value that the provider works out anew on each update is not let go of.
        let is_input = |path: &str| plan.sets(user, argument(path)) || !after.is_unknown(path);
        let lost = &held(&finder, &before, is_input) - &held(&finder, &after, |_| true);
        let used: BTreeSet<usize> = lost.into_iter().flat_map(|handle| owners[handle].iter().copied()).collect();
        let used = used.into_iter().map(|at| &doomed[at]).filter(move |(_, block)| blocks.contains(block));
        used.map(move |(doomed, _)| Use { user, doomed })
    });
    uses.take(MOST_USES).collect()
}

/// The handles that stand in an object's values as whole words.
fn held(finder: &AhoCorasick, leaves: &Leaves, counts: impl Fn(&str) -> bool) -> BTreeSet<usize> {
    let texts = leaves.known.iter().filter(|(path, _)| counts(path)).flat_map(|(path, leaf)| [path, &leaf.text]);
    let found = texts.flat_map(|text| {
        let is_whole = |start: usize, end: usize| {
            !text[..start].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric)
        };
        finder.find_overlapping_iter(text).filter(move |hit| is_whole(hit.start(), hit.end()))
    });
    found.map(|hit| hit.pattern().as_usize()).collect()
}
