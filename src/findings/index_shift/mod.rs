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
        "Use `for_each` in place of `count`, keyed by the item, and add a `moved` block from each survivor's old \
         index to its key."
    );
    let mut found = finding(FindingKind::IndexShift, shifts.iter().map(explain), advice)?;
    let commands: Vec<String> = shifts.iter().flat_map(|shift| commands::state_moves(shift, scene.engine)).collect();
    if commands.len() <= MOST_COMMANDS {
        found.alternative = Some(say!(
            "To keep `count`, run these on the state in this order, and then plan again. furrow has not tried them."
        ));
        found.commands = commands;
    }
    found.fix = scene.source.and_then(|source| fix::prove(plan, source, &shifts, lab));
    Some(found)
}

fn explain(shift: &Shift) -> Prose {
    let (left, joined, moved): (Vec<_>, Vec<_>, Vec<_>) =
        (shift.left().collect(), shift.joined().collect(), shift.moved().collect());
    let gone = || list(left.iter().map(|index| shift.old_name(*index)));
    let new = || list(joined.iter().map(|index| shift.new_name(*index)));
    let address = shift.family.address;
    let cause = match (left.is_empty(), joined.is_empty()) {
        (false, true) => say!("{} left the list behind {}", gone(), address),
        (true, false) => say!("{} joined the list behind {}", new(), address),
        (false, false) => say!("{} left the list behind {} and {} joined it", gone(), address, new()),
        (true, true) => say!("The list behind {} is in a new order", address),
    };
    let shifted = list(moved.iter().map(|&(old, new)| say!("{} ({} → {})", shift.old_name(old), old, new)));
    let deleted: Vec<usize> =
        shift.family.wholly(Action::Delete).filter(|old| shift.mapping.contains_key(old)).collect();
    let victims = match deleted.as_slice() {
        [] => say!(""),
        _ => say!(
            ", and destroys the {} of {}, which should stay",
            agreeing(deleted.len(), "instance", "instances"),
            list(deleted.iter().map(|index| shift.old_name(*index)))
        ),
    };
    say!(
        "{}, which shifts {}. The engine knows an instance only by its index, so it {} to fit the item that is now \
         there{}.",
        cause,
        shifted,
        say!(if shift.replaces() { "replaces each" } else { "rewrites each" }),
        victims,
    )
}
