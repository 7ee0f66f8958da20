//! Holds an apply's events against its plan and against the state afterwards. No I/O.

use std::collections::HashMap;

use crate::model::{
    ApplyOperation, Breakdown, Effect, ExecEffect, Leak, LeakKind, Listing, ObjectChange, Operation, RunId,
};
use crate::plan::{ApplyLog, ObjectLog, Secrets, Stage as ObjectStage, StoredObject, block_address};
use crate::runner::spec::RunSpec;

const NAMES_KEPT: usize = 200;

/// An apply that has ended, and what is known of how.
pub struct Account<'a> {
    pub run: &'a RunId,
    pub apply: &'a ApplyOperation,
    pub journal: &'a ApplyLog,
    pub succeeded: bool,
    /// An object without events may have been worked on all the same.
    pub may_lack_events: bool,
    /// The engine wrote its last state, and that is in force.
    pub was_saved: bool,
    /// It was interrupted or killed.
    pub was_stopped: bool,
    /// The engine would not start on the plan, as when that is stale or the state is locked.
    pub was_refused: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fate {
    Finished,
    Failed,
    Unknown,
    NeverBegan,
}

impl Account<'_> {
    pub fn changed_nothing(&self) -> bool {
        // Moves, imports and forgets have no events, and any state that the engine writes has them.
        let may_have_rearranged =
            self.journal.has_begun && !self.was_refused && self.apply.objects.iter().any(rearranges);
        !self.succeeded && !self.may_lack_events && self.journal.objects.is_empty() && !may_have_rearranged
    }

    fn log(&self, planned: &ObjectChange) -> Option<&ObjectLog> {
        self.journal.objects.get(&planned.address)
    }

    /// The stage of each step that the change takes. Empty for one that only edits the state.
    fn stages(&self, planned: &ObjectChange) -> Vec<Option<ObjectStage>> {
        let (create, update, delete) =
            self.log(planned).map_or((None, None, None), |log| (log.create, log.update, log.delete));
        match planned.effect {
            Effect::Create => vec![create],
            Effect::Update => vec![update],
            Effect::Replace => vec![delete, create],
            Effect::Delete | Effect::Other => vec![delete],
            Effect::Keep | Effect::Forget | Effect::Output => Vec::new(),
        }
    }

    fn fate(&self, planned: &ObjectChange) -> Option<Fate> {
        let stages = self.stages(planned);
        let all_are = |stage| stages.iter().all(|own| *own == stage);
        Some(match stages.as_slice() {
            [] => return None,
            _ if self.succeeded || all_are(Some(ObjectStage::Complete)) => Fate::Finished,
            _ if stages.contains(&Some(ObjectStage::Errored)) => Fate::Failed,
            _ if self.may_lack_events || stages.contains(&Some(ObjectStage::Started)) => Fate::Unknown,
            _ if all_are(None) => Fate::NeverBegan,
            // Half of a replacement.
            _ => Fate::Failed,
        })
    }

    pub fn breakdown(&self, secrets: &Secrets) -> Breakdown {
        let listing = |fate| {
            let those = || self.apply.objects.iter().filter(move |planned| self.fate(planned) == Some(fate));
            let names = those().take(NAMES_KEPT).map(|planned| secrets.redact(&planned.address));
            Listing { count: those().count(), names: names.collect() }
        };
        Breakdown {
            finished: listing(Fate::Finished),
            failed: listing(Fate::Failed),
            unknown: listing(Fate::Unknown),
            never_began: listing(Fate::NeverBegan),
        }
    }

    fn may_have_created(&self, planned: &ObjectChange) -> bool {
        let has_begun = self.log(planned).is_some_and(|log| log.create.is_some());
        planned.creates() && (has_begun || self.succeeded || self.may_lack_events)
    }

    /// What it did or may have done, each with the id of the object that it left. `state` is the one that it left.
    pub fn did(&self, state: Option<&[StoredObject]>) -> Vec<ObjectChange> {
        let stored: Option<HashMap<_, _>> = state.map(|all| all.iter().map(|one| (&one.address, &one.id)).collect());
        let done = |planned: &ObjectChange| {
            let stored_id = stored.as_ref().map(|stored| stored.get(&planned.address));
            let log = self.log(planned);
            let is_deleted = self.succeeded || log.is_some_and(|log| log.delete == Some(ObjectStage::Complete));
            let effect = match planned.effect {
                // It made nothing, so whatever comes to this address later is not its work.
                Effect::Create
                    if self.was_saved && stored_id == Some(None) && self.fate(planned) == Some(Fate::Failed) =>
                {
                    return None;
                }
                _ if self.may_have_created(planned) => planned.effect,
                _ if self.fate(planned) == Some(Fate::NeverBegan) => rearranges(planned).then_some(Effect::Keep)?,
                Effect::Replace | Effect::Delete if is_deleted => Effect::Delete,
                Effect::Replace | Effect::Delete => Effect::Update,
                other => other,
            };
            let known = planned.id.clone().filter(|_| !self.may_have_created(planned));
            let id = log.and_then(|log| log.id.clone()).or_else(|| Option::clone(stored_id??)).or(known);
            let unfinished = effect != Effect::Keep && self.fate(planned).is_some_and(|fate| fate != Fate::Finished);
            Some(ObjectChange { effect, id, unfinished, ..planned.clone() })
        };
        self.apply.objects.iter().filter_map(done).collect()
    }

    /// The objects that must be found in the state.
    pub fn to_look_for(&self, secrets: &Secrets) -> Vec<Leak> {
        let leak = |planned: &ObjectChange| {
            let log = self.log(planned);
            let (stage, id) = (log.and_then(|log| log.create), log.and_then(|log| log.id.clone()));
            let needs_destroy_command = stage != Some(ObjectStage::Complete)
                && log.is_some_and(|log| log.has_finished_a_provisioner || (self.was_stopped && log.was_provisioned))
                && self.apply.destroy_provisioners.contains(&block_address(&planned.address));
            let (kind, object) = match stage {
                Some(ObjectStage::Complete) if id.is_some() => {
                    (LeakKind::Unsaved, ObjectChange { id: id.clone(), ..planned.clone() })
                }
                // Whatever the provider made of it is in the state.
                Some(ObjectStage::Errored | ObjectStage::Complete) if self.was_saved && !needs_destroy_command => {
                    return None;
                }
                _ if self.succeeded => return None,
                _ => (LeakKind::Unfinished, planned.clone()),
            };
            let shown = (secrets.redact(&planned.address), id.map(|id| secrets.redact(&id)));
            Some(Leak { apply: self.run.clone(), kind, object, shown, needs_destroy_command, is_confirmed: false })
        };
        self.apply.objects.iter().filter(|planned| self.may_have_created(planned)).filter_map(leak).collect()
    }
}

fn rearranges(change: &ObjectChange) -> bool {
    change.moved_from.is_some() || change.imported || change.effect == Effect::Forget
}

/// Those of `leaks` that a destroy of this state would leave behind. `run` has just read it.
pub fn not_in(state: &[StoredObject], leaks: Vec<Leak>, spec: &RunSpec) -> Vec<Leak> {
    if leaks.is_empty() {
        return leaks;
    }
    let by_address: HashMap<_, _> = state.iter().map(|stored| (stored.address.as_str(), stored)).collect();
    let by_id: HashMap<_, _> =
        state.iter().filter_map(|stored| Some(((type_of(&stored.address), stored.id.as_ref()?), stored))).collect();
    let may_have_imported = |address: &String| match &spec.operation {
        Operation::Apply(apply) => apply.objects.iter().any(|planned| planned.imported && planned.address == *address),
        Operation::Exec { effect, .. } => matches!(effect, ExecEffect::Import | ExecEffect::StatePush),
        _ => false,
    };
    let judge = |leak: Leak| {
        let ObjectChange { address, id, .. } = &leak.object;
        let found = match (leak.kind, id) {
            (LeakKind::Unsaved | LeakKind::Tainted, Some(id)) => by_id.get(&(type_of(address), id)),
            (LeakKind::Unfinished, _) if leak.is_confirmed && !may_have_imported(address) => None,
            // The object that was to be replaced is not the new one.
            _ => {
                by_address.get(address.as_str()).filter(|stored| stored.is_tainted || id.is_none() || stored.id != *id)
            }
        };
        match found {
            Some(stored) if stored.is_tainted && leak.needs_destroy_command => {
                let object = ObjectChange { id: stored.id.clone(), ..leak.object.clone() };
                Some(Leak { kind: LeakKind::Tainted, object, is_confirmed: true, ..leak })
            }
            Some(_) => None,
            None => Some(Leak { is_confirmed: true, ..leak }),
        }
    };
    leaks.into_iter().filter_map(judge).collect()
}

fn type_of(address: &str) -> String {
    block_address(address).rsplit('.').nth(1).unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn apply(planned: ObjectChange) -> ApplyOperation {
        let operation = json!({ "purpose": "proposal", "destroy": false, "targets": [], "replaces": [], "basis": "b", "generation": "g" });
        let apply = json!({
            "plan": "p", "planned": operation, "plan_id": "i", "replacements": 0, "found_objects": false, "variables": [],
            "actor": crate::model::Actor::Rule, "objects": [planned],
        });
        serde_json::from_value(apply).unwrap()
    }

    /// From words such as `start:create`, all about `t.a`.
    fn journal(events: &str) -> ApplyLog {
        let line = |event: &str| {
            let (stage, action) = event.split_once(':').unwrap();
            let hook = json!({ "resource": { "addr": "t.a" }, "action": action, "id_key": "id", "id_value": "new" });
            format!("{}\n", json!({ "type": format!("apply_{stage}"), "hook": hook }))
        };
        ApplyLog::read(
            format!("{{\"type\": \"version\"}}\n{}", events.split_whitespace().map(line).collect::<String>())
                .as_bytes(),
        )
    }

    fn killed<'a>(run: &'a RunId, apply: &'a ApplyOperation, journal: &'a ApplyLog) -> Account<'a> {
        let (succeeded, may_lack_events, was_saved, was_refused) = Default::default();
        Account { run, apply, journal, succeeded, may_lack_events, was_saved, was_stopped: true, was_refused }
    }

    #[test]
    fn the_events_say_how_far_an_object_got_and_whether_to_look_for_it() {
        use {Effect::*, Fate::*, LeakKind::*};
        for (effect, events, may_lack_events, fate, leak) in [
            (Create, "", false, NeverBegan, None),
            (Create, "", true, Unknown, Some(Unfinished)),
            (Create, "start:create", false, Unknown, Some(Unfinished)),
            (Create, "start:create errored:create", false, Failed, Some(Unfinished)),
            (Create, "start:create complete:create", false, Finished, Some(Unsaved)),
            (Update, "start:update complete:update", false, Finished, None),
            (Delete, "start:delete", false, Unknown, None),
            (Replace, "start:delete complete:delete", false, Failed, None),
            (Replace, "start:create complete:create start:delete", false, Unknown, Some(Unsaved)),
        ] {
            let (run, apply, journal) = (RunId("r".into()), apply(ObjectChange::new("t.a", effect)), journal(events));
            let account = Account { may_lack_events, ..killed(&run, &apply, &journal) };
            assert_eq!(account.fate(&apply.objects[0]), Some(fate), "{events}");
            assert_eq!(account.to_look_for(&Secrets::default()).pop().map(|leak| leak.kind), leak, "{events}");
            assert_eq!(account.changed_nothing(), fate == NeverBegan, "{events}");
        }
    }

    #[test]
    fn an_import_has_no_event_so_only_a_refusal_shows_that_it_was_not_made() {
        let import = apply(ObjectChange { imported: true, ..ObjectChange::new("t.a", Effect::Keep) });
        let (run, journal) = (RunId("r".into()), journal(""));
        for was_refused in [false, true] {
            assert_eq!(Account { was_refused, ..killed(&run, &import, &journal) }.changed_nothing(), was_refused);
        }
    }
}
