//! Measures how similar a created object is to a deleted one.

use crate::findings::flat_values::{FlatValues, PackedValues, argument, is_a_name};
use crate::findings::hashed::Hashed;
use crate::plan::{Action, Address, Change, Plan, Segment};

pub struct Object<'a, Values = FlatValues> {
    pub change: &'a Change,
    pub address: Address<'a>,
    /// The planned values, or for a deletion the old ones.
    pub flat: Values,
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

    pub fn pack(self) -> Object<'a, PackedValues> {
        Object { change: self.change, address: self.address, flat: self.flat.pack() }
    }

    /// The paths and values that the source sets, as opposed to the provider's defaults.
    pub fn arguments<'s>(&'s self, plan: &Plan) -> impl Iterator<Item = (&'s str, &'s str)> {
        let mut is_set = self.sets(plan);
        self.flat.known().filter(move |(path, _)| is_set(path)).map(|(path, scalar)| (path, scalar.text))
    }

    /// Tells whether the source sets a path. Neighbouring paths are mostly in one argument, which is looked up once.
    fn sets<'s>(&'s self, plan: &Plan) -> impl FnMut(&'s str) -> bool {
        let mut last = None;
        move |path| {
            let name = argument(path);
            let known = last.filter(|(last_name, _)| *last_name == name);
            last.insert(known.unwrap_or_else(|| (name, plan.sets(self.change, name)))).1
        }
    }

    /// Whether [`Similarity::between`] would find nothing that differs. It stops at the first value that does.
    pub fn is_exactly(&self, old: &Object, plan: &Plan) -> bool {
        let is_a_new_default = |path| !plan.sets(self.change, argument(path)) && self.flat.text(path).is_some();
        self.flat.differences(&old.flat).all(is_a_new_default)
    }

    /// Equal for instances of one block with the same arguments.
    pub fn identity(&self, plan: &Plan) -> Hashed {
        Hashed::of((self.address.block(), self.arguments(plan).collect::<Vec<_>>()))
    }
}

impl<'a> Object<'a, PackedValues> {
    pub fn unpack(&self) -> Object<'a> {
        Object { change: self.change, address: self.address.clone(), flat: self.flat.unpack() }
    }
}

impl Similarity {
    pub fn between(plan: &Plan, old: &Object, new: &Object) -> Self {
        let mut found = Self {
            matching: 0,
            differing: 0,
            shares_text: false,
            shares_a_name: false,
            has_another_name: false,
            has_unknowns: new.flat.unknown().any(|path| new.change.sets(argument(path))),
            repetition: Repetition::between(&old.address, &new.address),
        };
        let mut is_set = new.sets(plan);
        for (path, sides) in new.flat.beside(&old.flat) {
            match sides {
                // The provider's default.
                [Some(_), _] if !is_set(path) => {}
                [None, _] if new.flat.is_unknown(path) => {}
                [Some(planned), Some(existing)] if planned.text == existing.text => {
                    found.matching += 1;
                    found.shares_text |= planned.is_string;
                    // An argument such as `cluster_name` names another object.
                    found.shares_a_name = found.shares_a_name || (is_a_name(path) && !path.ends_with("_name"));
                }
                _ => {
                    found.differing += 1;
                    found.has_another_name = found.has_another_name || is_a_name(path);
                }
            }
        }
        found
    }
}

impl Repetition {
    pub fn between(old: &Address, new: &Address) -> Self {
        let kind = |segment: &Segment| (segment.key.is_empty(), segment.index().is_some());
        if !old.is_in_block_of(new) {
            Self::OtherBlock
        } else if old.segments.iter().map(kind).eq(new.segments.iter().map(kind)) {
            Self::OtherKey
        } else {
            Self::Changed
        }
    }
}
