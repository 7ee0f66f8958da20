//! `index-hole`: the state lacks an index, so a lower `count` creates one object and destroys its twin.

use std::collections::{BTreeMap, HashSet};

use super::changes::rewrites;
use super::family::{self, Family};
use super::leaves::{Leaves, argument, differ_beyond_digits};
use super::moves::{self, Move};
use super::patch::Patch;
use super::prose::{agreeing, finding, list};
use super::{Explained, Lab, Scene};
use crate::model::{Finding, FindingKind, Fix};
use crate::plan::{Action, Plan};

const WARNING: &str = "# Delete this block before the count is raised again.\n";

pub fn find(scene: &Scene, explained: &mut Explained, lab: &mut Lab) -> Option<Finding> {
    let plan = scene.plan?;
    let mut holes: Vec<Vec<Move>> = Vec::new();
    for family in family::all(plan) {
        if family.changes().any(|change| explained.contains(&change.address)) {
            continue;
        }
        let pairs = fillings(plan, &family);
        let members = pairs.iter().flat_map(|(from, to)| family.slots[from].iter().chain(&family.slots[to]));
        explained.extend(members.map(|member| member.change.address.clone()));
        let moves = pairs.iter().map(|&(from, to)| Move { from: family.instance(from), to: family.instance(to) });
        holes.extend((!pairs.is_empty()).then(|| moves.collect()));
    }
    let cases = holes.iter().map(|moves| {
        say!(
            "The state has no {}, so the plan creates {}. It also destroys {}, which {} out of range for `count`. \
                 The state already has what you need, at another index.",
            list(moves.iter().map(|one| &one.to)),
            agreeing(moves.len(), "it", "them"),
            list(moves.iter().map(|one| &one.from)),
            agreeing(moves.len(), "is", "are"),
        )
    });
    let all = holes.concat();
    let advice = say!(
        "Add a `moved` block {}. Delete it before you raise `count` again.",
        list(all.iter().map(|one| say!("from {} to {}", &one.from, &one.to)))
    );
    let found = finding(FindingKind::IndexHole, cases, advice)?;
    Some(Finding { fix: fix(scene, plan, &all, lab), ..found })
}

/// The index that is destroyed, and the gap that it could fill.
fn fillings(plan: &Plan, family: &Family) -> Vec<(usize, usize)> {
    let pairs: Vec<_> = family.wholly(Action::Delete).zip(family.wholly(Action::Create)).collect();
    if pairs.is_empty() {
        return pairs;
    }
    // What the pull request changes in the other instances, it changes in this one too.
    let mut edited = HashSet::new();
    for member in family.slots.values().flatten().filter(|member| rewrites(member.change)) {
        let values = member.change.values();
        let (before, after) = (Leaves::of(&values.before), Leaves::of(&values.after));
        edited.extend(after.differences(&before).map(|path| (member.suffix, path.to_owned())));
    }
    let are_twins = |&(from, to): &(usize, usize)| {
        let doomed: BTreeMap<_, _> = family.slots[&from].iter().map(|member| (member.suffix, member.change)).collect();
        let is_matched = |created: &family::Member| {
            let Some(old) = doomed.get(created.suffix) else { return false };
            let (before, after) = (Leaves::of(&old.values().before), Leaves::of(&created.change.values().after));
            let mut set = after.differences(&before).filter(|path| plan.sets(created.change, argument(path)));
            set.all(|path| {
                edited.contains(&(created.suffix, path.to_owned()))
                    || !differ_beyond_digits(before.text(path), after.text(path))
            })
        };
        from > to && family.slots[&to].iter().all(is_matched)
    };
    pairs.into_iter().filter(are_twins).collect()
}

fn fix(scene: &Scene, plan: &Plan, all: &[Move], lab: &mut Lab) -> Option<Fix> {
    let source = scene.source?;
    let mut patch = Patch::new(source);
    moves::write(all, WARNING, source, &mut patch)?;
    let summary =
        say!("Add a `moved` block that moves the existing object to the missing index. Delete that block before \
                 you raise `count` again.");
    lab.prove(Some(plan), patch.finish()?, summary, |fixed| moves::spare_objects(plan, fixed))
}
