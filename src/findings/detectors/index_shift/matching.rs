//! Works out which item was at which index, from values that are planned for one index and found at another.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use crate::findings::changes::updates_or_replaces;
use crate::findings::counted_block::{CountedBlock, CountedObject};
use crate::findings::flat_values::{FlatValues, Scalar, argument, differ_beyond_digits, is_a_name};
use crate::plan::{Change, Plan};

/// A longer value is not used as an item's name in the finding.
const LONGEST_LABEL: usize = 80;

pub struct Shift<'a> {
    pub block: CountedBlock<'a>,
    /// The new index of each item that stays, by its old one.
    pub mapping: BTreeMap<usize, usize>,
    old: Side<'a>,
    new: Side<'a>,
    label: Option<AttributePath<'a>>,
}

/// The objects at each index, by the rest of their address.
type Side<'a> = BTreeMap<usize, BTreeMap<&'a str, (&'a Change, FlatValues)>>;

/// An attribute within one instance: the object's address suffix, and the path in that object.
type AttributePath<'a> = (&'a str, String);

impl<'a> Shift<'a> {
    pub fn detect(plan: &Plan, block: CountedBlock<'a>) -> Option<Self> {
        if !block.changes().any(updates_or_replaces) {
            return None;
        }
        // A change that is the same at every index cannot identify an item. Skipping those saves most of the work in a
        // large module.
        let uniform = block.uniform();
        let (old, new) = sides(&block, |object| !uniform.contains(object.suffix));
        let (mut mapping, moving) = moves(&old, &new);
        if moving.is_empty() {
            return None;
        }
        let (old, new) = if uniform.is_empty() { (old, new) } else { sides(&block, |_| true) };
        // If no item moved from or to an index, it still holds the same item, edited or not.
        let taken: HashSet<usize> = mapping.values().copied().collect();
        for &index in old.keys().filter(|index| new.contains_key(index) && !taken.contains(index)) {
            mapping.entry(index).or_insert(index);
        }
        let mut shift = Self { block, mapping, old, new, label: None };
        shift.label = shift.best_label(&moving);
        shift.is_convincing(plan, &moving).then_some(shift)
    }

    /// The old and the new index of each item whose index changed.
    pub fn moved(&self) -> impl Iterator<Item = (usize, usize)> {
        self.mapping.iter().map(|(old, new)| (*old, *new)).filter(|(old, new)| old != new)
    }

    /// The old indexes of the items that are gone.
    pub fn removed(&self) -> impl Iterator<Item = usize> {
        self.old.keys().copied().filter(|index| !self.mapping.contains_key(index))
    }

    pub fn added(&self) -> impl Iterator<Item = usize> {
        let taken: HashSet<&usize> = self.mapping.values().collect();
        self.new.keys().copied().filter(move |index| !taken.contains(index))
    }

    pub fn replaces(&self) -> bool {
        self.block.changes().any(|change| change.action.is_replacement())
    }

    pub fn old_name(&self, index: usize) -> String {
        self.name(&self.old, index)
    }

    pub fn new_name(&self, index: usize) -> String {
        self.name(&self.new, index)
    }

    fn name(&self, side: &Side, index: usize) -> String {
        let value = self.label.as_ref().and_then(|attribute| scalar(side, index, attribute));
        value.filter(|scalar| !scalar.is_sensitive).map_or_else(|| format!("[{index}]"), |scalar| scalar.text.clone())
    }

    /// The attribute that best names the items for a reader, among those that moved.
    fn best_label(&self, moving: &BTreeSet<AttributePath<'a>>) -> Option<AttributePath<'a>> {
        let (sample, _) = self.moved().next()?;
        let values = moving.iter().filter_map(|attribute| Some((attribute, scalar(&self.old, sample, attribute)?)));
        let fit = values.filter(|(_, scalar)| !scalar.is_sensitive && scalar.text.len() <= LONGEST_LABEL);
        let best =
            fit.min_by_key(|(attribute, scalar)| (!is_a_name(&attribute.1), !scalar.is_string, scalar.text.len()));
        best.map(|(attribute, _)| attribute.clone())
    }

    /// Rules out coincidences: a value can appear at another index by chance, or because numbering starts higher.
    fn is_convincing(&self, plan: &Plan, moving: &BTreeSet<AttributePath>) -> bool {
        let is_resized = !self.old.keys().eq(self.new.keys());
        let is_significant = self.replaces() || self.moved().count() > 1;
        let moves_names = moving.iter().any(|(_, path)| is_a_name(path));
        let staying = self.staying(plan);
        if !staying.is_empty() {
            let keeps_names = staying.iter().any(|path| is_a_name(path));
            return if moves_names == keeps_names { is_resized && is_significant } else { moves_names };
        }
        let is_reordered = self.removed().next().is_none();
        let differs_in_words = |(from, to): (usize, usize)| {
            let text = |index, attribute| scalar(&self.old, index, attribute).map(|scalar| scalar.text.as_str());
            moving.iter().any(|attribute| differ_beyond_digits(text(from, attribute), text(to, attribute)))
        };
        is_resized || is_reordered || ((is_significant || moves_names) && self.moved().any(differs_in_words))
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

fn scalar<'s>(side: &'s Side, index: usize, (suffix, path): &AttributePath) -> Option<&'s Scalar> {
    side.get(&index)?.get(*suffix)?.1.known.get(path)
}

/// Maps old indexes to new ones by their signatures, and returns the attributes whose values moved.
fn moves<'a>(old: &Side<'a>, new: &Side<'a>) -> (BTreeMap<usize, usize>, BTreeSet<AttributePath<'a>>) {
    let changed = changed_attributes(old, new);
    let (old_signatures, new_signatures) = (signatures(old, &changed), signatures(new, &changed));
    let matches: Vec<_> = old_signatures
        .iter()
        .filter_map(|(signature, from)| Some(((*from)?, (*new_signatures.get(signature)?)?, signature.attribute)))
        .collect();
    let mapping = elect(matches.iter().counts_by(|&(from, to, _)| (from, to)));
    let is_move = |(from, to, _): &(usize, usize, &AttributePath)| from != to && mapping.get(from) == Some(to);
    let moving = matches.into_iter().filter(is_move).map(|(.., attribute)| attribute.clone()).collect();
    (mapping, moving)
}

fn sides<'a>(block: &CountedBlock<'a>, is_wanted: impl Fn(&CountedObject) -> bool) -> (Side<'a>, Side<'a>) {
    let (mut old, mut new) = (Side::new(), Side::new());
    for (index, objects) in &block.instances {
        for object in objects.iter().filter(|object| is_wanted(object)) {
            let values = object.change.values();
            for (side, value) in [(&mut old, values.before), (&mut new, values.after)] {
                if !value.is_null() {
                    side.entry(*index).or_default().insert(object.suffix, (object.change, FlatValues::of(&value)));
                }
            }
        }
    }
    (old, new)
}

/// The attributes that change at some index. Only they can reveal a shift: values that come from the index or from the
/// provider stay where they are.
fn changed_attributes<'a>(old: &Side<'a>, new: &Side<'a>) -> HashSet<AttributePath<'a>> {
    let mut attributes = HashSet::new();
    for (index, objects) in new {
        for (suffix, (_, planned)) in objects {
            if let Some((_, found)) = old.get(index).and_then(|objects| objects.get(suffix)) {
                attributes.extend(planned.differences(found).map(|path| (*suffix, path.to_owned())));
            }
        }
    }
    attributes
}

/// A value that may identify an item.
#[derive(PartialEq, Eq, Hash)]
struct Signature<'p, 'a> {
    attribute: &'p AttributePath<'a>,
    /// Set if the value holds the index, counted from 0 or 1, as `web-2` may. The number is then left out of `text`.
    counted_from: Option<usize>,
    text: String,
}

/// The index that has each signature, or `None` if several have it.
fn signatures<'p, 'a>(
    side: &Side<'a>,
    changed: &'p HashSet<AttributePath<'a>>,
) -> HashMap<Signature<'p, 'a>, Option<usize>> {
    let mut signatures = HashMap::new();
    for (&index, objects) in side {
        for (suffix, (_, flat)) in objects {
            for (path, scalar) in flat.known.iter().filter(|(_, scalar)| scalar.text != "true") {
                let Some(attribute) = changed.get(&(*suffix, path.clone())) else { continue };
                let numbered = [0, 1].map(|start| Some((Some(start), without_number(&scalar.text, index + start)?)));
                for (counted_from, text) in numbered.into_iter().flatten().chain([(None, scalar.text.clone())]) {
                    signatures
                        .entry(Signature { attribute, counted_from, text })
                        .and_modify(|at| *at = None)
                        .or_insert(Some(index));
                }
            }
        }
    }
    signatures
}

/// Replaces the last number with `#` if it is `number` and the text has letters too: `web-2` gives `web-#`.
fn without_number(text: &str, number: usize) -> Option<String> {
    let end = text.rfind(|c: char| c.is_ascii_digit())? + 1;
    let start = text[..end].trim_end_matches(|c: char| c.is_ascii_digit()).len();
    let is_it = text[start..end].parse() == Ok(number) && text.contains(char::is_alphabetic);
    is_it.then(|| format!("{}#{}", &text[..start], &text[end..]))
}

/// Pairs old and new indexes, those with the most votes first. In a tie, an item stays where it is.
fn elect(votes: HashMap<(usize, usize), usize>) -> BTreeMap<usize, usize> {
    let ranked = votes.into_iter().sorted_by_key(|&((from, to), votes)| (Reverse(votes), from != to, from, to));
    let (mut mapping, mut taken) = (BTreeMap::new(), HashSet::new());
    for ((from, to), _) in ranked {
        if !mapping.contains_key(&from) && taken.insert(to) {
            mapping.insert(from, to);
        }
    }
    mapping
}
