//! Works out which item was at which index, from values that are planned for one index and found at another.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::findings::changes::rewrites;
use crate::findings::family::{Family, Member};
use crate::findings::leaves::{Leaf, Leaves, argument, differ_beyond_digits, is_a_name};
use crate::plan::{Change, Plan};

/// A longer value is no name for an item.
const LONGEST_LABEL: usize = 80;

pub struct Shift<'a> {
    pub family: Family<'a>,
    /// The new index of each item that stays, by its old one.
    pub mapping: BTreeMap<usize, usize>,
    old: Side<'a>,
    new: Side<'a>,
    label: Option<Place<'a>>,
}

/// The objects at each index, by the rest of their address.
type Side<'a> = BTreeMap<usize, BTreeMap<&'a str, (&'a Change, Leaves)>>;

/// An object of a slot, and a path in it.
type Place<'a> = (&'a str, String);

impl<'a> Shift<'a> {
    pub fn detect(plan: &Plan, family: Family<'a>) -> Option<Self> {
        if !family.changes().any(rewrites) {
            return None;
        }
        // What happens alike at every index tells no item from another, and in a large module that is most.
        let uniform = family.uniform();
        let (old, new) = sides(&family, |member| !uniform.contains(member.suffix));
        let (mut mapping, moving) = moves(&old, &new);
        if moving.is_empty() {
            return None;
        }
        let (old, new) = if uniform.is_empty() { (old, new) } else { sides(&family, |_| true) };
        // An index that nothing left or came to is the same item, edited or not.
        let taken: HashSet<usize> = mapping.values().copied().collect();
        for &index in old.keys().filter(|index| new.contains_key(index) && !taken.contains(index)) {
            mapping.entry(index).or_insert(index);
        }
        let mut shift = Self { family, mapping, old, new, label: None };
        shift.label = shift.best_label(&moving);
        shift.is_convincing(plan, &moving).then_some(shift)
    }

    /// The old and the new index of each item that has both, and not the same.
    pub fn moved(&self) -> impl Iterator<Item = (usize, usize)> {
        self.mapping.iter().map(|(old, new)| (*old, *new)).filter(|(old, new)| old != new)
    }

    /// The old indexes of the items that are gone.
    pub fn left(&self) -> impl Iterator<Item = usize> {
        self.old.keys().copied().filter(|index| !self.mapping.contains_key(index))
    }

    pub fn joined(&self) -> impl Iterator<Item = usize> {
        let taken: HashSet<&usize> = self.mapping.values().collect();
        self.new.keys().copied().filter(move |index| !taken.contains(index))
    }

    pub fn replaces(&self) -> bool {
        self.family.changes().any(|change| change.action.is_replacement())
    }

    pub fn old_name(&self, index: usize) -> String {
        self.name(&self.old, index)
    }

    pub fn new_name(&self, index: usize) -> String {
        self.name(&self.new, index)
    }

    fn name(&self, side: &Side, index: usize) -> String {
        let value = self.label.as_ref().and_then(|place| leaf(side, index, place));
        value.filter(|leaf| !leaf.is_sensitive).map_or_else(|| format!("[{index}]"), |leaf| leaf.text.clone())
    }

    /// The moving value by which a reader best knows the items.
    fn best_label(&self, moving: &BTreeSet<Place<'a>>) -> Option<Place<'a>> {
        let (sample, _) = self.moved().next()?;
        let values = moving.iter().filter_map(|place| Some((place, leaf(&self.old, sample, place)?)));
        let fit = values.filter(|(_, leaf)| !leaf.is_sensitive && leaf.text.len() <= LONGEST_LABEL);
        let best = fit.min_by_key(|(place, leaf)| (!is_a_name(&place.1), !leaf.is_string, leaf.text.len()));
        best.map(|(place, _)| place.clone())
    }

    /// A value can turn up at another index by chance, or because a number that counts up has a new start.
    fn is_convincing(&self, plan: &Plan, moving: &BTreeSet<Place>) -> bool {
        let is_resized = !self.old.keys().eq(self.new.keys());
        let is_weighty = self.replaces() || self.moved().count() > 1;
        let moves_names = moving.iter().any(|(_, path)| is_a_name(path));
        let staying = self.staying(plan);
        if !staying.is_empty() {
            let keeps_names = staying.iter().any(|path| is_a_name(path));
            return if moves_names == keeps_names { is_resized && is_weighty } else { moves_names };
        }
        let is_reordered = self.left().next().is_none();
        let differs_in_words = |(from, to): (usize, usize)| {
            let text = |index, place| leaf(&self.old, index, place).map(|leaf| leaf.text.as_str());
            moving.iter().any(|place| differ_beyond_digits(text(from, place), text(to, place)))
        };
        is_resized || is_reordered || ((is_weighty || moves_names) && self.moved().any(differs_in_words))
    }

    /// The paths of arguments that tell the instances apart, and yet stay at their index.
    fn staying(&self, plan: &Plan) -> Vec<&str> {
        let mut paths = Vec::new();
        for (from, to) in self.moved() {
            for (suffix, (change, planned)) in &self.new[&to] {
                let Some((_, found)) = self.old[&from].get(suffix) else { continue };
                let stays_at = |index: usize, path: &str| {
                    let [old, new] = [&self.old, &self.new].map(|side| side.get(&index)?.get(suffix)?.1.text(path));
                    old.is_some() && old == new
                };
                paths.extend(planned.differences(found).filter(|path| {
                    plan.sets(change, argument(path))
                        && differ_beyond_digits(found.text(path), planned.text(path))
                        && (stays_at(to, path) || stays_at(from, path))
                }));
            }
        }
        paths
    }
}

fn leaf<'s>(side: &'s Side, index: usize, (suffix, path): &Place) -> Option<&'s Leaf> {
    side.get(&index)?.get(*suffix)?.1.known.get(path)
}

/// Where the items with a mark go, and the places of the marks that move.
fn moves<'a>(old: &Side<'a>, new: &Side<'a>) -> (BTreeMap<usize, usize>, BTreeSet<Place<'a>>) {
    let changed = changed_places(old, new);
    let (old_marks, new_marks) = (marks(old, &changed), marks(new, &changed));
    let mut votes: HashMap<(usize, usize), usize> = HashMap::new();
    let mut witnesses = Vec::new();
    for (mark, from) in &old_marks {
        if let (Some(from), Some(Some(to))) = (*from, new_marks.get(mark)) {
            *votes.entry((from, *to)).or_default() += 1;
            witnesses.push((from, *to, mark.place));
        }
    }
    let mapping = elect(votes);
    let is_move = |(from, to, _): &(usize, usize, &Place)| from != to && mapping.get(from) == Some(to);
    let moving = witnesses.into_iter().filter(is_move).map(|(.., place)| place.clone()).collect();
    (mapping, moving)
}

fn sides<'a>(family: &Family<'a>, is_wanted: impl Fn(&Member) -> bool) -> (Side<'a>, Side<'a>) {
    let (mut old, mut new) = (Side::new(), Side::new());
    for (index, members) in &family.slots {
        for member in members.iter().filter(|member| is_wanted(member)) {
            let values = member.change.values();
            for (side, value) in [(&mut old, values.before), (&mut new, values.after)] {
                if !value.is_null() {
                    side.entry(*index).or_default().insert(member.suffix, (member.change, Leaves::of(&value)));
                }
            }
        }
    }
    (old, new)
}

/// Only these can show a shift: what is worked out from the index, or by the provider, stays put.
fn changed_places<'a>(old: &Side<'a>, new: &Side<'a>) -> HashSet<Place<'a>> {
    let mut places = HashSet::new();
    for (index, objects) in new {
        for (suffix, (_, planned)) in objects {
            if let Some((_, found)) = old.get(index).and_then(|objects| objects.get(suffix)) {
                places.extend(planned.differences(found).map(|path| (*suffix, path.to_owned())));
            }
        }
    }
    places
}

/// A value by which an item may be known.
#[derive(PartialEq, Eq, Hash)]
struct Mark<'p, 'a> {
    place: &'p Place<'a>,
    /// In `web-2`, the number may be the index or the index plus one. That much is then left out of `text`.
    counted_from: Option<usize>,
    text: String,
}

/// The index that has each mark, or `None` if several have it.
fn marks<'p, 'a>(side: &Side<'a>, changed: &'p HashSet<Place<'a>>) -> HashMap<Mark<'p, 'a>, Option<usize>> {
    let mut marks = HashMap::new();
    for (&index, objects) in side {
        for (suffix, (_, leaves)) in objects {
            for (path, leaf) in leaves.known.iter().filter(|(_, leaf)| leaf.text != "true") {
                let Some(place) = changed.get(&(*suffix, path.clone())) else { continue };
                let numbered = [0, 1].map(|start| Some((Some(start), without_number(&leaf.text, index + start)?)));
                for (counted_from, text) in numbered.into_iter().flatten().chain([(None, leaf.text.clone())]) {
                    marks.entry(Mark { place, counted_from, text }).and_modify(|at| *at = None).or_insert(Some(index));
                }
            }
        }
    }
    marks
}

/// The text less its last number, if that is this one and there are words around it.
fn without_number(text: &str, number: usize) -> Option<String> {
    let end = text.rfind(|c: char| c.is_ascii_digit())? + 1;
    let start = text[..end].trim_end_matches(|c: char| c.is_ascii_digit()).len();
    let is_it = text[start..end].parse() == Ok(number) && text.contains(char::is_alphabetic);
    is_it.then(|| format!("{}#{}", &text[..start], &text[end..]))
}

/// Pairs old and new indexes, those with the most votes first. In a tie, an item stays where it is.
fn elect(votes: HashMap<(usize, usize), usize>) -> BTreeMap<usize, usize> {
    let mut ranked: Vec<_> = votes.into_iter().collect();
    ranked.sort_unstable_by_key(|&((from, to), votes)| (std::cmp::Reverse(votes), from != to, from, to));
    let (mut mapping, mut taken) = (BTreeMap::new(), HashSet::new());
    for ((from, to), _) in ranked {
        if !mapping.contains_key(&from) && taken.insert(to) {
            mapping.insert(from, to);
        }
    }
    mapping
}
