//! Pairs the objects that join one project's state with those that leave another's.
//!
//! Projects are often copies of each other, so this is stricter than within one plan: an object with two equally good
//! matches has none, and two projects on one directory are never compared.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::import_ids;
use crate::findings::Explained;
use crate::findings::changes::{dependencies, object_changes};
use crate::findings::similarity::{Object, Similarity};
use crate::model::{Handover, MatchedPlan};
use crate::plan::{Action, Change, Plan, Secrets};

/// A value that more leaving objects than this have identifies none of them.
const MOST_ALIKE: usize = 16;
/// These often come from the provider's settings. Objects that differ in one are in different places.
const PLACES: [&str; 6] = ["region", "location", "zone", "project", "account_id", "owner_id"];

pub struct Side<'a> {
    pub of: &'a MatchedPlan,
    pub plan: &'a Plan,
    pub explained: Explained,
}

struct Placed<'a> {
    /// A position among the sides.
    side: usize,
    object: Object<'a>,
}

#[derive(Clone, Copy)]
struct Pair {
    /// Positions in [`Matcher::old`] and [`Matcher::new`].
    old: usize,
    new: usize,
    is_in_doubt: bool,
}

struct Matcher<'a> {
    sides: &'a [Side<'a>],
    old: Vec<Placed<'a>>,
    new: Vec<Placed<'a>>,
}

/// The changes by which an object leaves the state, and those by which one joins it.
pub fn candidates<'a>(plan: &'a Plan, explained: &Explained) -> [Vec<&'a Change>; 2] {
    let open = || object_changes(plan).filter(|it| it.previous_address.is_none() && !explained.contains(&it.address));
    [
        open().filter(|it| matches!(it.action, Action::Delete | Action::Forget)).collect(),
        open().filter(|it| it.action == Action::Create || it.import_id.is_some()).collect(),
    ]
}

pub fn handovers(sides: &[Side], secrets: &Secrets) -> Vec<Handover> {
    let all: Vec<_> = sides.iter().map(|side| candidates(side.plan, &side.explained)).collect();
    let types = |end: usize| all.iter().flat_map(|own| &own[end]).map(|it| &it.type_name).collect::<HashSet<_>>();
    let shared: HashSet<_> = &types(0) & &types(1);
    let [old, new] = [0, 1].map(|end| {
        let changes = all.iter().enumerate().flat_map(|(side, own)| own[end].iter().map(move |change| (side, *change)));
        let changes = changes.filter(|(_, change)| shared.contains(&change.type_name));
        changes.map(|(side, change)| Placed { side, object: Object::of(change) }).collect()
    });
    let matcher = Matcher { sides, old, new };
    let mut pairs = unique(matcher.by_values());
    pairs.extend(unique(matcher.followers(&pairs)));
    let all = pairs.into_iter().map(|pair| matcher.handover(pair, secrets));
    all.filter(|one| !(one.is_forgotten && one.is_imported)).collect()
}

/// Drops the pairs that claim one leaving object, unless just one of them is certain.
fn unique(pairs: Vec<Pair>) -> Vec<Pair> {
    let claims = pairs.iter().counts_by(|pair| (pair.old, pair.is_in_doubt));
    let is_alone = |pair: &Pair| {
        claims[&(pair.old, pair.is_in_doubt)] == 1 && !(pair.is_in_doubt && claims.contains_key(&(pair.old, false)))
    };
    pairs.into_iter().filter(is_alone).collect()
}

impl Matcher<'_> {
    /// Compares each arriving object with the leaving ones that share its rarest values. An import has its `id`.
    fn by_values(&self) -> Vec<Pair> {
        let strings = self.old.iter().enumerate().flat_map(|(at, Placed { object, .. })| {
            let strings = object.flat.known().filter(|(_, scalar)| scalar.is_string);
            strings.map(move |(path, scalar)| ((&*object.change.type_name, path, scalar.text), at))
        });
        let by_value = strings.into_group_map();
        let best = |(at, Placed { side, object }): (usize, &Placed)| {
            let sharing = |(path, text)| by_value.get(&(&*object.change.type_name, path, text));
            if object.change.import_id.is_some() {
                let lists = import_ids::IDENTIFYING.iter().filter_map(|&name| sharing((name, object.flat.text(name)?)));
                let is_it = |old: &&usize| {
                    let leaving = &self.old[**old].object;
                    self.may_be_one(**old, at)
                        && import_ids::are_one(|it| leaving.flat.text(it), |it| object.flat.text(it)) == Some(true)
                };
                let same = lists.flatten().unique().filter(is_it);
                return Some(Pair { old: *same.take(2).exactly_one().ok()?, new: at, is_in_doubt: false });
            }
            let lists = object.arguments(self.sides[*side].plan).filter_map(sharing);
            let near = lists.filter(|list| list.len() <= MOST_ALIKE).sorted_by_key(|list| list.len()).flatten();
            let alike = near.unique().take(2 * MOST_ALIKE).filter_map(|&old| {
                let found = self.compare(old, at)?;
                let is_exact = found.differing == 0 && found.shares_text;
                let is_hinted = found.shares_a_name && !found.has_another_name && found.differing <= found.matching;
                let is_in_doubt = !is_exact || (found.has_unknowns && !found.shares_a_name);
                let closeness = (is_exact, found.matching, own_name(&self.old[old].object) == own_name(object));
                (is_exact || is_hinted).then_some((closeness, Pair { old, new: at, is_in_doubt }))
            });
            Some(alike.max_set_by_key(|(closeness, _)| *closeness).into_iter().exactly_one().ok()?.1)
        };
        self.new.iter().enumerate().filter_map(best).collect()
    }

    /// An object such as a gateway has no values but references. It is taken to move with what it depends on, if it
    /// keeps its name.
    fn followers(&self, pairs: &[Pair]) -> Vec<Pair> {
        let (taken, matched): (HashSet<_>, HashSet<_>) = pairs.iter().map(|pair| (pair.old, pair.new)).unzip();
        let takers = pairs.iter().map(|pair| {
            let Placed { side, object } = &self.old[pair.old];
            ((*side, object.address.block()), self.new[pair.new].side)
        });
        let takers: HashMap<_, _> = takers.collect();
        let depends_on: Vec<_> = self.sides.iter().map(|side| dependencies(side.plan)).collect();
        let left = self.old.iter().enumerate().filter(|(at, _)| !taken.contains(at));
        let left = left.flat_map(|(at, Placed { side, object })| {
            let blocks = depends_on[*side].get(object.address.text).copied().unwrap_or_default();
            let takers = blocks.iter().filter_map(|block| takers.get(&(*side, block.to_string()))).unique();
            takers.map(|taker| ((*taker, own_name(object)), at)).collect_vec()
        });
        let left = left.into_group_map();
        let follower = |(at, Placed { side, object }): (usize, &Placed)| {
            let namesakes = left.get(&(*side, own_name(object))).filter(|all| all.len() <= MOST_ALIKE)?;
            let alike = namesakes.iter().filter(|old| self.compare(**old, at).is_some_and(|it| it.differing == 0));
            let closest = alike.max_set_by_key(|old| self.old[**old].object.address.text == object.address.text);
            Some(Pair { old: *closest.into_iter().exactly_one().ok()?, new: at, is_in_doubt: true })
        };
        let is_open = |(at, new): &(usize, &Placed)| !matched.contains(at) && new.object.change.import_id.is_none();
        self.new.iter().enumerate().filter(is_open).filter_map(follower).collect()
    }

    fn may_be_one(&self, old: usize, new: usize) -> bool {
        let (old, new) = (&self.old[old], &self.new[new]);
        let values = |path: &&str| old.object.flat.text(path).zip(new.object.flat.text(path));
        self.sides[old.side].of.root != self.sides[new.side].of.root
            && PLACES.iter().filter_map(values).all(|(old, new)| old == new)
    }

    /// `None` if the two cannot be one object, whatever else they share.
    fn compare(&self, old: usize, new: usize) -> Option<Similarity> {
        let (one, Placed { side, object: other }) = (&self.old[old].object, &self.new[new]);
        self.may_be_one(old, new).then(|| Similarity::between(self.sides[*side].plan, one, other))
    }

    fn handover(&self, Pair { old, new, is_in_doubt }: Pair, secrets: &Secrets) -> Handover {
        let (old, new) = (&self.old[old], &self.new[new]);
        let [from, to] = [old, new].map(|it| it.object.address.text);
        Handover {
            giver: self.sides[old.side].of.state_id.clone(),
            taker: self.sides[new.side].of.state_id.clone(),
            from: from.to_owned(),
            to: to.to_owned(),
            shown: (secrets.redact(from), secrets.redact(to)),
            identity: import_ids::identity(&old.object, secrets),
            import_ids: import_ids::candidates(&old.object, secrets),
            is_forgotten: old.object.change.action == Action::Forget,
            is_imported: new.object.change.import_id.is_some(),
            is_in_doubt,
        }
    }
}

/// The resource's type, name and key, without its module.
fn own_name<'a>(object: &Object<'a>) -> &'a str {
    &object.address.text[object.address.module_prefix().len()..]
}
