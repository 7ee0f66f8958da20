//! `index-shift`: an item is removed from or added to a list under `count`, so the items after it change index.

mod count_list;
mod fix;
mod matching;
mod rewrite;
mod state_mv;

use self::matching::Shift;
use crate::findings::moves::Move;
use crate::findings::sentences::{finding, list, plural};
use crate::findings::{Evidence, Explained, Prover, Source, counted_block};
use crate::model::{Finding, FindingKind, Obstacle, Prose, Rekey};
use crate::plan::{Action, Plan};

/// Nobody would run more `state mv` commands than this by hand.
const MOST_COMMANDS: usize = 200;

pub fn find(evidence: &Evidence, explained: &mut Explained, prover: &mut Prover) -> Option<Finding> {
    let plan = evidence.plan.as_ref()?;
    let shifts = shifts(plan, explained);
    let advice = say!(
        "Use `for_each` instead of `count`, with the list's items as keys. For each instance that stays, add a \
         `moved` block from its old index to its key."
    );
    let mut found = finding(FindingKind::IndexShift, shifts.iter().map(explain), advice)?;
    let followers = evidence.source.iter().flat_map(|source| fix::followers(plan, source, &shifts));
    let blocks = shifts.iter().map(|shift| (shift.block.address.to_owned(), shift)).chain(followers);
    let commands: Vec<String> = blocks
        .flat_map(|(block, shift)| state_mv::state_moves(block, shift, evidence.engine))
        .take(MOST_COMMANDS + 1)
        .collect();
    if commands.len() <= MOST_COMMANDS {
        found.alternative = Some(say!(
            "To keep `count`, run these commands in this order, and then plan again. furrow has not tested them."
        ));
        found.commands = commands;
    }
    found.fix = evidence.source.as_ref().and_then(|source| fix::prove(plan, source, &shifts, prover));
    Some(found)
}

/// What another caller of the converted modules needs: its moves, and the instances whose items it has removed.
pub fn follow(
    plan: &Plan,
    source: &Source,
    rekeys: &[Rekey],
    prover: &mut Prover,
) -> Result<(Vec<Move>, Vec<String>), Obstacle> {
    fix::follow(plan, source, &shifts(plan, &mut Explained::new()), rekeys, prover)
}

fn shifts<'a>(plan: &'a Plan, explained: &mut Explained) -> Vec<Shift<'a>> {
    let mut shifts = Vec::new();
    for block in counted_block::all(plan) {
        let is_inside_another = block.changes().any(|change| explained.contains(&change.address));
        if let Some(shift) = (!is_inside_another).then(|| Shift::detect(plan, block)).flatten() {
            explained.extend(shift.block.changes().map(|change| change.address.clone()));
            shifts.push(shift);
        }
    }
    shifts
}

fn explain(shift: &Shift) -> Prose {
    let (removed, added, moved): (Vec<_>, Vec<_>, Vec<_>) =
        (shift.removed().collect(), shift.added().collect(), shift.moved().collect());
    let were = |names: Vec<String>| say!("{} {}", list(&names), plural(names.len(), "was", "were"));
    let gone = || were(removed.iter().map(|index| shift.old_name(*index)).collect());
    let new = || were(added.iter().map(|index| shift.new_name(*index)).collect());
    let address = shift.block.address;
    let cause = match (removed.is_empty(), added.is_empty()) {
        (false, true) => say!("{} removed from the `count` list of {}", gone(), address),
        (true, false) => say!("{} added to the `count` list of {}", new(), address),
        (false, false) => say!("{} removed from the `count` list of {}, and {} added", gone(), address, new()),
        (true, true) => say!("The `count` list of {} was reordered", address),
    };
    let shifted = list(moved.iter().map(|&(old, new)| say!("{} ({} → {})", shift.old_name(old), old, new)));
    let deleted: Vec<usize> =
        shift.block.indexes_with(Action::Delete).filter(|old| shift.mapping.contains_key(old)).collect();
    let wrongly_destroyed = match deleted.as_slice() {
        [] => say!(""),
        _ => say!(
            " It also destroys the {} of {}, which should stay.",
            plural(deleted.len(), "instance", "instances"),
            list(deleted.iter().map(|index| shift.old_name(*index)))
        ),
    };
    say!(
        "{}. That changes the index of {}. `count` identifies an instance only by its index, so the plan {} to match \
         the item that is now at that index.{}",
        cause,
        shifted,
        say!(if shift.replaces() { "replaces each affected instance" } else { "updates each affected instance" }),
        wrongly_destroyed,
    )
}
