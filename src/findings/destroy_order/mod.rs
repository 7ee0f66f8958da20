//! `destroy-order`: the engine destroys an object before it updates what still uses it.
//!
//! `create_before_destroy` turns that round, but only once the state has it. So the fix is the first
//! of two steps: it sets the flag and holds the scale-down back.

mod first_step;
mod graph;
mod uses;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use self::first_step::FLAG;
use self::graph::Graph;
use self::uses::Use;
use super::address::Address;
use super::changes::{destroys_less, object_changes, with_action};
use super::prose::{agreeing, finding, list};
use super::{Explained, Lab, Note, Scene, Trial, state};
use crate::model::{Finding, FindingKind, Fix, Prose};
use crate::plan::{Action, Plan, block_address};

pub fn find(scene: &Scene, explained: &mut Explained, lab: &mut Lab) -> Option<Finding> {
    let plan = scene.sound_plan()?;
    let mut uses = uses::all(plan, explained);
    if uses.is_empty() {
        return None;
    }
    // A safe plan and an unsafe one have the same JSON.
    let observed = lab.run(&Trial::Graph);
    let graph = Graph::read(&observed.graph?);
    uses.retain(|one| graph.destroys_first(one));

    let mut by_block: BTreeMap<String, Vec<&Use>> = BTreeMap::new();
    uses.iter().for_each(|one| by_block.entry(one.doomed.block_address()).or_default().push(one));
    let advice = say!(
        "Do it in two steps. First apply `create_before_destroy = true` on {} without removing anything, even \
                 though that plan shows no changes. Then push the removal. `depends_on` does not help.",
        list(by_block.keys()),
    );
    let found = finding(FindingKind::DestroyOrder, by_block.values().map(|uses| explain(scene, uses)), advice)?;
    Some(Finding { fix: observed.state.and_then(|state| fix(scene, plan, &uses, &state, lab)), ..found })
}

fn explain(scene: &Scene, uses: &[&Use]) -> Prose {
    let doomed: BTreeSet<&String> = uses.iter().map(|one| &one.doomed.address).collect();
    let users: BTreeSet<&String> = uses.iter().map(|one| &one.user.address).collect();
    let is_too_late =
        scene.source.is_some_and(|source| source.has_flag(&Address::parse(&uses[0].doomed.address), FLAG));
    say!(
        "The apply destroys {} first, and only then updates {}, which still {} {}. {}",
        list(&doomed),
        list(&users),
        agreeing(users.len(), "uses", "use"),
        agreeing(doomed.len(), "it", "them"),
        say!(if is_too_late {
            "Adding `create_before_destroy` in the same change does not help: it must be applied before the \
                 removal."
        } else {
            "That leaves a dangling reference, or fails if the cloud refuses to delete something that is in use."
        }),
    )
}

fn fix(scene: &Scene, plan: &Plan, uses: &[Use], state: &[u8], lab: &mut Lab) -> Option<Fix> {
    let step = first_step::edits(scene.source?, scene.before?, uses)?;
    let summary = say!(
        "Step 1 of 2: set `create_before_destroy` on {}, and undo the removal for now. Apply that plan even \
                 if it shows no changes. Then push the removal again, and the update will run first.",
        list(&step.flagged),
    );
    let doomed: HashSet<&String> = uses.iter().map(|one| &one.doomed.address).collect();
    let fix = lab.prove(Some(plan), step.edits, summary, |first| {
        destroys_less(plan, first)
            && !object_changes(first).any(|change| change.is_destructive() && doomed.contains(&change.address))
    })?;
    let state = state::with_create_before_destroy(state, &step.flagged.into_iter().collect())?;
    let second = Graph::read(&lab.run(&Trial::GraphOnState { edits: &step.flags_alone, state: &state }).graph?);
    uses.iter().all(|one| second.updates_first(one)).then_some(fix)
}

/// Says that the plan records `create_before_destroy` for objects that exist, if it does.
pub fn new_flags(scene: &Scene) -> Option<Note> {
    let (plan, before) = (scene.sound_plan()?, scene.before?);
    let source = scene.source.filter(|source| scene.task.is_some_and(|task| !task.destroy) && source.mentions(FLAG))?;
    // With the removal in the same plan, the flag is either too late or recorded already.
    let shrinking: HashSet<String> = with_action(plan, Action::Delete).map(|change| change.block_address()).collect();
    let existing: BTreeSet<String> = plan.objects().iter().map(|object| block_address(&object.address)).collect();
    let is_new = |block: &&String| {
        let address = Address::parse(block);
        !shrinking.contains(*block) && source.has_flag(&address, FLAG) && !before.has_flag(&address, FLAG)
    };
    let flagged: Vec<&String> = existing.iter().filter(is_new).collect();
    let now = say!(
        "This plan records `create_before_destroy` for {} in the state{}. Apply it before you remove an instance.",
        list(&flagged),
        say!(if plan.is_empty() { ", although it shows no changes" } else { "" }),
    );
    let next = say!(
        "The state now has `create_before_destroy` for {}. If you postponed a removal, push it now and keep \
                 that setting: whatever uses an instance will be updated before the instance is destroyed.",
        list(&flagged),
    );
    (!flagged.is_empty()).then_some(Note { now, next: Some(next) })
}
