//! Tracks what each pull request has applied and not merged, and the objects that applies have leaked.

use std::collections::{HashMap, HashSet};

use super::environment::Environment;
use crate::model::{
    AppliedObject, ApplyOperation, Effect, Leak, LeakKind, ObjectChange, Outcome, Provenance, Purpose, Run,
    UnmergedWork,
};
use crate::plan::block_address;

/// Records an apply that may have changed something. `is_complete` means that the infrastructure now matches its
/// source.
pub fn follow_apply(environment: &mut Environment, run: &Run, apply: &ApplyOperation, is_complete: bool) {
    let unseen = || {
        let without_old_id = |planned: &ObjectChange| ObjectChange { id: None, unfinished: true, ..planned.clone() };
        apply.objects.iter().map(without_old_id).collect()
    };
    let changes: Vec<ObjectChange> =
        run.apply_result().and_then(|result| result.objects.clone()).unwrap_or_else(unseen);
    environment.work.retain_mut(|work| {
        if Some(work.pull) == run.subject.topic.pull() {
            changes
                .iter()
                .filter(|_| apply.planned.purpose != Purpose::Rollback)
                .for_each(|change| record(work, change, apply));
            return true;
        }
        let before = work.objects.len();
        changes.iter().for_each(|change| follow_another(work, change));
        let is_undone = work.objects.is_empty() && if work.is_known { before > 0 } else { is_complete };
        // A complete apply of the branch's own source leaves no unmerged work.
        let is_reset = is_complete && matches!(apply.planned.purpose, Purpose::CatchUp | Purpose::Drift);
        !is_undone && !is_reset
    });
}

/// Takes an object off one pull request's list if another subject's change is known to have undone the work on it.
fn follow_another(work: &mut UnmergedWork, change: &ObjectChange) {
    let Some(mut object) = work.objects.remove(change.source()) else { return };
    let is_moved_back = object.moved_from.take_if(|first| *first == change.address).is_some();
    let is_undone = match (change.effect, object.provenance) {
        _ if change.unfinished => false,
        (Effect::Delete | Effect::Forget | Effect::Output, _) => true,
        (_, Provenance::Created | Provenance::Imported) => false,
        _ if object.moved_from.is_some() => false,
        (Effect::Keep, _) => change.imported || (is_moved_back && !object.changed),
        _ => true,
    };
    if !is_undone {
        object.id = change.id.clone().or(object.id);
        work.objects.insert(change.address.clone(), object);
    }
}

fn record(work: &mut UnmergedWork, change: &ObjectChange, apply: &ApplyOperation) {
    let known = work.objects.remove(change.source());
    let is_known_object = known.as_ref().is_some_and(|known| known.id.is_some() && known.id == change.id);
    let is_first = change.effect == Effect::Create && known.as_ref().is_none_or(|known| known.forgotten);
    let known = known.unwrap_or_default();
    let provenance = match known.provenance {
        _ if is_first => Provenance::Created,
        // Importing its own leaked object, or one that it forgot, does not change where the object came from.
        _ if change.imported && !is_known_object && !known.forgotten => Provenance::Imported,
        Provenance::Existing if change.creates() => Provenance::Replaced,
        before => before,
    };
    let object = AppliedObject {
        provenance,
        id: change.id.clone().or(known.id.filter(|_| !change.creates())),
        moved_from: known.moved_from.or(change.moved_from.clone()).filter(|first| *first != change.address),
        forgotten: change.effect == Effect::Forget,
        changed: known.changed || !matches!(change.effect, Effect::Keep | Effect::Forget),
        has_destroy_command: known.has_destroy_command
            || apply.destroy_provisioners.contains(&block_address(&change.address)),
    };
    work.objects.insert(change.address.clone(), object);
}

/// Updates the list of leaks. Any run that reads the state may find a leaked object there, and an apply may leak more.
pub fn follow_leaks(environment: &mut Environment, run: &Run, outcome: &Outcome) {
    let Some(left) = &outcome.leaks else {
        // Nothing says how far the run got, so a failed apply may have leaked anything that it was to create.
        let is_news = environment.leaks.iter().all(|leak| leak.apply != run.id);
        let planned = run.as_apply().filter(|_| is_news && !run.changed_nothing() && !outcome.succeeded());
        let created = planned.into_iter().flat_map(|apply| &apply.objects).filter(|planned| planned.creates());
        return environment.leaks.extend(created.map(|planned| Leak {
            apply: run.id.clone(),
            kind: LeakKind::Unfinished,
            object: planned.clone(),
            shown: (planned.address.clone(), None),
            needs_destroy_command: false,
            is_confirmed: false,
        }));
    };
    // While the run was active, `furrow forget` may have dropped some leaks, and another apply may have added some.
    let key = |leak: &Leak| (leak.apply.clone(), leak.object.address.clone());
    let sought: HashSet<_> = run.leaks.iter().map(key).collect();
    let still: HashMap<_, _> = left.iter().map(|leak| (key(leak), leak)).collect();
    let updated = |leak: Leak| match sought.contains(&key(&leak)) {
        true => still.get(&key(&leak)).copied().cloned(),
        false => (leak.apply != run.id).then_some(leak),
    };
    let others = std::mem::take(&mut environment.leaks).into_iter().filter_map(updated);
    environment.leaks = others.chain(left.iter().filter(|leak| leak.apply == run.id).cloned()).collect();
}

#[cfg(test)]
mod tests {
    use super::Effect::*;
    use super::Provenance::*;
    use super::*;
    use crate::model::PullNumber;

    #[test]
    fn another_pull_requests_change_ends_only_the_work_that_it_undoes() {
        let change = |effect| ObjectChange::new("t.a", effect);
        let moved = |to| ObjectChange { moved_from: Some("t.a".into()), ..ObjectChange::new(to, Keep) };
        for (provenance, moved_from, change, left_at) in [
            (Created, None, change(Delete), None),
            (Created, None, ObjectChange { unfinished: true, ..change(Update) }, Some("t.a")),
            (Created, None, change(Update), Some("t.a")),
            (Created, None, change(Replace), Some("t.a")),
            (Imported, None, change(Forget), None),
            (Existing, None, change(Update), None),
            (Existing, None, change(Create), None),
            (Replaced, None, change(Replace), None),
            (Existing, None, moved("t.b"), Some("t.b")),
            (Existing, Some("t.first"), change(Update), Some("t.a")),
            (Existing, Some("t.first"), moved("t.first"), None),
        ] {
            let object =
                AppliedObject { provenance, moved_from: moved_from.map(Into::into), ..AppliedObject::default() };
            let mut work =
                UnmergedWork { pull: PullNumber(1), is_known: true, objects: [("t.a".into(), object)].into() };
            follow_another(&mut work, &change);
            assert_eq!(work.objects.keys().next().map(String::as_str), left_at, "{provenance:?} {change:?}");
        }
    }
}
