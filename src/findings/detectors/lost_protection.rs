//! `lost-protection`: the plan destroys something that had `prevent_destroy` before the change.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::findings::changes::{destroys, object_changes, old_address};
use crate::findings::sentences::{finding, list, plural};
use crate::findings::{Evidence, Explained, Prover, Source, removals};
use crate::model::{Finding, FindingKind, Fix, Prose};
use crate::plan::{Action, Address, Change};

const FLAG: &str = "prevent_destroy";

/// The objects of one protected block that the plan destroys.
struct Unprotected<'a> {
    /// The block's address before the change.
    block: String,
    changes: Vec<&'a Change>,
    /// Which segment of the address, a module call or the resource, is gone from the source.
    removed: Option<usize>,
}

pub fn find(evidence: &Evidence, explained: &mut Explained, prover: &mut Prover) -> Option<Finding> {
    let (plan, source) = (evidence.plan.as_ref()?, evidence.source.as_ref()?);
    let before = evidence.before.as_ref().filter(|before| plan.is_destructive() && before.mentions(FLAG))?;
    let destroyed = object_changes(plan).filter(|change| destroys(change));
    let blocks: Vec<Unprotected> = BTreeMap::from_iter(destroyed.into_group_map_by(|one| old_address(one).block()))
        .into_iter()
        .filter_map(|(block, changes)| {
            let address = Address::parse(&changes[0].address);
            let was_protected = before.has_flag(&old_address(changes[0]), FLAG) || before.has_flag(&address, FLAG);
            let is_refused = || plan.errored && source.has_flag(&address, FLAG);
            let removed = (0..address.segments.len()).find(|segment| source.block(&address, *segment).is_none());
            (was_protected && !is_refused()).then_some(Unprotected { block, changes, removed })
        })
        .collect();
    let advice = say!(
        "To keep the resource, undo the change. To stop managing it without destroying it, replace its block with a \
         `removed` block that has `lifecycle { destroy = false }`."
    );
    let mut found = finding(FindingKind::LostProtection, blocks.iter().map(explain), advice)?;
    // A renamed resource needs a `moved` block, which conflicts with a `removed` block.
    let can_be_forgotten = |one: &&Unprotected| {
        one.removed.is_some()
            && one.changes.iter().all(|it| it.previous_address.is_none() && !explained.contains(&it.address))
    };
    let forgettable: Vec<&Unprotected> = blocks.iter().filter(can_be_forgotten).collect();
    if !evidence.operation.destroy {
        found.fix = forget(evidence, source, &forgettable, prover);
    }
    Some(found)
}

fn explain(one: &Unprotected) -> Prose {
    let (address, number) = (Address::parse(&one.changes[0].address), one.changes.len());
    let how = match one.removed {
        Some(segment) if segment < address.last() => {
            say!("was removed with the call to {}", address.up_to_name(segment))
        }
        Some(_) => say!("was removed with the resource block"),
        None => say!("was removed"),
    };
    let deletes = one.changes.iter().any(|change| change.action == Action::Delete);
    say!(
        "{} had `prevent_destroy` before this change, and the plan {} {}. Nothing stops that, because \
         `prevent_destroy` {}.",
        list(one.changes.iter().map(|change| &change.address)),
        say!(if deletes { "destroys" } else { "replaces" }),
        plural(number, "it", "them"),
        how,
    )
}

fn forget(evidence: &Evidence, source: &Source, blocks: &[&Unprotected], prover: &mut Prover) -> Option<Fix> {
    let spared: BTreeSet<&String> = blocks.iter().flat_map(|one| &one.changes).map(|change| &change.address).collect();
    let summary = say!(
        "Add a `removed` block, which stops managing {} without destroying {}.",
        list(blocks.iter().map(|one| &one.block)),
        plural(spared.len(), "it", "them"),
    );
    let (edits, fixed) = removals::prove(evidence, (source, &[]), &spared, prover)?;
    Some(prover.fix(edits, summary, &fixed))
}
