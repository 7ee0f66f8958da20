//! Compares the arguments of a creation with the values of a deleted object.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::findings::address::{Address, Step};
use crate::findings::leaves::{Leaves, argument, is_a_name};
use crate::plan::{Action, Change, Plan};

pub struct Object<'a> {
    pub change: &'a Change,
    pub address: Address<'a>,
    /// As planned; for a deletion, as they were.
    pub leaves: Leaves,
}

#[derive(Clone, Copy)]
pub struct Likeness {
    pub agreeing: usize,
    pub differing: usize,
    pub shares_text: bool,
    pub shares_a_name: bool,
    pub has_another_name: bool,
    /// Some arguments are not known yet, and so agree with anything.
    pub is_open: bool,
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
        let leaves = Leaves::of(if change.action == Action::Delete { &values.before } else { &values.after });
        Self { change, address: Address::parse(&change.address), leaves }
    }

    /// The paths and values that the source sets, as opposed to the provider's defaults.
    pub fn arguments(&self, plan: &Plan) -> impl Iterator<Item = (&str, &str)> {
        let set = self.leaves.known.iter().filter(|(path, _)| plan.sets(self.change, argument(path)));
        set.map(|(path, leaf)| (path.as_str(), leaf.text.as_str()))
    }

    /// The same for instances of one block that have the same arguments.
    pub fn identity(&self, plan: &Plan) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.address.block(), self.arguments(plan).collect::<Vec<_>>()).hash(&mut hasher);
        hasher.finish()
    }
}

impl Likeness {
    pub fn between(plan: &Plan, old: &Object, new: &Object) -> Self {
        let is_set = |path: &str| plan.sets(new.change, argument(path));
        let agreeing = new.arguments(plan).filter(|(path, text)| old.leaves.text(path) == Some(text));
        let agreeing: Vec<&str> = agreeing.map(|(path, _)| path).collect();
        let is_a_new_default = |path: &str| !is_set(path) && new.leaves.known.contains_key(path);
        let differing: Vec<_> = new.leaves.differences(&old.leaves).filter(|path| !is_a_new_default(path)).collect();
        let kind = |step: &Step| (step.key.is_empty(), step.index().is_some());
        Self {
            agreeing: agreeing.len(),
            differing: differing.len(),
            shares_text: agreeing.iter().any(|path| new.leaves.known[*path].is_string),
            // `cluster_name` and the like name something else.
            shares_a_name: agreeing.iter().any(|path| is_a_name(path) && !path.ends_with("_name")),
            has_another_name: differing.iter().any(|path| is_a_name(path)),
            is_open: new.leaves.unknown.iter().any(|path| new.change.sets(argument(path))),
            repetition: if old.address.block() != new.address.block() {
                Repetition::OtherBlock
            } else if old.address.steps.iter().map(kind).eq(new.address.steps.iter().map(kind)) {
                Repetition::OtherKey
            } else {
                Repetition::Changed
            },
        }
    }
}
