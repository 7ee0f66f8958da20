//! `destroy-order`: the engine destroys an object before it updates what still uses it.
//!
//! `create_before_destroy` reverses that order, but only once it is in the state. So the fix is the first of two steps:
//! it sets the flag and postpones the removal.

mod first_step;
mod graph;
mod state;
mod uses;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use itertools::Itertools;

use self::first_step::FLAG;
use self::graph::Graph;
use self::uses::Use;
use crate::findings::changes::{destroys_less, object_changes, with_action};
use crate::findings::sentences::{finding, list, plural};
use crate::findings::{Evidence, Explained, Note, Prover, Trial};
use crate::model::{Finding, FindingKind, Fix, Prose};
use crate::plan::{Action, Address, Plan, block_address};

pub fn find(evidence: &Evidence, explained: &mut Explained, prover: &mut Prover) -> Option<Finding> {
    let plan = evidence.successful_plan().filter(|_| prover.has_trials_left())?;
    let mut uses = uses::all(plan, explained);
    if uses.is_empty() {
        return None;
    }
    // Plan JSON is the same for either order, so only the graph can tell.
    let observed = prover.run(&Trial::Graph);
    let graph = Graph::read(&observed.graph?);
    uses.retain(|one| graph.destroys_first(one));

    let by_block = BTreeMap::from_iter(uses.iter().into_group_map_by(|one| one.deleted.block_address()));
    let advice = say!(
        "Do it in two steps. First apply `create_before_destroy = true` on {} without removing anything, even though \
         that plan shows no changes. Then push the removal. `depends_on` does not help.",
        list(by_block.keys()),
    );
    let found = finding(FindingKind::DestroyOrder, by_block.values().map(|uses| explain(evidence, uses)), advice)?;
    Some(Finding { fix: observed.state.and_then(|state| fix(evidence, plan, &uses, &state, prover)), ..found })
}

fn explain(evidence: &Evidence, uses: &[&Use]) -> Prose {
    let deleted: BTreeSet<&String> = uses.iter().map(|one| &one.deleted.address).collect();
    let users: BTreeSet<&String> = uses.iter().map(|one| &one.user.address).collect();
    let is_too_late =
        evidence.source.as_ref().is_some_and(|source| source.has_flag(&Address::parse(&uses[0].deleted.address), FLAG));
    say!(
        "The apply destroys {} first, and only then updates {}, which still {} {}. {}",
        list(&deleted),
        list(&users),
        plural(users.len(), "uses", "use"),
        plural(deleted.len(), "it", "them"),
        say!(if is_too_late {
            "Adding `create_before_destroy` in the same change does not help: it must be applied before the removal."
        } else {
            "That leaves a dangling reference, or fails if the cloud refuses to delete something that is in use."
        }),
    )
}

fn fix(evidence: &Evidence, plan: &Plan, uses: &[Use], state: &[u8], prover: &mut Prover) -> Option<Fix> {
    let step = first_step::edits(evidence.source.as_ref()?, evidence.before.as_ref()?, uses)?;
    let summary = say!(
        "Step 1 of 2: set `create_before_destroy` on {}, and undo the removal for now. Apply that plan even if it \
         shows no changes. Then push the removal again, and the update will run first.",
        list(&step.flagged),
    );
    let deleted: HashSet<&String> = uses.iter().map(|one| &one.deleted.address).collect();
    let fix = prover.prove(step.edits, summary, |first| {
        destroys_less(plan, first)
            && !object_changes(first).any(|change| change.is_destructive() && deleted.contains(&change.address))
    })?;
    let state = state::with_create_before_destroy(state, &step.flagged)?;
    let second = Graph::read(&prover.run(&Trial::GraphOnState { edits: &step.flags_alone, state: &state }).graph?);
    uses.iter().all(|one| second.updates_first(one)).then_some(fix)
}

/// Says that the plan records `create_before_destroy` for objects that exist, if it does and a removal would gain by it.
pub fn new_flags(evidence: &Evidence) -> Option<Note> {
    let (plan, before) = (evidence.successful_plan()?, evidence.before.as_ref()?);
    let source = evidence.source.as_ref().filter(|source| !evidence.operation.destroy && source.mentions(FLAG))?;
    // With the removal in the same plan, the flag is either too late or recorded already.
    let shrinking: HashSet<String> = with_action(plan, Action::Delete).map(|change| change.block_address()).collect();
    let existing: BTreeSet<String> = plan.objects.iter().map(|object| block_address(&object.address)).collect();
    // A block that was elsewhere before, or in a downloaded module, may have had the flag all along.
    let lacked_it =
        |address: &Address| before.block(address, address.last()).is_some() && !before.has_flag(address, FLAG);
    let flagged = existing.iter().filter(|block| source.has_flag(&Address::parse(block), FLAG));
    let (new, old): (BTreeSet<&String>, BTreeSet<_>) = flagged.partition(|block| lacked_it(&Address::parse(block)));
    // In the state the flag only orders a removal after an update, which takes a dependency. The engine passes it on
    // to all that a block depends on.
    let (mut linked, mut inherited) = (HashSet::new(), HashSet::new());
    for object in plan.objects.iter().filter(|object| !object.depends_on.is_empty()) {
        let block = block_address(&object.address);
        inherited.extend(object.depends_on.iter().map(|other| &**other).filter(|_| old.contains(&block)));
        linked.extend(object.depends_on.iter().cloned().chain([block.into()]));
    }
    let matters = |block: &&String| {
        linked.contains(block.as_str()) && !inherited.contains(block.as_str()) && !shrinking.contains(*block)
    };
    let flagged: Vec<&String> = new.into_iter().filter(matters).collect();
    let now = say!(
        "This plan records `create_before_destroy` for {} in the state{}. Apply it before you remove an instance.",
        list(&flagged),
        say!(if plan.is_empty() { ", although it shows no changes" } else { "" }),
    );
    let next = say!(
        "The state now has `create_before_destroy` for {}. If you postponed a removal, push it now and keep that \
         setting: whatever uses an instance will be updated before the instance is destroyed.",
        list(&flagged),
    );
    (!flagged.is_empty()).then_some(Note { now, next: Some(next) })
}
