//! `index-hole`: the state has `[0]` and `[2]`, so `count = 2` creates `[1]` and destroys the identical `[2]`.

use std::collections::BTreeMap;

use crate::findings::changes::updates_or_replaces;
use crate::findings::counted_block::{self, CountedBlock, CountedObject};
use crate::findings::flat_values::{FlatValues, argument, differ_beyond_digits};
use crate::findings::hashed::{Hashed, HashedSet};
use crate::findings::moves::{self, Move};
use crate::findings::patch::Patch;
use crate::findings::sentences::{finding, list, plural};
use crate::findings::{Evidence, Explained, Prover};
use crate::model::{Finding, FindingKind, Fix};
use crate::plan::{Action, Plan};

const WARNING: &str = "# Delete this block before the count is raised again.\n";

pub fn find(evidence: &Evidence, explained: &mut Explained, prover: &mut Prover) -> Option<Finding> {
    let plan = evidence.plan.as_ref()?;
    let mut holes: Vec<Vec<Move>> = Vec::new();
    for block in counted_block::all(plan) {
        if block.changes().any(|change| explained.contains(&change.address)) {
            continue;
        }
        let pairs = movable_pairs(plan, &block);
        let objects = pairs.iter().flat_map(|(from, to)| block.instances[from].iter().chain(&block.instances[to]));
        explained.extend(objects.map(|object| object.change.address.clone()));
        let moves = pairs.iter().map(|&(from, to)| Move { from: block.instance(from), to: block.instance(to) });
        holes.extend((!pairs.is_empty()).then(|| moves.collect()));
    }
    let cases = holes.iter().map(|moves| {
        say!(
            "The state has no {}, so the plan creates {}. It also destroys {}, which {} out of range for `count`. The \
             state already has what you need, at another index.",
            list(moves.iter().map(|one| &one.to)),
            plural(moves.len(), "it", "them"),
            list(moves.iter().map(|one| &one.from)),
            plural(moves.len(), "is", "are"),
        )
    });
    let all = holes.concat();
    let advice = say!(
        "Add a `moved` block {}. Delete it before you raise `count` again.",
        list(all.iter().map(|one| say!("from {} to {}", &one.from, &one.to)))
    );
    let found = finding(FindingKind::IndexHole, cases, advice)?;
    Some(Finding { fix: fix(evidence, plan, &all, prover), ..found })
}

/// Pairs of an index that is destroyed and a missing index that its object could move to.
fn movable_pairs(plan: &Plan, block: &CountedBlock) -> Vec<(usize, usize)> {
    let pairs: Vec<_> = block.indexes_with(Action::Delete).zip(block.indexes_with(Action::Create)).collect();
    if pairs.is_empty() {
        return pairs;
    }
    // An argument that the change edits in the other instances may differ between the two as well.
    let mut edited = HashedSet::default();
    for object in block.instances.values().flatten().filter(|object| updates_or_replaces(object.change)) {
        let [before, after] = FlatValues::before_and_after(object.change);
        edited.extend(after.differences(&before).map(|path| Hashed::of((object.suffix, path))));
    }
    let are_identical = |&(from, to): &(usize, usize)| {
        let destroyed: BTreeMap<_, _> =
            block.instances[&from].iter().map(|object| (object.suffix, object.change)).collect();
        let is_matched = |created: &CountedObject| {
            let Some(old) = destroyed.get(created.suffix) else { return false };
            let before = FlatValues::of(&old.values().before);
            let after = FlatValues::of(&created.change.values().after);
            let mut set = after.differences(&before).filter(|path| plan.sets(created.change, argument(path)));
            set.all(|path| {
                edited.contains(&Hashed::of((created.suffix, path)))
                    || !differ_beyond_digits(before.text(path), after.text(path))
            })
        };
        from > to && block.instances[&to].iter().all(is_matched)
    };
    pairs.into_iter().filter(are_identical).collect()
}

fn fix(evidence: &Evidence, plan: &Plan, all: &[Move], prover: &mut Prover) -> Option<Fix> {
    let edits = moves::write(all, WARNING, Patch::new(evidence.source.as_ref()?))?;
    let summary = say!(
        "Add a `moved` block that moves the existing object to the missing index. Delete that block before you raise \
         `count` again."
    );
    prover.prove(edits, summary, |fixed| moves::destroy_and_create_less(plan, fixed))
}
