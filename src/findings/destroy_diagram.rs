//! Works out the diagram of the order in which a plan destroys blocks that depend on one another.
//!
//! The engine takes that order from the dependencies in the state, which the plan repeats.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use super::changes::{destroys, object_changes};
use crate::model::DestroyOrder;
use crate::plan::{Action, Plan, Secrets, block_address};

const MOST_BLOCKS: usize = 12;

pub fn of(plan: &Plan, secrets: &Secrets) -> Option<DestroyOrder> {
    let destroyed: Vec<_> = object_changes(plan).filter(|change| destroys(change)).collect();
    let sizes = destroyed.iter().counts_by(|change| change.block_address());

    // A block is destroyed before the blocks that it depends on.
    let addresses: HashSet<&String> = destroyed.iter().map(|change| &change.address).collect();
    let mut before: BTreeSet<(&str, &str)> = BTreeSet::new();
    for object in plan.objects.iter().filter(|object| addresses.contains(&object.address)) {
        let (own, _) = sizes.get_key_value(&block_address(&object.address))?;
        let needed = object.depends_on.iter().filter(|other| *other != own && sizes.contains_key(*other));
        before.extend(needed.map(|other| (own.as_str(), other.as_str())));
    }
    let links = before.iter().flat_map(|&(first, then)| [first, then]).counts();
    // Replacements alone are routine: draw the diagram only if one of its blocks is deleted.
    destroyed
        .iter()
        .find(|change| change.action == Action::Delete && links.contains_key(change.block_address().as_str()))?;

    let shown = most_linked(&before, &links);
    let goes_before = |first: usize, then: usize| before.contains(&(shown[first], shown[then]));
    let all = || 0..shown.len();
    let is_direct = |&(first, then): &(usize, usize)| {
        goes_before(first, then) && !all().any(|between| goes_before(first, between) && goes_before(between, then))
    };
    Some(DestroyOrder {
        blocks: shown.iter().map(|block| (secrets.redact(block), sizes[*block])).collect(),
        arrows: all().cartesian_product(all()).filter(is_direct).collect(),
        left_out: links.len() - shown.len(),
    })
}

/// The blocks with the most dependencies between them, sorted by address.
fn most_linked<'a>(before: &BTreeSet<(&'a str, &'a str)>, links: &HashMap<&str, usize>) -> Vec<&'a str> {
    let ranked = before.iter().sorted_by_key(|(first, then)| Reverse(links[first] + links[then]));
    let mut shown = BTreeSet::new();
    for &(first, then) in ranked {
        if shown.len() + [first, then].iter().filter(|block| !shown.contains(*block)).count() <= MOST_BLOCKS {
            shown.extend([first, then]);
        }
    }
    shown.into_iter().collect()
}
