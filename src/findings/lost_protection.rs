//! `lost-protection`: the plan destroys something that had `prevent_destroy` before the change.

use std::collections::{BTreeMap, BTreeSet};

use super::address::Address;
use super::changes::{destroys, object_changes, origin};
use super::patch::Patch;
use super::prose::{agreeing, finding, list};
use super::{Explained, Lab, Scene, Source};
use crate::model::{Finding, FindingKind, Fix, Prose};
use crate::plan::{Action, Change, Plan};

const FLAG: &str = "prevent_destroy";

/// The doomed objects of one block.
struct Loss<'a> {
    /// As it was before the change.
    block: String,
    changes: Vec<&'a Change>,
    /// The step of its address, a module call or the resource, that the source no longer has.
    removed: Option<usize>,
}

pub fn find(scene: &Scene, explained: &mut Explained, lab: &mut Lab) -> Option<Finding> {
    let (plan, source) = (scene.plan?, scene.source?);
    let before = scene.before.filter(|before| plan.is_destructive() && before.mentions(FLAG))?;
    let mut doomed: BTreeMap<String, Vec<&Change>> = BTreeMap::new();
    for change in object_changes(plan).filter(|change| destroys(change)) {
        doomed.entry(origin(change).block()).or_default().push(change);
    }
    let losses: Vec<Loss> = doomed
        .into_iter()
        .filter_map(|(block, changes)| {
            let address = Address::parse(&changes[0].address);
            let was_protected = before.has_flag(&origin(changes[0]), FLAG) || before.has_flag(&address, FLAG);
            let is_refused = || plan.errored() && source.has_flag(&address, FLAG);
            let removed = (0..address.steps.len()).find(|step| source.block(&address, *step).is_none());
            (was_protected && !is_refused()).then_some(Loss { block, changes, removed })
        })
        .collect();
    let advice = say!(
        "To keep the resource, undo the change. To stop managing it without destroying it, replace its block \
                 with a `removed` block that has `lifecycle { destroy = false }`."
    );
    let mut found = finding(FindingKind::LostProtection, losses.iter().map(explain), advice)?;
    // What was renamed needs a `moved` block, which cannot stand beside a `removed` one.
    let can_be_forgotten = |loss: &&Loss| {
        loss.removed.is_some()
            && loss.changes.iter().all(|one| one.previous_address.is_none() && !explained.contains(&one.address))
    };
    let forgettable: Vec<&Loss> = losses.iter().filter(can_be_forgotten).collect();
    if scene.task.is_none_or(|task| !task.destroy) {
        found.fix = forget(plan, source, before, &forgettable, lab);
    }
    Some(found)
}

fn explain(loss: &Loss) -> Prose {
    let (address, number) = (Address::parse(&loss.changes[0].address), loss.changes.len());
    let how = match loss.removed {
        Some(step) if step < address.last() => say!("was removed with the call to {}", address.up_to_name(step)),
        Some(_) => say!("was removed with the resource block"),
        None => say!("was removed"),
    };
    let deletes = loss.changes.iter().any(|change| change.action == Action::Delete);
    say!(
        "{} had `prevent_destroy` before this change, and the plan {} {}. Nothing stops that, because \
                 `prevent_destroy` {}.",
        list(loss.changes.iter().map(|change| &change.address)),
        say!(if deletes { "destroys" } else { "replaces" }),
        agreeing(number, "it", "them"),
        how,
    )
}

fn forget(plan: &Plan, source: &Source, before: &Source, losses: &[&Loss], lab: &mut Lab) -> Option<Fix> {
    let root = source.module(&[])?;
    let mut patch = Patch::new(source);
    for loss in losses {
        let old_place = before.block(&Address::parse(&loss.block), 0).and_then(|(file, _)| source.file(&file.path));
        let path = old_place
            .filter(|file| file.is_editable())
            .map_or_else(|| root.path("removed.tf"), |file| file.path.clone());
        let block = &loss.block;
        patch
            .append(&path, &format!("removed {{\n  from = {block}\n\n  lifecycle {{\n    destroy = false\n  }}\n}}\n"));
    }
    let spared: BTreeSet<&String> =
        losses.iter().flat_map(|loss| &loss.changes).map(|change| &change.address).collect();
    let summary = say!(
        "Add a `removed` block, which stops managing {} without destroying {}.",
        list(losses.iter().map(|loss| &loss.block)),
        agreeing(spared.len(), "it", "them"),
    );
    lab.prove(Some(plan), patch.finish()?, summary, |fixed| {
        let forgotten =
            object_changes(fixed).filter(|one| one.action == Action::Forget && spared.contains(&one.address));
        forgotten.count() == spared.len()
    })
}
