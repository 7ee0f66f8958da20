//! Warns when a destroy with `-target` also destroys objects outside its targets.

use crate::findings::changes::with_action;
use crate::findings::sentences::{list, plural};
use crate::findings::{Evidence, Note};
use crate::plan::{Action, Address};

pub fn untargeted_deletions(evidence: &Evidence) -> Option<Note> {
    let operation = &evidence.operation;
    let plan = evidence.plan.as_ref().filter(|_| operation.destroy && operation.is_partial())?;
    let targets: Vec<Address> = operation.targets.iter().map(|target| Address::parse(target)).collect();
    let is_outside = |address: &&String| !targets.iter().any(|target| Address::parse(address).is_within(target));
    let outside: Vec<_> = with_action(plan, Action::Delete).map(|change| &change.address).filter(is_outside).collect();
    let now = say!(
        "This plan also destroys {}, which {} not targeted. Destroying a target also destroys everything that depends \
         on it.",
        list(&outside),
        plural(outside.len(), "is", "are"),
    );
    (!outside.is_empty()).then_some(Note { now, next: None })
}
