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

/// Two blocks, by their places in the order of addresses. The first is destroyed before the second.
type Link = (u32, u32);

pub fn of(plan: &Plan, secrets: &Secrets) -> Option<DestroyOrder> {
    let destroyed: Vec<_> = object_changes(plan).filter(|change| destroys(change)).collect();
    // Replacements alone are routine: draw the diagram only if one of its blocks is deleted.
    let deleted = || destroyed.iter().filter(|change| change.action == Action::Delete);
    deleted().next()?;
    let dependants = || plan.objects.iter().filter(|object| !object.depends_on.is_empty());
    dependants().next()?;
    let sizes = destroyed.iter().map(|change| change.block_address()).sorted().dedup_with_count().collect_vec();
    let places: HashMap<&str, u32> = sizes.iter().map(|(_, block)| block.as_str()).zip(0..).collect();

    // A block is destroyed before the blocks that it depends on.
    let addresses: HashSet<&String> = destroyed.iter().map(|change| &change.address).collect();
    let mut before: Vec<Link> = Vec::new();
    for object in dependants().filter(|object| addresses.contains(&object.address)) {
        let own = *places.get(block_address(&object.address).as_str())?;
        let needed = object.depends_on.iter().filter_map(|other| places.get(&**other)).filter(|other| **other != own);
        before.extend(needed.map(|other| (own, *other)));
    }
    before.sort_unstable();
    before.dedup();
    let mut links = vec![0; sizes.len()];
    before.iter().flat_map(|&(first, then)| [first, then]).for_each(|block| links[block as usize] += 1);
    deleted().find(|change| links[places[change.block_address().as_str()] as usize] > 0)?;

    let shown = most_linked(&before, &links);
    let goes_before = |first: usize, then: usize| before.binary_search(&(shown[first], shown[then])).is_ok();
    let all = || 0..shown.len();
    let is_direct = |&(first, then): &(usize, usize)| {
        goes_before(first, then) && !all().any(|between| goes_before(first, between) && goes_before(between, then))
    };
    let blocks = shown.iter().map(|block| &sizes[*block as usize]);
    Some(DestroyOrder {
        blocks: blocks.map(|(size, block)| (secrets.redact(block), *size)).collect(),
        arrows: all().cartesian_product(all()).filter(is_direct).collect(),
        left_out: links.iter().filter(|number| **number > 0).count() - shown.len(),
    })
}

/// The blocks with the most dependencies between them, sorted by address. `links` has each block's number of those.
fn most_linked(before: &[Link], links: &[usize]) -> Vec<u32> {
    let ranked =
        before.iter().copied().sorted_by_key(|&(first, then)| Reverse(links[first as usize] + links[then as usize]));
    let mut shown = BTreeSet::new();
    for (first, then) in ranked {
        if shown.len() + [first, then].iter().filter(|block| !shown.contains(*block)).count() <= MOST_BLOCKS {
            shown.extend([first, then]);
        }
    }
    shown.into_iter().collect()
}
