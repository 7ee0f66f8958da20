//! Covers the renamed objects with few `moved` blocks: a whole module or resource where all of it moves.

use std::collections::{HashMap, HashSet};

use super::pairs::{Pair, last_difference};
use crate::findings::address::Address;
use crate::findings::changes::with_action;
use crate::findings::moves::Move;
use crate::plan::{Action, Plan};

pub fn moves(plan: &Plan, pairs: &[Pair]) -> Vec<Move> {
    if pairs.is_empty() {
        return Vec::new();
    }
    let existing = tally(plan.objects().iter().map(|object| &object.address));
    let deleted = tally(with_action(plan, Action::Delete).map(|change| &change.address));
    let paired = tally(pairs.iter().map(|pair| &pair.old.address));
    let routes: Vec<_> = pairs.iter().map(routes).collect();
    let mut travellers: HashMap<(&str, &str), usize> = HashMap::new();
    routes.iter().flatten().for_each(|route| *travellers.entry(*route).or_default() += 1);

    // Nothing stays behind or goes elsewhere, and nothing is in the way.
    let is_whole = |route @ (from, to): &(&str, &str)| {
        existing.get(from) == deleted.get(from)
            && paired.get(from) == travellers.get(route)
            && !existing.contains_key(to)
    };
    let mut seen = HashSet::new();
    let chosen = routes.iter().filter_map(|routes| routes.iter().find(|route| is_whole(route)).or(routes.last()));
    chosen
        .filter(|route| seen.insert(**route))
        .map(|&(from, to)| Move { from: from.to_owned(), to: to.to_owned() })
        .collect()
}

/// How many of the addresses lie within each module, resource and instance.
fn tally<'a>(addresses: impl Iterator<Item = &'a String>) -> HashMap<&'a str, usize> {
    let mut tally = HashMap::new();
    for address in addresses {
        Address::parse(address).prefixes().for_each(|prefix| *tally.entry(prefix).or_default() += 1);
    }
    tally
}

/// The moves that would take the object there, from the widest to its own.
fn routes<'a>(pair: &Pair<'a>) -> Vec<(&'a str, &'a str)> {
    let (old, new) = (Address::parse(&pair.old.address), Address::parse(&pair.new.address));
    let differing =
        last_difference(&old, &new).filter(|&(from, to)| old.steps[from].is_module() == new.steps[to].is_module());
    let mut routes = Vec::new();
    for (from, to) in differing.into_iter().chain([(old.last(), new.last())]) {
        if old.steps[from].key == new.steps[to].key {
            routes.push((old.up_to_name(from), new.up_to_name(to)));
        }
        routes.push((old.up_to_key(from), new.up_to_key(to)));
    }
    let mut seen = HashSet::new();
    routes.retain(|route| seen.insert(*route));
    routes
}
