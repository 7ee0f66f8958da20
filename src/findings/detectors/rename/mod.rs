//! `rename`: a deletion and a creation that are the same object under a new address.

mod by_value;
mod fewest_moves;
mod pairs;

use std::collections::HashSet;

use self::pairs::Pair;
use crate::findings::changes::object_changes;
use crate::findings::patch::Patch;
use crate::findings::sentences::{finding, list, plural};
use crate::findings::{Evidence, Explained, Prover, moves};
use crate::model::{Finding, FindingKind, Fix};
use crate::plan::Plan;

pub fn find(evidence: &Evidence, explained: &mut Explained, prover: &mut Prover) -> Option<Finding> {
    let plan = evidence.plan.as_ref()?;
    let mut pairs = pairs::all(plan, explained);
    let mut fix = prove(evidence, plan, &pairs, prover);
    // A doubtful pair is reported only if the trial plan shows that the provider would not replace the moved object.
    if fix.is_none() && pairs.iter().any(|pair| pair.is_in_doubt) {
        pairs.retain(|pair| !pair.is_in_doubt);
        fix = prove(evidence, plan, &pairs, prover);
    }
    explained.extend(pairs.iter().flat_map(|pair| [pair.old.address.clone(), pair.new.address.clone()]));

    let moves = fewest_moves::moves(plan, &pairs);
    let case = (!moves.is_empty()).then(|| {
        say!(
            "{} {} like a rename without a `moved` block. A new address counts as a new object, so the plan destroys \
             {} and creates {} again.",
            list(moves.iter().map(|one| say!("{} → {}", &one.from, &one.to))),
            plural(moves.len(), "looks", "look"),
            if pairs.len() == 1 { say!("the existing object") } else { say!("the {} existing objects", pairs.len()) },
            plural(pairs.len(), "it", "them"),
        )
    });
    let advice = say!("To keep the object, add a `moved` block from its old address to its new one.");
    Some(Finding { fix, ..finding(FindingKind::Rename, case.into_iter(), advice)? })
}

fn prove(evidence: &Evidence, plan: &Plan, pairs: &[Pair], prover: &mut Prover) -> Option<Fix> {
    let source = evidence.source.as_ref()?;
    let moves = fewest_moves::moves(plan, pairs);
    let edits = moves::write(&moves, "", Patch::new(source))?;
    let summary = say!("Add {}.", plural(moves.len(), "a `moved` block", "`moved` blocks"));
    prover.prove(edits, summary, |fixed| {
        let replaced = object_changes(fixed).filter(|change| change.action.is_replacement());
        let replaced: HashSet<&String> = replaced.map(|change| &change.address).collect();
        let is_refuted = |pair: &Pair| pair.is_in_doubt && replaced.contains(&pair.new.address);
        (plan.errored || moves::destroy_and_create_less(plan, fixed)) && !pairs.iter().any(is_refuted)
    })
}
