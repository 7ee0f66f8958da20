//! Compares a plan with what a pull request has applied, to tell the changes that undo that work from those to other
//! people's objects.
//!
//! A rollback is first planned from the branch as it is. If that plan does more than undo the work, it is made again
//! with targets and with `moved`, `removed` and `import` blocks, and checked again.

use std::collections::{BTreeSet, HashSet};

use crate::model::{Effect, ObjectChange, PlanOperation, Provenance, Rollback, Run, Trigger, UnmergedWork};
use crate::plan::{Diagnostic, block_address};

/// How a rollback plan compares with the work that it is meant to undo.
#[derive(Debug, Clone, PartialEq)]
pub enum RollbackScope {
    /// It undoes that work, and nothing else.
    Exact,
    /// It has changes, but none of that work is left.
    NothingToUndo,
    /// It must be planned again with these targets and blocks.
    Narrow(Rollback),
    /// It cannot be narrowed to that work.
    TooWide {
        /// It destroys an object that the pull request is not known to have made.
        destroys_others: bool,
    },
}

/// How one change of a rollback plan relates to the pull request's work.
#[derive(Debug, PartialEq)]
enum ChangeKind<'a> {
    Undoes,
    /// It does more to one of the pull request's objects than change it back.
    Exceeds,
    /// It changes an object that the pull request did not touch.
    Unrelated,
    ShouldForget,
    ShouldMoveTo(&'a String),
    ShouldImport(&'a String),
}

pub fn rollback_scope(work: &UnmergedWork, operation: &PlanOperation, changes: &[ObjectChange]) -> RollbackScope {
    let vacated: HashSet<&String> = work.objects.values().filter_map(|object| object.moved_from.as_ref()).collect();
    let objects = changes.iter().filter(|change| change.effect != Effect::Output);
    let classified: Vec<_> =
        objects.map(|change| (change, classify(work, &vacated, change, operation.destroy))).collect();
    let all = |test: fn(&ChangeKind) -> bool| classified.iter().all(|(_, kind)| test(kind));
    let may_narrow = work.is_known && operation.rollback.is_none() && !operation.is_custom();
    if all(|kind| *kind == ChangeKind::Undoes) && !operation.is_custom() {
        RollbackScope::Exact
    } else if may_narrow && all(|kind| *kind == ChangeKind::Unrelated) {
        RollbackScope::NothingToUndo
    } else if may_narrow && !all(|kind| matches!(kind, ChangeKind::Undoes | ChangeKind::Exceeds)) {
        RollbackScope::Narrow(narrowed(&classified))
    } else {
        let destroys_others = classified.iter().any(|(change, kind)| {
            matches!(change.effect, Effect::Delete | Effect::Replace | Effect::Other)
                && !matches!(kind, ChangeKind::Undoes | ChangeKind::Exceeds)
        });
        RollbackScope::TooWide { destroys_others }
    }
}

fn classify<'a>(
    work: &'a UnmergedWork,
    vacated: &HashSet<&String>,
    change: &ObjectChange,
    is_destroy: bool,
) -> ChangeKind<'a> {
    let Some(object) = work.objects.get(change.source()) else {
        let is_moved_back =
            vacated.contains(&change.address) && matches!(change.effect, Effect::Create | Effect::Update);
        return if is_moved_back { ChangeKind::Undoes } else { ChangeKind::Unrelated };
    };
    let is_another = change.id.is_some() && object.id.is_some() && change.id != object.id && !change.imported;
    match (change.effect, object.provenance) {
        _ if is_another => ChangeKind::Unrelated,
        (Effect::Delete | Effect::Replace, Provenance::Created) | (Effect::Replace, Provenance::Replaced) => {
            ChangeKind::Undoes
        }
        // A destroy plan ignores `removed` blocks, and has nothing to move back to.
        (Effect::Delete, _) if is_destroy || object.forgotten => ChangeKind::Unrelated,
        (Effect::Delete, Provenance::Imported) => ChangeKind::ShouldForget,
        (Effect::Delete, Provenance::Existing | Provenance::Replaced) => match &object.moved_from {
            Some(first) if change.moved_from.is_none() => ChangeKind::ShouldMoveTo(first),
            _ => ChangeKind::Unrelated,
        },
        (Effect::Create, _) if object.forgotten => {
            object.id.as_ref().map_or(ChangeKind::Exceeds, ChangeKind::ShouldImport)
        }
        (Effect::Replace | Effect::Other, _) => ChangeKind::Exceeds,
        (Effect::Update, _) if !object.changed => ChangeKind::Exceeds,
        (Effect::Create | Effect::Update | Effect::Keep | Effect::Forget | Effect::Output, _) => ChangeKind::Undoes,
    }
}

fn narrowed(classified: &[(&ObjectChange, ChangeKind)]) -> Rollback {
    let (mut rollback, mut targets) = (Rollback::default(), BTreeSet::new());
    for (change, kind) in classified.iter().filter(|(_, kind)| *kind != ChangeKind::Unrelated) {
        let address = &change.address;
        targets.extend([address.clone(), change.source().clone()]);
        match kind {
            ChangeKind::ShouldMoveTo(first) => rollback.moves.push((address.clone(), (*first).clone())),
            ChangeKind::ShouldImport(id) => rollback.imports.push((address.clone(), (*id).clone())),
            ChangeKind::ShouldForget if block_address(address) == *address => rollback.forgets.push(address.clone()),
            // `removed` takes a whole block, so one instance is first moved to a block of its own.
            ChangeKind::ShouldForget => {
                let block = without_key(address).rsplit_once('.').map_or("", |(block, _)| block);
                let spare = format!("{block}.furrow_forgets_{}", rollback.forgets.len());
                rollback.forgets.push(block_address(&spare));
                rollback.moves.push((address.clone(), spare));
            }
            ChangeKind::Undoes | ChangeKind::Exceeds | ChangeKind::Unrelated => {}
        }
    }
    // The engine refuses targets that leave out any moved object, even someone else's.
    let moves = classified.iter().filter(|(change, _)| change.moved_from.is_some());
    targets.extend(moves.flat_map(|(change, _)| [change.address.clone(), change.source().clone()]));
    targets.extend(rollback.moves.iter().map(|(_, to)| to.clone()));
    if classified.iter().any(|(_, kind)| *kind == ChangeKind::Unrelated) {
        rollback.targets = targets.into_iter().collect();
    }
    rollback
}

/// What to try next after the engine has refused a narrowed plan. Each try narrows less, down to an ordinary plan.
pub fn after_refusal(rollback: &Rollback, errors: &[Diagnostic]) -> Option<Rollback> {
    let mut next = rollback.clone();
    // The source already has a `moved` block that ends there, so the object goes to where that one starts.
    for (one, to, other) in errors.iter().filter_map(conflicting_moves) {
        for (from, own_to) in next.moves.iter_mut().filter(|(from, own)| *own == to && [&one, &other].contains(&from)) {
            *own_to = if *from == one { other.clone() } else { one.clone() };
            next.targets.extend((!rollback.targets.is_empty()).then(|| own_to.clone()));
        }
    }
    let has_targets = !rollback.targets.is_empty();
    match next == *rollback {
        false => Some(next),
        true if has_targets => Some(Rollback { targets: Vec::new(), ..next }),
        true => (next != Rollback::default()).then(Rollback::default),
    }
}

/// Parses A, B and C from "… declared that A moved to B, but this statement instead declares that C moved there."
fn conflicting_moves(error: &Diagnostic) -> Option<(String, String, String)> {
    let (one, rest) = error.detail.split_once(" declared that ")?.1.split_once(" moved to ")?;
    let (to, rest) = rest.split_once(", but this statement instead declares that ")?;
    Some((one.to_owned(), to.to_owned(), rest.split_once(" moved there")?.0.to_owned()))
}

/// How many objects a plan deletes without the destroy-time provisioner that this work's source gave them.
pub fn unprovisioned(work: &UnmergedWork, plan: &Run) -> usize {
    let at_destroy = plan.commands().iter().filter(|command| command.trigger != Trigger::Create);
    let provided: HashSet<_> = at_destroy.map(|command| &command.block).collect();
    let is_skipped = |change: &&ObjectChange| {
        change.effect == Effect::Delete
            && work.objects.get(change.source()).is_some_and(|object| object.has_destroy_command)
            && !provided.contains(&block_address(&change.address))
    };
    plan.objects().iter().filter(is_skipped).count()
}

/// An address without the resource's own index or key, which may hold any character. The keys of its modules stay.
fn without_key(address: &str) -> &str {
    let block = block_address(address);
    let is_the_end = |end: &usize| block_address(&address[..*end]) == block;
    address.match_indices('[').map(|(end, _)| end).find(is_the_end).map_or(address, |end| &address[..end])
}

/// Whether a plan changes any object of this work.
pub fn would_undo(work: &UnmergedWork, changes: &[ObjectChange]) -> bool {
    changes.iter().any(|change| !work.is_known || work.objects.contains_key(change.source()))
}

/// How many objects a plan deletes that this work did not create. An operator may have moved those that it did.
pub fn others_deleted(work: &UnmergedWork, changes: &[ObjectChange]) -> usize {
    let created = || work.objects.iter().filter(|(_, object)| object.provenance == Provenance::Created);
    let ids: HashSet<&String> = created().filter_map(|(_, object)| object.id.as_ref()).collect();
    let is_own = |change: &&ObjectChange| match work.objects.get(change.source()) {
        Some(object) if object.provenance != Provenance::Created => false,
        Some(object) if object.id.is_none() || change.id.is_none() => true,
        _ => change.id.as_ref().is_some_and(|id| ids.contains(id)),
    };
    changes.iter().filter(|change| work.is_known && change.effect == Effect::Delete && !is_own(change)).count()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Effect::*;
    use super::*;
    use crate::model::{AppliedObject, PullNumber};

    fn work() -> UnmergedWork {
        let object = |provenance| AppliedObject {
            provenance,
            id: Some("own".into()),
            changed: true,
            ..AppliedObject::default()
        };
        let objects = [
            ("t.made", object(Provenance::Created)),
            ("t.changed", object(Provenance::Existing)),
            ("t.replaced", object(Provenance::Replaced)),
            ("t.only_moved", AppliedObject { changed: false, ..object(Provenance::Existing) }),
            ("t.found", object(Provenance::Imported)),
            ("module.m[0].t.found[\"a.b\"]", object(Provenance::Imported)),
            ("t.new", AppliedObject { moved_from: Some("t.old".into()), ..object(Provenance::Existing) }),
            ("t.let_go", AppliedObject { forgotten: true, ..object(Provenance::Existing) }),
        ];
        UnmergedWork {
            pull: PullNumber(1),
            is_known: true,
            objects: objects.map(|(key, it)| (key.to_owned(), it)).into(),
        }
    }

    fn operation() -> PlanOperation {
        let operation = json!({
            "purpose": "take_back", "destroy": false, "targets": [], "replaces": [], "basis": "b", "generation": "g",
        });
        serde_json::from_value(operation).unwrap()
    }

    fn changes(list: &[(&str, Effect)]) -> Vec<ObjectChange> {
        list.iter().map(|(address, effect)| ObjectChange::new(address, *effect)).collect()
    }

    fn pairs(list: &[(&str, &str)]) -> Vec<(String, String)> {
        list.iter().map(|(one, other)| ((*one).to_owned(), (*other).to_owned())).collect()
    }

    #[test]
    fn a_plan_is_narrowed_until_it_only_undoes() {
        let keyed = "module.m[0].t.found[\"a.b\"]";
        let cases: &[(&[(&str, Effect)], RollbackScope)] = &[
            (&[("t.made", Delete), ("t.changed", Update), ("output.o", Output)], RollbackScope::Exact),
            (&[("t.other", Delete)], RollbackScope::NothingToUndo),
            (&[("t.changed", Delete), ("t.replaced", Delete)], RollbackScope::NothingToUndo),
            (&[("t.replaced", Replace)], RollbackScope::Exact),
            (&[("t.only_moved", Update)], RollbackScope::TooWide { destroys_others: false }),
            (&[("t.changed", Replace)], RollbackScope::TooWide { destroys_others: false }),
            (
                &[("t.made", Delete), ("t.other", Update)],
                RollbackScope::Narrow(Rollback { targets: vec!["t.made".into()], ..Rollback::default() }),
            ),
            (
                &[("t.found", Delete)],
                RollbackScope::Narrow(Rollback { forgets: vec!["t.found".into()], ..Rollback::default() }),
            ),
            (
                &[("t.new", Delete), ("t.old", Create)],
                RollbackScope::Narrow(Rollback { moves: pairs(&[("t.new", "t.old")]), ..Rollback::default() }),
            ),
            (
                &[("t.let_go", Create)],
                RollbackScope::Narrow(Rollback { imports: pairs(&[("t.let_go", "own")]), ..Rollback::default() }),
            ),
            (
                &[(keyed, Delete)],
                RollbackScope::Narrow(Rollback {
                    moves: pairs(&[(keyed, "module.m[0].t.furrow_forgets_0")]),
                    forgets: vec!["module.m.t.furrow_forgets_0".into()],
                    ..Rollback::default()
                }),
            ),
        ];
        for (list, expected) in cases {
            assert_eq!(&rollback_scope(&work(), &operation(), &changes(list)), expected, "{list:?}");
        }
    }

    #[test]
    fn what_cannot_be_narrowed_says_whether_it_destroys_anothers_object() {
        let narrowed = PlanOperation { rollback: Some(Rollback::default()), ..operation() };
        let unknown = UnmergedWork { is_known: false, objects: [].into(), ..work() };
        for (work, operation, other, destroys_others) in [
            (work(), narrowed.clone(), ("t.other", Update), false),
            (work(), narrowed.clone(), ("t.other", Replace), true),
            (work(), narrowed, ("t.found", Delete), true),
            (unknown, operation(), ("t.other", Update), true),
        ] {
            assert_eq!(
                rollback_scope(&work, &operation, &changes(&[("t.made", Delete), other])),
                RollbackScope::TooWide { destroys_others }
            );
        }
    }

    #[test]
    fn each_refusal_narrows_less_until_nothing_is_left_to_try() {
        let rollback = Rollback { targets: vec!["t.c".into()], moves: pairs(&[("t.c", "t.b")]), ..Rollback::default() };
        let tries = std::iter::successors(Some(rollback.clone()), |rollback| after_refusal(rollback, &[]));
        assert_eq!(Vec::from_iter(tries.skip(1)), [Rollback { targets: Vec::new(), ..rollback }, Rollback::default()]);
    }

    #[test]
    fn another_object_at_the_same_address_is_not_the_pull_requests() {
        for (address, id, others) in
            [("t.made", "own", 0), ("t.made", "anothers", 1), ("t.moved_by_hand", "own", 0), ("t.found", "own", 1)]
        {
            let change = [ObjectChange { id: Some(id.into()), ..ObjectChange::new(address, Delete) }];
            assert_eq!(others_deleted(&work(), &change), others, "{address} {id}");
            assert_eq!(
                rollback_scope(&work(), &operation(), &change) == RollbackScope::Exact,
                (address, id) == ("t.made", "own")
            );
        }
    }
}
