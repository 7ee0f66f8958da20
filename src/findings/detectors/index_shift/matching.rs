//! Works out which item was at which index, from values that are planned for one index and found at another.

use std::cell::LazyCell;
use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use crate::findings::changes::updates_or_replaces;
use crate::findings::counted_block::{CountedBlock, CountedObject};
use crate::findings::flat_values::{FlatValues, PackedValues, argument, differ_beyond_digits, is_a_name};
use crate::findings::hashed::{Hashed, HashedMap, HashedSet};
use crate::plan::{Change, Plan, Values};

/// A longer value is not used as an item's name in the finding.
const LONGEST_LABEL: usize = 80;
const BATCH: usize = 1000;

pub struct Shift<'a> {
    pub block: CountedBlock<'a>,
    /// The new index of each item that stays, by its old one.
    pub mapping: BTreeMap<usize, usize>,
    old: Side<'a>,
    new: Side<'a>,
    /// The attribute that names the items: an object's address suffix, and a path in that object.
    label: Option<(&'a str, String)>,
}

/// The objects that exist before the plan, or after it. They are sorted by index, and then by suffix.
struct Side<'a>(Vec<Member<'a>>);

struct Member<'a> {
    index: usize,
    /// The rest of its address.
    suffix: &'a str,
    change: &'a Change,
    values: PackedValues,
}

/// The attributes whose values have moved to another index.
#[derive(Default)]
struct Moving {
    attributes: HashedSet,
    has_a_name: bool,
}

impl<'a> Shift<'a> {
    pub fn detect(plan: &Plan, block: CountedBlock<'a>) -> Option<Self> {
        if !block.changes().any(updates_or_replaces) {
            return None;
        }
        // A change that is the same at every index cannot identify an item. Skipping those saves most of the work in a
        // large module.
        let uniform = block.uniform();
        let ([old, new], changed) = sides(&block, |object| !uniform.contains(object.suffix));
        let (mut mapping, moving) = moves(&old, &new, &changed);
        if moving.attributes.is_empty() {
            return None;
        }
        let [old, new] = if uniform.is_empty() { [old, new] } else { sides(&block, |_| true).0 };
        // If no item moved from or to an index, it still holds the same item, edited or not.
        let taken: HashSet<usize> = mapping.values().copied().collect();
        for index in old.indexes().filter(|index| !new.at(*index).is_empty() && !taken.contains(index)) {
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
        self.old.indexes().filter(|index| !self.mapping.contains_key(index))
    }

    pub fn added(&self) -> impl Iterator<Item = usize> {
        let taken: HashSet<&usize> = self.mapping.values().collect();
        self.new.indexes().filter(move |index| !taken.contains(index))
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
        let value = self.label.as_ref().and_then(|(suffix, path)| {
            let flat = side.values(index, suffix)?;
            flat.scalar(path).filter(|scalar| !scalar.is_sensitive).map(|scalar| scalar.text.to_owned())
        });
        value.unwrap_or_else(|| format!("[{index}]"))
    }

    /// The attribute that best names the items for a reader, among those that moved.
    fn best_label(&self, moving: &Moving) -> Option<(&'a str, String)> {
        let (sample, _) = self.moved().next()?;
        let best_in = |member: &Member<'a>| {
            let flat = member.values.unpack();
            let values = flat.known().filter(|(path, _)| moving.attributes.contains(&attribute(member.suffix, path)));
            let fit = values.filter(|(_, scalar)| !scalar.is_sensitive && scalar.text.len() <= LONGEST_LABEL);
            let best = fit.map(|(path, scalar)| ((!is_a_name(path), !scalar.is_string, scalar.text.len()), path)).min();
            best.map(|(rank, path)| (rank, (member.suffix, path.to_owned())))
        };
        self.old.at(sample).iter().filter_map(best_in).min().map(|(_, attribute)| attribute)
    }

    /// Rules out coincidences: a value can appear at another index by chance, or because numbering starts higher.
    fn is_convincing(&self, plan: &Plan, moving: &Moving) -> bool {
        let is_resized = !self.old.indexes().eq(self.new.indexes());
        let is_significant = self.replaces() || self.moved().count() > 1;
        let moves_names = moving.has_a_name;
        if let Some(keeps_names) = self.staying(plan) {
            return if moves_names == keeps_names { is_resized && is_significant } else { moves_names };
        }
        let is_reordered = self.removed().next().is_none();
        let differs_in_words = |(from, to): (usize, usize)| {
            self.old.at(from).iter().chain(self.old.at(to)).any(|member| {
                let [one, other] = [from, to].map(|index| self.old.values(index, member.suffix).unwrap_or_default());
                one.beside(&other).any(|(path, sides)| {
                    let [one, other] = sides.map(|side| side.map(|scalar| scalar.text));
                    differ_beyond_digits(one, other) && moving.attributes.contains(&attribute(member.suffix, path))
                })
            })
        };
        is_resized || is_reordered || ((is_significant || moves_names) && self.moved().any(differs_in_words))
    }

    /// Looks for arguments that tell the instances apart, and yet stay at their index. If there are any, says whether
    /// one of them is a name.
    fn staying(&self, plan: &Plan) -> Option<bool> {
        let mut has_a_name = None;
        for (from, to) in self.moved() {
            for Member { suffix, change, values, .. } in self.new.at(to) {
                let Some(found) = self.old.values(from, suffix) else { continue };
                let planned = values.unpack();
                let replaced = LazyCell::new(|| self.old.values(to, suffix).unwrap_or_default());
                let replacing = LazyCell::new(|| self.new.values(from, suffix).unwrap_or_default());
                let is_kept = |old: Option<&str>, new| old.is_some() && old == new;
                let stays = |path: &&str| {
                    let (old, new) = (found.text(path), planned.text(path));
                    plan.sets(change, argument(path))
                        && differ_beyond_digits(old, new)
                        && (is_kept(replaced.text(path), new) || is_kept(old, replacing.text(path)))
                };
                has_a_name = has_a_name.max(planned.differences(&found).filter(stays).map(is_a_name).max());
            }
        }
        has_a_name
    }
}

impl<'a> Side<'a> {
    fn indexes(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|member| member.index).dedup()
    }

    fn at(&self, index: usize) -> &[Member<'a>] {
        let [start, end] = [Ordering::Less, Ordering::Equal]
            .map(|last| self.0.partition_point(|member| member.index.cmp(&index) <= last));
        &self.0[start..end]
    }

    fn values(&self, index: usize, suffix: &str) -> Option<FlatValues> {
        let at = self.0.binary_search_by_key(&(index, suffix), |member| (member.index, member.suffix)).ok()?;
        Some(self.0[at].values.unpack())
    }

    /// Visits each signature with the position of its member. They come in batches, since lookups in a large table are
    /// much faster back to back.
    fn each_signature(&self, changed: &HashedSet, mut visit: impl FnMut(Hashed, usize)) {
        let mut batch = Vec::new();
        for (at, member) in self.0.iter().enumerate() {
            member.signatures(changed, |signature, _, _| batch.push((signature, at)));
            if batch.len() >= BATCH || at + 1 == self.0.len() {
                batch.drain(..).for_each(|(signature, at)| visit(signature, at));
            }
        }
    }
}

impl Member<'_> {
    /// Visits the values that may identify an item, each with its attribute and path. One that holds the index, counted
    /// from 0 or 1 as `web-2` may, has a second signature without that number.
    fn signatures(&self, changed: &HashedSet, mut visit: impl FnMut(Hashed, Hashed, &str)) {
        for (path, scalar) in self.values.unpack().known().filter(|(_, scalar)| scalar.text != "true") {
            let attribute = attribute(self.suffix, path);
            if changed.contains(&attribute) {
                visit(Hashed::of((attribute, scalar.text)), attribute, path);
                if let Some(numbered) = without_index(scalar.text, self.index) {
                    visit(Hashed::of((attribute, numbered)), attribute, path);
                }
            }
        }
    }
}

/// Which member of a side has a signature.
#[derive(Clone, Copy, Default)]
struct Holder(u32);

impl Holder {
    const SEVERAL: u32 = u32::MAX;

    fn add(&mut self, position: usize) {
        self.0 = if self.0 == 0 { position as u32 + 1 } else { Self::SEVERAL };
    }

    /// Its index, if there is exactly one.
    fn index(self, side: &Side) -> Option<usize> {
        side.0.get(self.0.checked_sub(1)? as usize).map(|member| member.index)
    }
}

/// Maps old indexes to new ones by their signatures, and returns the attributes whose values moved.
fn moves(old: &Side, new: &Side, changed: &HashedSet) -> (BTreeMap<usize, usize>, Moving) {
    let mut holders: HashedMap<[Holder; 2]> = HashedMap::default();
    old.each_signature(changed, |signature, at| holders.entry(signature).or_default()[0].add(at));
    new.each_signature(changed, |signature, at| holders.get_mut(&signature).into_iter().for_each(|it| it[1].add(at)));
    let indexes = |[from, to]: &[Holder; 2]| to.index(new).and_then(|to| Some((from.index(old)?, to)));
    let mapping = elect(holders.values().filter_map(indexes).counts());
    let mut moving = Moving::default();
    for member in &old.0 {
        let Some(&to) = mapping.get(&member.index).filter(|to| **to != member.index) else { continue };
        member.signatures(changed, |signature, attribute, path| {
            if !moving.attributes.contains(&attribute) && indexes(&holders[&signature]) == Some((member.index, to)) {
                moving.attributes.insert(attribute);
                moving.has_a_name |= is_a_name(path);
            }
        });
    }
    (mapping, moving)
}

/// Also gives the attributes that change at some index. Only they can reveal a shift: values that come from the index
/// or from the provider stay where they are.
fn sides<'a>(block: &CountedBlock<'a>, is_wanted: impl Fn(&CountedObject) -> bool) -> ([Side<'a>; 2], HashedSet) {
    let (mut sides, mut changed) = ([Vec::new(), Vec::new()], HashedSet::default());
    for (&index, objects) in &block.instances {
        let wanted = objects.iter().filter(|object| is_wanted(object));
        for &CountedObject { suffix, change } in wanted.sorted_by_key(|object| object.suffix) {
            let Values { before, after } = change.values();
            let flats = [before, after].map(|value| (!value.is_null()).then(|| FlatValues::of(&value)));
            if let [Some(found), Some(planned)] = &flats {
                changed.extend(planned.differences(found).map(|path| attribute(suffix, path)));
            }
            for (side, flat) in sides.iter_mut().zip(flats) {
                side.extend(flat.map(|flat| Member { index, suffix, change, values: flat.pack() }));
            }
        }
    }
    (sides.map(Side), changed)
}

/// Stands for this path in this object of any instance.
fn attribute(suffix: &str, path: &str) -> Hashed {
    Hashed::of((suffix, path))
}

/// If the text has letters and its last number is the index, counted from 0 or 1: the text with `#` for the number,
/// and that start. At index 1, `web-2` gives `("web-#", 1)`.
fn without_index(text: &str, index: usize) -> Option<(String, usize)> {
    let end = text.bytes().rposition(|byte| byte.is_ascii_digit())? + 1;
    let start = text.as_bytes()[..end].iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |at| at + 1);
    let counted_from = text[start..end].parse::<usize>().ok()?.checked_sub(index)?;
    let is_it = counted_from <= 1 && text.contains(char::is_alphabetic);
    is_it.then(|| ([&text[..start], "#", &text[end..]].concat(), counted_from))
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
