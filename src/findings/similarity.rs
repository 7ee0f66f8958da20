//! Measures how similar a created object is to a deleted one.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::findings::flat_values::{FlatValues, argument, is_a_name};
use crate::plan::{Action, Address, Change, Plan, Segment};

pub struct Object<'a> {
    pub change: &'a Change,
    pub address: Address<'a>,
    /// The planned values, or for a deletion the old ones.
    pub flat: FlatValues,
}

#[derive(Clone, Copy)]
pub struct Similarity {
    pub matching: usize,
    pub differing: usize,
    pub shares_text: bool,
    pub shares_a_name: bool,
    pub has_another_name: bool,
    /// Some arguments are unknown until apply, so they could match anything.
    pub has_unknowns: bool,
    pub repetition: Repetition,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Repetition {
    OtherBlock,
    /// Two instances of one block.
    OtherKey,
    /// One block went from `count` to `for_each`, or the like.
    Changed,
}

impl<'a> Object<'a> {
    pub fn of(change: &'a Change) -> Self {
        let values = change.values();
        let leaves = matches!(change.action, Action::Delete | Action::Forget);
        let flat = FlatValues::of(if leaves { &values.before } else { &values.after });
        Self { change, address: Address::parse(&change.address), flat }
    }

    /// The paths and values that the source sets, as opposed to the provider's defaults.
    pub fn arguments(&self, plan: &Plan) -> impl Iterator<Item = (&str, &str)> {
        let set = self.flat.known.iter().filter(|(path, _)| plan.sets(self.change, argument(path)));
        set.map(|(path, scalar)| (path.as_str(), scalar.text.as_str()))
    }

    /// A hash that is equal for instances of one block with the same arguments.
    pub fn identity(&self, plan: &Plan) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.address.block(), self.arguments(plan).collect::<Vec<_>>()).hash(&mut hasher);
        hasher.finish()
    }
}

impl Similarity {
    pub fn between(plan: &Plan, old: &Object, new: &Object) -> Self {
        let is_set = |path: &str| plan.sets(new.change, argument(path));
        let matching = new.arguments(plan).filter(|(path, text)| old.flat.text(path) == Some(text));
        let matching: Vec<&str> = matching.map(|(path, _)| path).collect();
        let is_a_new_default = |path: &str| !is_set(path) && new.flat.known.contains_key(path);
        let differing: Vec<_> = new.flat.differences(&old.flat).filter(|path| !is_a_new_default(path)).collect();
        let kind = |segment: &Segment| (segment.key.is_empty(), segment.index().is_some());
        Self {
            matching: matching.len(),
            differing: differing.len(),
            shares_text: matching.iter().any(|path| new.flat.known[*path].is_string),
            // An argument such as `cluster_name` names another object.
            shares_a_name: matching.iter().any(|path| is_a_name(path) && !path.ends_with("_name")),
            has_another_name: differing.iter().any(|path| is_a_name(path)),
            has_unknowns: new.flat.unknown.iter().any(|path| new.change.sets(argument(path))),
            repetition: if old.address.block() != new.address.block() {
                Repetition::OtherBlock
            } else if old.address.segments.iter().map(kind).eq(new.address.segments.iter().map(kind)) {
                Repetition::OtherKey
            } else {
                Repetition::Changed
            },
        }
    }
}
