//! Holds a plan against what a pull request has applied: which of its changes undo that, and which are about
//! somebody else's objects.
//!
//! A take-back is first planned from the branch as it is. If that plan does more than undo, it is made again
//! with targets and with `moved`, `removed` and `import` blocks, and judged again.

use std::collections::{BTreeSet, HashSet};

use crate::model::{Effect, ObjectChange, PlanTask, Provenance, Undo, Work};
use crate::plan::block_address;

/// How a plan from the branch fits the work that it is to take back.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Fit {
    /// It undoes that work, and nothing else.
    Exact,
    /// It has changes, but none of that work is left.
    NothingToUndo,
    /// It is to be made again with these.
    Narrow(Undo),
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

pub(super) fn fit(work: &Work, task: &PlanTask, changes: &[ObjectChange]) -> Fit {
    let vacated: HashSet<&String> = work.objects.values().filter_map(|touched| touched.moved_from.as_ref()).collect();
    let objects = changes.iter().filter(|change| change.effect != Effect::Output);
    let judged: Vec<_> = objects.map(|change| (change, judge(work, &vacated, change, task.destroy))).collect();
    let all = |test: fn(&Verdict) -> bool| judged.iter().all(|(_, verdict)| test(verdict));
    let may_narrow = work.is_known && task.undo.is_none() && !task.is_shaped();
    if all(|verdict| *verdict == Verdict::Undoes) && !task.is_shaped() {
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

fn judge<'a>(work: &'a Work, vacated: &HashSet<&String>, change: &ObjectChange, is_destroy: bool) -> Verdict<'a> {
    let Some(touched) = work.objects.get(change.source()) else {
        let is_moved_back =
            vacated.contains(&change.address) && matches!(change.effect, Effect::Create | Effect::Update);
        return if is_moved_back { Verdict::Undoes } else { Verdict::Foreign };
    };
    let is_another = change.id.is_some() && touched.id.is_some() && change.id != touched.id && !change.imported;
    match (change.effect, touched.provenance) {
        _ if is_another => Verdict::Foreign,
        (Effect::Delete | Effect::Replace, Provenance::Created) => Verdict::Undoes,
        // A destroy plan heeds no `removed` block, and has nothing to move back to.
        (Effect::Delete, _) if is_destroy || touched.forgotten => Verdict::Foreign,
        (Effect::Delete, Provenance::Imported) => Verdict::ShouldForget,
        (Effect::Delete, Provenance::Existing) => match &touched.moved_from {
            Some(first) if change.moved_from.is_none() => Verdict::ShouldMoveTo(first),
            _ => Verdict::Foreign,
        },
        (Effect::Create, _) if touched.forgotten => touched.id.as_ref().map_or(Verdict::Exceeds, Verdict::ShouldImport),
        (Effect::Replace | Effect::Other, _) => Verdict::Exceeds,
        (Effect::Create | Effect::Update | Effect::Keep | Effect::Forget | Effect::Output, _) => Verdict::Undoes,
    }
}

fn narrowed(judged: &[(&ObjectChange, Verdict)]) -> Undo {
    let (mut undo, mut targets) = (Undo::default(), BTreeSet::new());
    for (change, verdict) in judged.iter().filter(|(_, verdict)| *verdict != Verdict::Foreign) {
        let address = &change.address;
        targets.extend([address.clone(), change.source().clone()]);
        match verdict {
            Verdict::ShouldMoveTo(first) => undo.moves.push((address.clone(), (*first).clone())),
            Verdict::ShouldImport(id) => undo.imports.push((address.clone(), (*id).clone())),
            Verdict::ShouldForget if block_address(address) == *address => undo.forgets.push(address.clone()),
            // `removed` takes a whole block, so one instance is first moved to a block of its own.
            Verdict::ShouldForget => {
                let block = without_key(address).rsplit_once('.').map_or("", |(block, _)| block);
                let spare = format!("{block}.furrow_forgets_{}", undo.forgets.len());
                undo.forgets.push(block_address(&spare));
                undo.moves.push((address.clone(), spare));
            }
            Verdict::Undoes | Verdict::Exceeds | Verdict::Foreign => {}
        }
    }
    targets.extend(undo.moves.iter().map(|(_, to)| to.clone()));
    if judged.iter().any(|(_, verdict)| *verdict == Verdict::Foreign) {
        undo.targets = targets.into_iter().collect();
    }
    undo
}

/// Without the resource's own index or key, which may hold any character. Those of its modules stay.
fn without_key(address: &str) -> &str {
    let block = block_address(address);
    let is_the_end = |end: &usize| block_address(&address[..*end]) == block;
    address.match_indices('[').map(|(end, _)| end).find(is_the_end).map_or(address, |end| &address[..end])
}

/// Whether a plan changes any object of this work.
pub(super) fn would_undo(work: &Work, changes: &[ObjectChange]) -> bool {
    changes.iter().any(|change| !work.is_known || work.objects.contains_key(change.source()))
}

/// How many objects a plan deletes that this work did not create. An operator may have moved those that it did.
pub(super) fn others_deleted(work: &Work, changes: &[ObjectChange]) -> usize {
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
    use crate::model::{PullNumber, Touched};

    fn work() -> Work {
        let touched = |provenance| Touched { provenance, id: Some("own".into()), ..Touched::default() };
        let objects = [
            ("t.made", touched(Provenance::Created)),
            ("t.changed", touched(Provenance::Existing)),
            ("t.found", touched(Provenance::Imported)),
            ("module.m[0].t.found[\"a.b\"]", touched(Provenance::Imported)),
            ("t.new", Touched { moved_from: Some("t.old".into()), ..touched(Provenance::Existing) }),
            ("t.let_go", Touched { forgotten: true, ..touched(Provenance::Existing) }),
        ];
        Work { pull: PullNumber(1), is_known: true, objects: objects.map(|(key, it)| (key.to_owned(), it)).into() }
    }

    fn task() -> PlanTask {
        let task = json!({
            "purpose": "take_back", "destroy": false, "targets": [], "replaces": [], "basis": "b", "generation": "g",
        });
        serde_json::from_value(task).unwrap()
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
            (&[("t.changed", Delete)], Fit::NothingToUndo),
            (&[("t.changed", Replace)], Fit::More { destroys_others: false }),
            (
                &[("t.made", Delete), ("t.other", Update)],
                Fit::Narrow(Undo { targets: vec!["t.made".into()], ..Undo::default() }),
            ),
            (&[("t.found", Delete)], Fit::Narrow(Undo { forgets: vec!["t.found".into()], ..Undo::default() })),
            (
                &[("t.new", Delete), ("t.old", Create)],
                Fit::Narrow(Undo { moves: pairs(&[("t.new", "t.old")]), ..Undo::default() }),
            ),
            (&[("t.let_go", Create)], Fit::Narrow(Undo { imports: pairs(&[("t.let_go", "own")]), ..Undo::default() })),
            (
                &[(keyed, Delete)],
                Fit::Narrow(Undo {
                    moves: pairs(&[(keyed, "module.m[0].t.furrow_forgets_0")]),
                    forgets: vec!["module.m.t.furrow_forgets_0".into()],
                    ..Undo::default()
                }),
            ),
        ];
        for (list, expected) in cases {
            assert_eq!(&fit(&work(), &task(), &changes(list)), expected, "{list:?}");
        }
    }

    #[test]
    fn what_cannot_be_narrowed_says_whether_it_destroys_anothers_object() {
        let narrowed = PlanTask { undo: Some(Undo::default()), ..task() };
        let unknown = Work { is_known: false, objects: [].into(), ..work() };
        for (work, task, other, destroys_others) in [
            (work(), narrowed.clone(), ("t.other", Update), false),
            (work(), narrowed.clone(), ("t.other", Replace), true),
            (work(), narrowed, ("t.found", Delete), true),
            (unknown, task(), ("t.other", Update), true),
        ] {
            assert_eq!(fit(&work, &task, &changes(&[("t.made", Delete), other])), Fit::More { destroys_others });
        }
    }

    #[test]
    fn another_object_at_the_same_address_is_not_the_pull_requests() {
        for (address, id, others) in
            [("t.made", "own", 0), ("t.made", "anothers", 1), ("t.moved_by_hand", "own", 0), ("t.found", "own", 1)]
        {
            let change = [ObjectChange { id: Some(id.into()), ..ObjectChange::new(address, Delete) }];
            assert_eq!(others_deleted(&work(), &change), others, "{address} {id}");
            assert_eq!(fit(&work(), &task(), &change) == Fit::Exact, (address, id) == ("t.made", "own"));
        }
    }
}
