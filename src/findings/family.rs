//! Groups a plan's objects by the `count` that they fall under, be it a resource's or a module's.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::address::Address;
use super::changes::object_changes;
use crate::plan::{Action, Change, Plan};

/// The instances of one counted block, in one module instance.
pub struct Family<'a> {
    /// Without an index, such as `module.app["eu"].aws_subnet.private`.
    pub address: &'a str,
    pub slots: BTreeMap<usize, Vec<Member<'a>>>,
}

/// An object at an index. A module has many.
pub struct Member<'a> {
    /// What follows the index in its address; empty for a resource.
    pub suffix: &'a str,
    pub change: &'a Change,
}

/// Those with several indexes and a change, each before the families inside it.
pub fn all(plan: &Plan) -> Vec<Family<'_>> {
    let mut families: BTreeMap<&str, BTreeMap<usize, Vec<Member>>> = BTreeMap::new();
    for change in object_changes(plan).chain(plan.unchanged()).filter(|change| change.address.contains('[')) {
        for (family, index, suffix) in Address::parse(&change.address).indexes() {
            families.entry(family).or_default().entry(index).or_default().push(Member { suffix, change });
        }
    }
    let all = families.into_iter().map(|(address, slots)| Family { address, slots });
    all.filter(|family| family.slots.len() > 1 && family.changes().any(|change| change.action != Action::NoOp))
        .collect()
}

impl<'a> Family<'a> {
    pub fn changes(&self) -> impl Iterator<Item = &'a Change> {
        self.slots.values().flatten().map(|member| member.change)
    }

    /// The suffixes of the objects that every index has, with the same change at each.
    pub fn uniform(&self) -> HashSet<&'a str> {
        let mut counts: HashMap<_, usize> = HashMap::new();
        for member in self.slots.values().flatten() {
            *counts.entry((member.suffix, &member.change.likeness)).or_default() += 1;
        }
        counts.into_iter().filter(|(_, count)| *count == self.slots.len()).map(|((suffix, _), _)| suffix).collect()
    }

    pub fn instance(&self, index: usize) -> String {
        format!("{}[{index}]", self.address)
    }

    /// The indexes at which everything has this action.
    pub fn wholly(&self, action: Action) -> impl Iterator<Item = usize> {
        let has_it = move |members: &[Member]| members.iter().all(|member| member.change.action == action);
        self.slots.iter().filter(move |(_, members)| has_it(members)).map(|(index, _)| *index)
    }
}
