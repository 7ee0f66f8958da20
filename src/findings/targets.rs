//! Warns when a targeted destroy takes along objects that it does not name.

use super::address::Address;
use super::changes::with_action;
use super::prose::{agreeing, list};
use super::{Note, Scene};
use crate::plan::Action;

pub fn taken_along(scene: &Scene) -> Option<Note> {
    let task = scene.task.filter(|task| task.destroy && task.is_partial())?;
    let targets: Vec<Address> = task.targets.iter().map(|target| Address::parse(target)).collect();
    let is_outside = |address: &&String| !targets.iter().any(|target| Address::parse(address).is_within(target));
    let outside: Vec<_> =
        with_action(scene.plan?, Action::Delete).map(|change| &change.address).filter(is_outside).collect();
    let now = say!(
        "This plan also destroys {}, which {} not targeted. Destroying a target also destroys everything that \
                 depends on it.",
        list(&outside),
        agreeing(outside.len(), "is", "are"),
    );
    (!outside.is_empty()).then_some(Note { now, next: None })
}
