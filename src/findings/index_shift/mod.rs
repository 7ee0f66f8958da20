//! `index-shift`: an item leaves or joins a list under `count`, and its neighbours move to other indexes.

mod commands;
mod counted;
mod fix;
mod matching;
mod rewrite;

use self::matching::Shift;
use super::prose::{agreeing, finding, list};
use super::{Explained, Lab, Scene, family};
use crate::model::{Finding, FindingKind, Prose};
use crate::plan::Action;

/// Nobody runs more than this by hand.
const MOST_COMMANDS: usize = 200;

pub fn find(scene: &Scene, explained: &mut Explained, lab: &mut Lab) -> Option<Finding> {
    let plan = scene.plan?;
    let mut shifts = Vec::new();
    for family in family::all(plan) {
        let is_inside_another = family.changes().any(|change| explained.contains(&change.address));
        if let Some(shift) = (!is_inside_another).then(|| Shift::detect(plan, family)).flatten() {
            explained.extend(shift.family.changes().map(|change| change.address.clone()));
            shifts.push(shift);
        }
    }
    let advice = say!(
        "Use `for_each` instead of `count`, with the list's items as keys. For each instance that stays, add \
                 a `moved` block from its old index to its key."
    );
    let mut found = finding(FindingKind::IndexShift, shifts.iter().map(explain), advice)?;
    let commands: Vec<String> = shifts.iter().flat_map(|shift| commands::state_moves(shift, scene.engine)).collect();
    if commands.len() <= MOST_COMMANDS {
        found.alternative = Some(say!(
            "To keep `count`, run these commands in this order, and then plan again. furrow has not tested them."
        ));
        found.commands = commands;
    }
    found.fix = scene.source.and_then(|source| fix::prove(plan, source, &shifts, lab));
    Some(found)
}

fn explain(shift: &Shift) -> Prose {
    let (left, joined, moved): (Vec<_>, Vec<_>, Vec<_>) =
        (shift.left().collect(), shift.joined().collect(), shift.moved().collect());
    let were = |names: Vec<String>| say!("{} {}", list(&names), agreeing(names.len(), "was", "were"));
    let gone = || were(left.iter().map(|index| shift.old_name(*index)).collect());
    let new = || were(joined.iter().map(|index| shift.new_name(*index)).collect());
    let address = shift.family.address;
    let cause = match (left.is_empty(), joined.is_empty()) {
        (false, true) => say!("{} removed from the `count` list of {}", gone(), address),
        (true, false) => say!("{} added to the `count` list of {}", new(), address),
        (false, false) => say!("{} removed from the `count` list of {}, and {} added", gone(), address, new()),
        (true, true) => say!("The `count` list of {} was reordered", address),
    };
    let shifted = list(moved.iter().map(|&(old, new)| say!("{} ({} → {})", shift.old_name(old), old, new)));
    let deleted: Vec<usize> =
        shift.family.wholly(Action::Delete).filter(|old| shift.mapping.contains_key(old)).collect();
    let victims = match deleted.as_slice() {
        [] => say!(""),
        _ => say!(
            " It also destroys the {} of {}, which should stay.",
            agreeing(deleted.len(), "instance", "instances"),
            list(deleted.iter().map(|index| shift.old_name(*index)))
        ),
    };
    say!(
        "{}. That changes the index of {}. `count` identifies an instance only by its index, so the plan {} \
                 to match the item that is now at that index.{}",
        cause,
        shifted,
        say!(if shift.replaces() { "replaces each affected instance" } else { "updates each affected instance" }),
        victims,
    )
}
