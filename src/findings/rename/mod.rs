//! `rename`: a deletion and a creation that are the same object under a new address.

mod likeness;
mod pairs;
mod widen;

use std::collections::HashSet;

use self::pairs::Pair;
use super::changes::object_changes;
use super::patch::Patch;
use super::prose::{agreeing, finding, list};
use super::{Explained, Lab, Scene, moves};
use crate::model::{Finding, FindingKind, Fix};
use crate::plan::Plan;

pub fn find(scene: &Scene, explained: &mut Explained, lab: &mut Lab) -> Option<Finding> {
    let plan = scene.plan?;
    let mut pairs = pairs::all(plan, explained);
    let mut fix = prove(scene, plan, &pairs, lab);
    // A pair that is in doubt counts only once the provider has agreed to update it in place.
    if fix.is_none() && pairs.iter().any(|pair| pair.is_in_doubt) {
        pairs.retain(|pair| !pair.is_in_doubt);
        fix = prove(scene, plan, &pairs, lab);
    }
    explained.extend(pairs.iter().flat_map(|pair| [pair.old.address.clone(), pair.new.address.clone()]));

    let moves = widen::moves(plan, &pairs);
    let case = (!moves.is_empty()).then(|| {
        say!(
            "{} {} like a rename without a `moved` block. A new address counts as a new object, so the plan \
                 destroys {} and creates {} again.",
            list(moves.iter().map(|one| say!("{} → {}", &one.from, &one.to))),
            agreeing(moves.len(), "looks", "look"),
            if pairs.len() == 1 { say!("the existing object") } else { say!("the {} existing objects", pairs.len()) },
            agreeing(pairs.len(), "it", "them"),
        )
    });
    let advice = say!("To keep the object, add a `moved` block from its old address to its new one.");
    Some(Finding { fix, ..finding(FindingKind::Rename, case.into_iter(), advice)? })
}

fn prove(scene: &Scene, plan: &Plan, pairs: &[Pair], lab: &mut Lab) -> Option<Fix> {
    let source = scene.source?;
    let moves = widen::moves(plan, pairs);
    let mut patch = Patch::new(source);
    moves::write(&moves, "", source, &mut patch)?;
    let summary = say!("Add {}.", agreeing(moves.len(), "a `moved` block", "`moved` blocks"));
    lab.prove(Some(plan), patch.finish()?, summary, |fixed| {
        let replaced = object_changes(fixed).filter(|change| change.action.is_replacement());
        let replaced: HashSet<&String> = replaced.map(|change| &change.address).collect();
        let is_refuted = |pair: &Pair| pair.is_in_doubt && replaced.contains(&pair.new.address);
        (plan.errored() || moves::spare_objects(plan, fixed)) && !pairs.iter().any(is_refuted)
    })
}
