//! Groups a plan's objects by the resource or module call whose `count` they fall under.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::changes::object_changes;
use crate::plan::{Action, Address, Change, Plan};

/// A resource or module call that has `count`, within one module instance.
pub struct CountedBlock<'a> {
    /// Without an index, such as `module.app["eu"].aws_subnet.private`.
    pub address: &'a str,
    pub instances: BTreeMap<usize, Vec<CountedObject<'a>>>,
}

/// An object at one index. A resource has one at each index, and a module call may have many.
pub struct CountedObject<'a> {
    /// What follows the index in its address; empty for a resource.
    pub suffix: &'a str,
    pub change: &'a Change,
}

/// The blocks that have several instances and at least one change. A module call comes before the blocks inside it.
pub fn all(plan: &Plan) -> Vec<CountedBlock<'_>> {
    let mut blocks: BTreeMap<&str, BTreeMap<usize, Vec<CountedObject>>> = BTreeMap::new();
    for change in object_changes(plan).chain(plan.unchanged.iter()).filter(|change| change.address.contains('[')) {
        for (block, index, suffix) in Address::parse(&change.address).indexes() {
            blocks.entry(block).or_default().entry(index).or_default().push(CountedObject { suffix, change });
        }
    }
    let all = blocks.into_iter().map(|(address, instances)| CountedBlock { address, instances });
    all.filter(|block| block.instances.len() > 1 && block.changes().any(|change| change.action != Action::NoOp))
        .collect()
}

impl<'a> CountedBlock<'a> {
    pub fn changes(&self) -> impl Iterator<Item = &'a Change> {
        self.instances.values().flatten().map(|object| object.change)
    }

    /// The suffixes of the objects that every index has, with the same change at each.
    pub fn uniform(&self) -> HashSet<&'a str> {
        let counts = self.instances.values().flatten().counts_by(|object| (object.suffix, &object.change.diff_hash));
        counts.into_iter().filter(|(_, count)| *count == self.instances.len()).map(|((suffix, _), _)| suffix).collect()
    }

    pub fn instance(&self, index: usize) -> String {
        format!("{}[{index}]", self.address)
    }

    /// The indexes at which every object has this action.
    pub fn indexes_with(&self, action: Action) -> impl Iterator<Item = usize> {
        let has_it = move |objects: &[CountedObject]| objects.iter().all(|object| object.change.action == action);
        self.instances.iter().filter(move |(_, objects)| has_it(objects)).map(|(index, _)| *index)
    }
}
