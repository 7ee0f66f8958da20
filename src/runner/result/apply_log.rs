//! Works out what an apply did, by comparing its events with its plan and with the state afterwards. No I/O.

use std::collections::HashMap;

use crate::model::{
    ApplyOperation, Breakdown, Effect, ExecEffect, Leak, LeakKind, Listing, ObjectChange, Operation, RunId,
};
use crate::plan::{ApplyLog, ObjectLog, Secrets, Stage as ObjectStage, StoredObject, block_address};
use crate::runner::spec::RunSpec;

const MOST_NAMES: usize = 200;

/// Everything that is known about an apply that has ended.
pub struct ApplyEvidence<'a> {
    pub run: &'a RunId,
    pub apply: &'a ApplyOperation,
    pub apply_log: &'a ApplyLog,
    pub succeeded: bool,
    /// The event stream may be incomplete, so an object without events may still have been changed.
    pub may_lack_events: bool,
    /// The engine's final state was saved.
    pub was_saved: bool,
    /// It was interrupted or killed.
    pub was_stopped: bool,
    /// The engine refused the plan, for example because it is stale or the state is locked.
    pub was_refused: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ObjectOutcome {
    Finished,
    Failed,
    Unknown,
    NeverBegan,
}

impl ApplyEvidence<'_> {
    pub fn changed_nothing(&self) -> bool {
        // Moves, imports and forgets produce no events, but are in any state that the engine writes.
        let may_have_rearranged =
            self.apply_log.has_begun && !self.was_refused && self.apply.objects.iter().any(rearranges);
        !self.succeeded && !self.may_lack_events && self.apply_log.objects.is_empty() && !may_have_rearranged
    }

    fn log(&self, planned: &ObjectChange) -> Option<&ObjectLog> {
        self.apply_log.objects.get(&planned.address)
    }

    /// How far each action of the change got. Empty for a change that only edits the state.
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

    fn outcome(&self, planned: &ObjectChange) -> Option<ObjectOutcome> {
        let stages = self.stages(planned);
        let all_are = |stage| stages.iter().all(|own| *own == stage);
        Some(match stages.as_slice() {
            [] => return None,
            _ if self.succeeded || all_are(Some(ObjectStage::Complete)) => ObjectOutcome::Finished,
            _ if stages.contains(&Some(ObjectStage::Errored)) => ObjectOutcome::Failed,
            _ if self.may_lack_events || stages.contains(&Some(ObjectStage::Started)) => ObjectOutcome::Unknown,
            _ if all_are(None) => ObjectOutcome::NeverBegan,
            // Half of a replacement.
            _ => ObjectOutcome::Failed,
        })
    }

    pub fn breakdown(&self, secrets: &Secrets) -> Breakdown {
        let listing = |outcome| {
            let those = || self.apply.objects.iter().filter(move |planned| self.outcome(planned) == Some(outcome));
            let names = those().take(MOST_NAMES).map(|planned| secrets.redact(&planned.address));
            Listing { count: those().count(), names: names.collect() }
        };
        Breakdown {
            finished: listing(ObjectOutcome::Finished),
            failed: listing(ObjectOutcome::Failed),
            unknown: listing(ObjectOutcome::Unknown),
            never_began: listing(ObjectOutcome::NeverBegan),
        }
    }

    fn may_have_created(&self, planned: &ObjectChange) -> bool {
        let has_begun = self.log(planned).is_some_and(|log| log.create.is_some());
        planned.creates() && (has_begun || self.succeeded || self.may_lack_events)
    }

    /// The changes that it made or may have made, each with its object's id. `state` is the state afterwards.
    pub fn changes_made(&self, state: Option<&[StoredObject]>) -> Vec<ObjectChange> {
        let stored: Option<HashMap<_, _>> = state.map(|all| all.iter().map(|one| (&one.address, &one.id)).collect());
        let done = |planned: &ObjectChange| {
            let stored_id = stored.as_ref().map(|stored| stored.get(&planned.address));
            let log = self.log(planned);
            let is_deleted = self.succeeded || log.is_some_and(|log| log.delete == Some(ObjectStage::Complete));
            let effect = match planned.effect {
                // The create failed and left nothing, so a later object at this address is not this apply's.
                Effect::Create
                    if self.was_saved
                        && stored_id == Some(None)
                        && self.outcome(planned) == Some(ObjectOutcome::Failed) =>
                {
                    return None;
                }
                _ if self.may_have_created(planned) => planned.effect,
                _ if self.outcome(planned) == Some(ObjectOutcome::NeverBegan) => {
                    rearranges(planned).then_some(Effect::Keep)?
                }
                Effect::Replace | Effect::Delete if is_deleted => Effect::Delete,
                Effect::Replace | Effect::Delete => Effect::Update,
                other => other,
            };
            let known = planned.id.clone().filter(|_| !self.may_have_created(planned));
            let id = log.and_then(|log| log.id.clone()).or_else(|| Option::clone(stored_id??)).or(known);
            let unfinished = effect != Effect::Keep
                && self.outcome(planned).is_some_and(|outcome| outcome != ObjectOutcome::Finished);
            Some(ObjectChange { effect, id, unfinished, ..planned.clone() })
        };
        self.apply.objects.iter().filter_map(done).collect()
    }

    /// The objects that it may have created. Each is a leak unless the state has it.
    pub fn possible_leaks(&self, secrets: &Secrets) -> Vec<Leak> {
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
                // The state was saved, so it has whatever the provider created.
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

/// Those of `leaks` that a destroy of this state would leave behind. `spec` is the run that has just read it.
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
    let confirm = |leak: Leak| {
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
    leaks.into_iter().filter_map(confirm).collect()
}

fn type_of(address: &str) -> String {
    block_address(address).rsplit('.').nth(1).unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn apply(planned: ObjectChange) -> ApplyOperation {
        let operation = json!({
            "purpose": "proposal", "destroy": false, "targets": [], "replaces": [], "basis": "b", "generation": "g",
        });
        let apply = json!({
            "plan": "p", "planned": operation, "plan_id": "i", "replacements": 0, "found_objects": false,
            "variables": [], "actor": crate::model::Actor::Rule, "objects": [planned],
        });
        serde_json::from_value(apply).unwrap()
    }

    /// From words such as `start:create`, all about `t.a`.
    fn apply_log(events: &str) -> ApplyLog {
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

    fn killed<'a>(run: &'a RunId, apply: &'a ApplyOperation, apply_log: &'a ApplyLog) -> ApplyEvidence<'a> {
        let (succeeded, may_lack_events, was_saved, was_refused) = Default::default();
        ApplyEvidence { run, apply, apply_log, succeeded, may_lack_events, was_saved, was_stopped: true, was_refused }
    }

    #[test]
    fn the_events_say_how_far_an_object_got_and_whether_to_look_for_it() {
        use {Effect::*, LeakKind::*, ObjectOutcome::*};
        for (effect, events, may_lack_events, outcome, leak) in [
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
            let (run, apply, apply_log) =
                (RunId("r".into()), apply(ObjectChange::new("t.a", effect)), apply_log(events));
            let evidence = ApplyEvidence { may_lack_events, ..killed(&run, &apply, &apply_log) };
            assert_eq!(evidence.outcome(&apply.objects[0]), Some(outcome), "{events}");
            assert_eq!(evidence.possible_leaks(&Secrets::default()).pop().map(|leak| leak.kind), leak, "{events}");
            assert_eq!(evidence.changed_nothing(), outcome == NeverBegan, "{events}");
        }
    }

    #[test]
    fn an_import_has_no_event_so_only_a_refusal_shows_that_it_was_not_made() {
        let import = apply(ObjectChange { imported: true, ..ObjectChange::new("t.a", Effect::Keep) });
        let (run, apply_log) = (RunId("r".into()), apply_log(""));
        for was_refused in [false, true] {
            assert_eq!(
                ApplyEvidence { was_refused, ..killed(&run, &import, &apply_log) }.changed_nothing(),
                was_refused
            );
        }
    }
}
