//! Holds a plan against what a pull request has applied: which of its changes undo that, and which are about
//! somebody else's objects.
//!
//! A take-back is first planned from the branch as it is. If that plan does more than undo, it is made again
//! with targets and with `moved`, `removed` and `import` blocks, and judged again.

use std::collections::{BTreeSet, HashSet};

use crate::model::{Effect, ObjectChange, PlanOperation, Provenance, Rollback, Run, Trigger, UnmergedWork};
use crate::plan::{Diagnostic, block_address};

/// How a plan from the branch fits the work that it is to take back.
#[derive(Debug, Clone, PartialEq)]
pub enum Fit {
    /// It undoes that work, and nothing else.
    Exact,
    /// It has changes, but none of that work is left.
    NothingToUndo,
    /// It is to be made again with these.
    Narrow(Rollback),
    /// It cannot be narrowed to that work.
    More {
        /// It destroys an object that the pull request is not known to have made.
        destroys_others: bool,
    },
}

#[derive(Debug, PartialEq)]
enum Verdict<'a> {
    Undoes,
    /// It is about an object that the pull request changed, and does more than change it back.
    Exceeds,
    Foreign,
    ShouldForget,
    ShouldMoveTo(&'a String),
    ShouldImport(&'a String),
}

pub fn fit(work: &UnmergedWork, operation: &PlanOperation, changes: &[ObjectChange]) -> Fit {
    let vacated: HashSet<&String> = work.objects.values().filter_map(|touched| touched.moved_from.as_ref()).collect();
    let objects = changes.iter().filter(|change| change.effect != Effect::Output);
    let judged: Vec<_> = objects.map(|change| (change, judge(work, &vacated, change, operation.destroy))).collect();
    let all = |test: fn(&Verdict) -> bool| judged.iter().all(|(_, verdict)| test(verdict));
    let may_narrow = work.is_known && operation.rollback.is_none() && !operation.is_shaped();
    if all(|verdict| *verdict == Verdict::Undoes) && !operation.is_shaped() {
        Fit::Exact
    } else if may_narrow && all(|verdict| *verdict == Verdict::Foreign) {
        Fit::NothingToUndo
    } else if may_narrow && !all(|verdict| matches!(verdict, Verdict::Undoes | Verdict::Exceeds)) {
        Fit::Narrow(narrowed(&judged))
    } else {
        let destroys_others = judged.iter().any(|(change, verdict)| {
            matches!(change.effect, Effect::Delete | Effect::Replace | Effect::Other)
                && !matches!(verdict, Verdict::Undoes | Verdict::Exceeds)
        });
        Fit::More { destroys_others }
    }
}

fn judge<'a>(
    work: &'a UnmergedWork,
    vacated: &HashSet<&String>,
    change: &ObjectChange,
    is_destroy: bool,
) -> Verdict<'a> {
    let Some(touched) = work.objects.get(change.source()) else {
        let is_moved_back =
            vacated.contains(&change.address) && matches!(change.effect, Effect::Create | Effect::Update);
        return if is_moved_back { Verdict::Undoes } else { Verdict::Foreign };
    };
    let is_another = change.id.is_some() && touched.id.is_some() && change.id != touched.id && !change.imported;
    match (change.effect, touched.provenance) {
        _ if is_another => Verdict::Foreign,
        (Effect::Delete | Effect::Replace, Provenance::Created) | (Effect::Replace, Provenance::Replaced) => {
            Verdict::Undoes
        }
        // A destroy plan heeds no `removed` block, and has nothing to move back to.
        (Effect::Delete, _) if is_destroy || touched.forgotten => Verdict::Foreign,
        (Effect::Delete, Provenance::Imported) => Verdict::ShouldForget,
        (Effect::Delete, Provenance::Existing | Provenance::Replaced) => match &touched.moved_from {
            Some(first) if change.moved_from.is_none() => Verdict::ShouldMoveTo(first),
            _ => Verdict::Foreign,
        },
        (Effect::Create, _) if touched.forgotten => touched.id.as_ref().map_or(Verdict::Exceeds, Verdict::ShouldImport),
        (Effect::Replace | Effect::Other, _) => Verdict::Exceeds,
        (Effect::Update, _) if !touched.changed => Verdict::Exceeds,
        (Effect::Create | Effect::Update | Effect::Keep | Effect::Forget | Effect::Output, _) => Verdict::Undoes,
    }
}

fn narrowed(judged: &[(&ObjectChange, Verdict)]) -> Rollback {
    let (mut rollback, mut targets) = (Rollback::default(), BTreeSet::new());
    for (change, verdict) in judged.iter().filter(|(_, verdict)| *verdict != Verdict::Foreign) {
        let address = &change.address;
        targets.extend([address.clone(), change.source().clone()]);
        match verdict {
            Verdict::ShouldMoveTo(first) => rollback.moves.push((address.clone(), (*first).clone())),
            Verdict::ShouldImport(id) => rollback.imports.push((address.clone(), (*id).clone())),
            Verdict::ShouldForget if block_address(address) == *address => rollback.forgets.push(address.clone()),
            // `removed` takes a whole block, so one instance is first moved to a block of its own.
            Verdict::ShouldForget => {
                let block = without_key(address).rsplit_once('.').map_or("", |(block, _)| block);
                let spare = format!("{block}.furrow_forgets_{}", rollback.forgets.len());
                rollback.forgets.push(block_address(&spare));
                rollback.moves.push((address.clone(), spare));
            }
            Verdict::Undoes | Verdict::Exceeds | Verdict::Foreign => {}
        }
    }
    // The engine refuses targets that leave a move out, whoever's it is.
    let moves = judged.iter().filter(|(change, _)| change.moved_from.is_some());
    targets.extend(moves.flat_map(|(change, _)| [change.address.clone(), change.source().clone()]));
    targets.extend(rollback.moves.iter().map(|(_, to)| to.clone()));
    if judged.iter().any(|(_, verdict)| *verdict == Verdict::Foreign) {
        rollback.targets = targets.into_iter().collect();
    }
    rollback
}

/// What to try after the engine has refused a narrowed plan. Each try narrows less, down to an ordinary plan.
pub fn after_refusal(rollback: &Rollback, errors: &[Diagnostic]) -> Option<Rollback> {
    let mut next = rollback.clone();
    // The source already has a `moved` block that ends there, so the object goes to where that one starts.
    for (one, to, other) in errors.iter().filter_map(rival_moves) {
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

/// From "… declared that A moved to B, but this statement instead declares that C moved there."
fn rival_moves(error: &Diagnostic) -> Option<(String, String, String)> {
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
            && work.objects.get(change.source()).is_some_and(|touched| touched.has_destroy_command)
            && !provided.contains(&block_address(&change.address))
    };
    plan.objects().iter().filter(is_skipped).count()
}

/// Without the resource's own index or key, which may hold any character. Those of its modules stay.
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
    let created = || work.objects.iter().filter(|(_, touched)| touched.provenance == Provenance::Created);
    let ids: HashSet<&String> = created().filter_map(|(_, touched)| touched.id.as_ref()).collect();
    let is_own = |change: &&ObjectChange| match work.objects.get(change.source()) {
        Some(touched) if touched.provenance != Provenance::Created => false,
        Some(touched) if touched.id.is_none() || change.id.is_none() => true,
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
        let touched = |provenance| AppliedObject {
            provenance,
            id: Some("own".into()),
            changed: true,
            ..AppliedObject::default()
        };
        let objects = [
            ("t.made", touched(Provenance::Created)),
            ("t.changed", touched(Provenance::Existing)),
            ("t.replaced", touched(Provenance::Replaced)),
            ("t.only_moved", AppliedObject { changed: false, ..touched(Provenance::Existing) }),
            ("t.found", touched(Provenance::Imported)),
            ("module.m[0].t.found[\"a.b\"]", touched(Provenance::Imported)),
            ("t.new", AppliedObject { moved_from: Some("t.old".into()), ..touched(Provenance::Existing) }),
            ("t.let_go", AppliedObject { forgotten: true, ..touched(Provenance::Existing) }),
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
        let cases: &[(&[(&str, Effect)], Fit)] = &[
            (&[("t.made", Delete), ("t.changed", Update), ("output.o", Output)], Fit::Exact),
            (&[("t.other", Delete)], Fit::NothingToUndo),
            (&[("t.changed", Delete), ("t.replaced", Delete)], Fit::NothingToUndo),
            (&[("t.replaced", Replace)], Fit::Exact),
            (&[("t.only_moved", Update)], Fit::More { destroys_others: false }),
            (&[("t.changed", Replace)], Fit::More { destroys_others: false }),
            (
                &[("t.made", Delete), ("t.other", Update)],
                Fit::Narrow(Rollback { targets: vec!["t.made".into()], ..Rollback::default() }),
            ),
            (&[("t.found", Delete)], Fit::Narrow(Rollback { forgets: vec!["t.found".into()], ..Rollback::default() })),
            (
                &[("t.new", Delete), ("t.old", Create)],
                Fit::Narrow(Rollback { moves: pairs(&[("t.new", "t.old")]), ..Rollback::default() }),
            ),
            (
                &[("t.let_go", Create)],
                Fit::Narrow(Rollback { imports: pairs(&[("t.let_go", "own")]), ..Rollback::default() }),
            ),
            (
                &[(keyed, Delete)],
                Fit::Narrow(Rollback {
                    moves: pairs(&[(keyed, "module.m[0].t.furrow_forgets_0")]),
                    forgets: vec!["module.m.t.furrow_forgets_0".into()],
                    ..Rollback::default()
                }),
            ),
        ];
        for (list, expected) in cases {
            assert_eq!(&fit(&work(), &operation(), &changes(list)), expected, "{list:?}");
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
            assert_eq!(fit(&work, &operation, &changes(&[("t.made", Delete), other])), Fit::More { destroys_others });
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
            assert_eq!(fit(&work(), &operation(), &change) == Fit::Exact, (address, id) == ("t.made", "own"));
        }
    }
}
