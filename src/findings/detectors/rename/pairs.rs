//! Pairs each creation with the deletion that is the same object, if there is one.

use std::cell::{LazyCell, OnceCell};
use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use super::by_value::ByValue;
use crate::findings::Explained;
use crate::findings::changes::{dependencies, with_action};
use crate::findings::flat_values::{PackedValues, is_a_name};
use crate::findings::hashed::Hashed;
use crate::findings::similarity::{Object, Repetition, Similarity};
use crate::plan::{Action, Address, Change, Plan};

/// How many deletions a creation is compared with, which keeps a large plan quick.
const WINDOW: usize = 16;

pub struct Pair<'a> {
    pub old: &'a Change,
    pub new: &'a Change,
    /// The values alone do not prove that the two are one object.
    pub is_in_doubt: bool,
}

struct Matcher<'a> {
    plan: &'a Plan,
    old: Vec<Object<'a, PackedValues>>,
    new: Vec<Object<'a, PackedValues>>,
    /// How many of the planned objects have each [`Object::identity`].
    identical: OnceCell<HashMap<Hashed, usize>>,
}

#[derive(Clone, Copy)]
struct Match {
    /// Positions in [`Matcher::old`] and [`Matcher::new`].
    old: usize,
    new: usize,
    similarity: Similarity,
}

pub fn all<'a>(plan: &'a Plan, explained: &Explained) -> Vec<Pair<'a>> {
    let changes = |action| {
        with_action(plan, action).filter(|one| one.previous_address.is_none() && !explained.contains(&one.address))
    };
    let types = |action| changes(action).map(|change| &change.type_name).collect::<HashSet<_>>();
    let shared: HashSet<_> = &types(Action::Delete) & &types(Action::Create);
    let is_shared = |change: &&Change| shared.contains(&change.type_name);
    let [old, new] = [Action::Delete, Action::Create]
        .map(|action| changes(action).filter(is_shared).map(Object::of).map(Object::pack).collect::<Vec<_>>());
    if new.is_empty() {
        return Vec::new();
    }
    let matcher = Matcher { plan, old, new, identical: OnceCell::new() };
    matcher.to_pairs(matcher.by_module(matcher.by_values()))
}

impl<'a> Matcher<'a> {
    fn compare(&self, old: usize, new: usize) -> Match {
        Match { old, new, similarity: Similarity::between(self.plan, &self.old[old].unpack(), &self.new[new].unpack()) }
    }

    /// Whether no other planned instance of its block has the same arguments.
    fn is_unique(&self, planned: &Object) -> bool {
        let identical = self.identical.get_or_init(|| {
            let blocks: HashSet<String> = self.new.iter().map(|new| new.address.block()).collect();
            let staying = with_action(self.plan, Action::Update).chain(self.plan.unchanged.iter());
            let staying = staying.filter(|change| blocks.contains(&change.block_address())).map(Object::of);
            self.new.iter().map(Object::unpack).chain(staying).counts_by(|object| object.identity(self.plan))
        });
        identical[&planned.identity(self.plan)] == 1
    }

    /// Compares each creation with the deletions that share its rarest value.
    fn by_values(&self) -> Vec<Match> {
        let mut deleted = ByValue::new(&self.old);
        let (mut is_taken, mut is_matched) = (vec![false; self.old.len()], vec![false; self.new.len()]);
        let mut matches = Vec::new();
        for is_exact in [true, false] {
            for (at, new) in self.new.iter().enumerate() {
                if is_matched[at] {
                    continue;
                }
                let planned = new.unpack();
                // A value that no deletion has rules out an exact match, and if it is a name, any match.
                let mut is_ruled_out = false;
                let lacking = &mut |path: &str| is_ruled_out = is_ruled_out || is_exact || is_a_name(path);
                let sharing = deleted.sharing_rarest(self.plan, &planned, &is_taken, lacking);
                let Some(sharing) = sharing.filter(|_| !is_ruled_out) else { continue };
                let near = sharing.take(WINDOW).filter(|old| !is_taken[*old]);
                let alike =
                    self.fitting(&planned, near, is_exact).map(|(old, similarity)| Match { old, new: at, similarity });
                if let Some(found) = self.only_choice(alike, is_exact) {
                    (is_taken[found.old], is_matched[at]) = (true, true);
                    matches.push(found);
                }
            }
        }
        matches
    }

    /// Those of these deletions that could be this creation. Most are not, so the cheaper tests come first.
    fn fitting(
        &self,
        planned: &Object,
        near: impl Iterator<Item = usize>,
        is_exact: bool,
    ) -> impl Iterator<Item = (usize, Similarity)> {
        let is_unique = LazyCell::new(|| self.is_unique(planned));
        let has_a_name = LazyCell::new(|| planned.arguments(self.plan).any(|(path, _)| is_a_name(path)));
        near.filter_map(move |at| {
            let repetition = Repetition::between(&self.old[at].address, &planned.address);
            let old = LazyCell::new(|| self.old[at].unpack());
            let similarity = LazyCell::new(|| Similarity::between(self.plan, &old, planned));
            let fits = match repetition {
                // If a block's instances are identical, removing one key and adding another is not a rename.
                Repetition::OtherKey => planned.is_exactly(&old, self.plan) && *is_unique,
                _ if is_exact => planned.is_exactly(&old, self.plan),
                _ => {
                    let is_hinted = repetition == Repetition::Changed || (*has_a_name && similarity.shares_a_name);
                    is_hinted && !similarity.has_another_name && similarity.differing <= similarity.matching
                }
            };
            fits.then(|| (at, *similarity))
        })
    }

    /// Picks the closest candidate. A tie is accepted only between identical instances of one block, where any will do.
    fn only_choice(&self, alike: impl Iterator<Item = Match>, is_exact: bool) -> Option<Match> {
        let closeness = |found: &Match| {
            let addresses = [&self.old[found.old].address, &self.new[found.new].address];
            let [from, to] = addresses.map(Address::module_prefix);
            let [old, new] = addresses.map(|address| address.segments[address.last()]);
            (found.similarity.matching, from == to, old.name == new.name, old.key == new.key)
        };
        let closest = alike.max_set_by_key(closeness);
        let is_one_block = || {
            closest
                .iter()
                .map(|found| &self.old[found.old].address)
                .tuple_windows()
                .all(|(one, next)| one.is_in_block_of(next))
        };
        let are_equal = is_exact && closest.iter().all(|found| !found.similarity.has_unknowns) && is_one_block();
        closest.first().copied().filter(|_| closest.len() == 1 || are_equal)
    }

    /// Two unrelated instances of a module still have some identical objects. So the matches between two modules are
    /// accepted or rejected together, by comparing all their objects.
    fn by_module(&self, matches: Vec<Match>) -> Vec<Match> {
        let sides = LazyCell::new(|| [&self.old, &self.new].map(|objects| ByModule::new(objects)));
        let (mut accepted, mut routes) = (Vec::new(), BTreeMap::new());
        for found in matches {
            match module_route(&self.old[found.old].address, &self.new[found.new].address) {
                Some(route) => *routes.entry(route).or_insert(0) += found.similarity.matching,
                None => accepted.push(found),
            }
        }
        let routes = routes.into_iter().sorted_by_key(|(_, support)| std::cmp::Reverse(*support));
        let mut used: HashSet<&str> = accepted.iter().flat_map(|found| self.addresses(found)).collect();
        for ((from, to), _) in routes {
            let counterparts = ByModule::counterparts(&sides, [from, to]).into_iter();
            let mut all = Vec::from_iter(counterparts.map(|[old, new]| self.compare(old, new)));
            let count = |test: fn(&Similarity) -> bool| all.iter().filter(|found| test(&found.similarity)).count();
            let same = count(|one| one.matching > 0 && one.differing == 0);
            let other = count(|one| one.differing > 0 && !one.shares_a_name);
            if same + count(|one| one.shares_a_name) <= other || count(|one| one.has_another_name) > 0 {
                continue;
            }
            all.retain(|found| self.addresses(found).iter().all(|address| !used.contains(address)));
            used.extend(all.iter().flat_map(|found| self.addresses(found)));
            if same > other {
                mark_as_exact(&mut all);
            }
            accepted.extend(all);
        }
        accepted
    }

    fn addresses(&self, found: &Match) -> [&'a str; 2] {
        [self.old[found.old].address.text, self.new[found.new].address.text]
    }

    /// Turns matches into pairs. An unknown argument counts as evidence only if the object depends on something that is
    /// renamed too.
    fn to_pairs(&self, mut matches: Vec<Match>) -> Vec<Pair<'a>> {
        let depends_on = dependencies(self.plan);
        let needs = |old: usize| depends_on.get(self.old[old].address.text).copied().unwrap_or_default();
        let deleted: HashSet<String> = with_action(self.plan, Action::Delete).map(Change::block_address).collect();
        // Dependency lists are transitive, so sorting by their length puts each object before its dependants.
        matches.sort_by_cached_key(|found| (needs(found.old).len(), found.old));
        // By block: whether any of its pairs is in doubt.
        let mut renamed: HashMap<String, bool> = HashMap::new();
        let mut pairs = Vec::new();
        for Match { old, new, similarity } in matches {
            let gone: Vec<_> = needs(old)
                .iter()
                .map(|block| &**block)
                .filter(|block| deleted.contains(*block))
                .map(|block| renamed.get(block))
                .collect();
            let follows = !gone.is_empty() && gone.iter().all(Option::is_some);
            let is_rejected = if similarity.has_unknowns {
                !follows && (!gone.is_empty() || similarity.matching == 0)
            } else {
                similarity.matching == 0
            };
            let is_certain = similarity.repetition == Repetition::Changed;
            if is_rejected && !(is_certain && gone.iter().all(Option::is_some)) {
                continue;
            }
            // Equal numbers are weak evidence: people also rename a `random_password` to get a new value.
            let needs_support = similarity.has_unknowns || !similarity.shares_text;
            let is_unsupported = needs_support && (!follows || gone.contains(&Some(&true)));
            let is_in_doubt = !is_certain && (similarity.differing > 0 || is_unsupported);
            *renamed.entry(self.old[old].address.block()).or_default() |= is_in_doubt;
            pairs.push(Pair { old: self.old[old].change, new: self.new[new].change, is_in_doubt });
        }
        pairs
    }
}

/// The positions of the deletions, or of the creations.
struct ByModule<'a> {
    /// For each module instance, the rest of each address within it.
    inside: HashMap<&'a str, Vec<(&'a str, usize)>>,
    by_address: HashMap<&'a str, usize>,
}

impl<'a> ByModule<'a> {
    fn new(objects: &[Object<'a, PackedValues>]) -> Self {
        let addresses = || objects.iter().map(|object| &object.address).enumerate();
        let inside = addresses().flat_map(|(at, address)| {
            (0..address.last()).map(move |segment| (address.up_to_key(segment), (address.after(segment), at)))
        });
        Self { inside: inside.into_group_map(), by_address: addresses().map(|(at, it)| (it.text, at)).collect() }
    }

    /// The deletion and the creation at each address that both modules have. It walks the smaller module, because a
    /// large one may be split into very many.
    fn counterparts(sides: &[Self; 2], modules: [&str; 2]) -> Vec<[usize; 2]> {
        let inside = [0, 1].map(|side| sides[side].inside.get(modules[side]).map_or(&[][..], Vec::as_slice));
        let (walked, other) = if inside[0].len() <= inside[1].len() { (0, 1) } else { (1, 0) };
        let pairs = inside[walked].iter().filter_map(|&(rest, at)| {
            let mut pair = [at; 2];
            pair[other] = *sides[other].by_address.get([modules[other], rest].concat().as_str())?;
            Some(pair)
        });
        pairs.sorted().collect()
    }
}

/// The two modules match as a whole, so each pair of their objects counts as an exact match.
fn mark_as_exact(objects: &mut [Match]) {
    let shares_text = objects.iter().any(|found| found.similarity.shares_text);
    for Match { similarity, .. } in objects {
        *similarity = Similarity { matching: 1, differing: 0, has_unknowns: false, shares_text, ..*similarity };
    }
}

/// The two module instances, if the addresses differ in those alone.
fn module_route<'a>(old: &Address<'a>, new: &Address<'a>) -> Option<(&'a str, &'a str)> {
    let (from, to) = last_difference(old, new)?;
    (old.segments[from].is_module() && new.segments[to].is_module()).then(|| (old.up_to_key(from), new.up_to_key(to)))
}

/// The last segment at which the two addresses differ. `None` if one address is a suffix of the other.
pub fn last_difference(old: &Address, new: &Address) -> Option<(usize, usize)> {
    let mut from_the_end = (0..old.segments.len()).rev().zip((0..new.segments.len()).rev());
    from_the_end.find(|&(from, to)| {
        (old.segments[from].name, old.segments[from].key) != (new.segments[to].name, new.segments[to].key)
    })
}
