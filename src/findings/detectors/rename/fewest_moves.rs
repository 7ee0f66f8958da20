//! Uses as few `moved` blocks as possible: one for a whole module or resource, if all of it moves.

use std::collections::HashMap;

use itertools::Itertools;

use super::pairs::{Pair, last_difference};
use crate::findings::changes::with_action;
use crate::findings::moves::Move;
use crate::plan::{Action, Address, Plan};

pub fn moves(plan: &Plan, pairs: &[Pair]) -> Vec<Move> {
    if pairs.is_empty() {
        return Vec::new();
    }
    let existing = count_by_prefix(plan.objects.iter().map(|object| &object.address));
    let deleted = count_by_prefix(with_action(plan, Action::Delete).map(|change| &change.address));
    let paired = count_by_prefix(pairs.iter().map(|pair| &pair.old.address));
    let routes: Vec<_> = pairs.iter().map(routes).collect();
    let pairs_by_route = routes.iter().flatten().counts();

    // Everything under `from` is deleted, all its pairs move to `to`, and nothing exists at `to` yet.
    let is_whole = |route @ (from, to): &(&str, &str)| {
        existing.get(from) == deleted.get(from)
            && paired.get(from) == pairs_by_route.get(route)
            && !existing.contains_key(to)
    };
    let chosen = routes.iter().filter_map(|routes| routes.iter().find(|route| is_whole(route)).or(routes.last()));
    chosen.unique().map(|&(from, to)| Move { from: from.to_owned(), to: to.to_owned() }).collect()
}

/// How many of the addresses lie within each module, resource and instance.
fn count_by_prefix<'a>(addresses: impl Iterator<Item = &'a String>) -> HashMap<&'a str, usize> {
    addresses.flat_map(|address| Address::parse(address).prefixes().collect_vec()).counts()
}

/// The `moved` blocks that could cover this pair, from the widest (its module) to the narrowest (its instance).
fn routes<'a>(pair: &Pair<'a>) -> Vec<(&'a str, &'a str)> {
    let (old, new) = (Address::parse(&pair.old.address), Address::parse(&pair.new.address));
    let differing = last_difference(&old, &new)
        .filter(|&(from, to)| old.segments[from].is_module() == new.segments[to].is_module());
    let mut routes = Vec::new();
    for (from, to) in differing.into_iter().chain([(old.last(), new.last())]) {
        if old.segments[from].key == new.segments[to].key {
            routes.push((old.up_to_name(from), new.up_to_name(to)));
        }
        routes.push((old.up_to_key(from), new.up_to_key(to)));
    }
    routes.into_iter().unique().collect()
}
