//! What a state edit did, to the copy of a state or to the state itself.

use std::collections::HashSet;

use super::EndedRun;
use crate::model::{ApplyOperation, ApplyResult, Effect, ObjectChange, StateEdit, TriedEdit};
use crate::plan::{PlanError, Secrets, State, StoredObject};
use crate::runner::files::read;
use crate::runner::invocation::Stage;
use crate::runner::state_edit::digest;

impl EndedRun<'_> {
    /// `pulled` is the real state.
    pub fn tried_edit(&self, edit: &StateEdit, pulled: &[u8]) -> Result<TriedEdit, PlanError> {
        let objects = |json: &[u8]| State::read(json, &Secrets::default()).map(|state| state.objects);
        let (before, after) = (objects(pulled)?, objects(&read(&Stage::Copy.file(&self.dir.control, "out")))?);
        Ok(TriedEdit { state: digest(pulled), objects: changes(edit, &before, &after) })
    }

    /// `pulled` is the state afterwards, if it was read.
    pub fn applied_edit(&self, apply: &ApplyOperation, pulled: Option<&[u8]>, was_interrupted: bool) -> ApplyResult {
        let succeeded = self.exit.succeeded(Stage::Main);
        let changed_nothing = match succeeded {
            None => !was_interrupted,
            Some(succeeded) => !succeeded && pulled.map(digest) == apply.tried_on,
        };
        let objects = (succeeded == Some(true)).then(|| apply.objects.clone());
        ApplyResult { changed_nothing, objects, ..ApplyResult::default() }
    }
}

fn changes(edit: &StateEdit, before: &[StoredObject], after: &[StoredObject]) -> Vec<ObjectChange> {
    let (gone, new) = (only_in(before, after), only_in(after, before));
    let change = |object: &StoredObject, effect| ObjectChange {
        id: object.id.clone(),
        ..ObjectChange::new(&object.address, effect)
    };
    match edit {
        StateEdit::Import { .. } => new.map(|it| ObjectChange { imported: true, ..change(it, Effect::Keep) }).collect(),
        StateEdit::Remove(_) => gone.map(|it| change(it, Effect::Forget)).collect(),
        // A move changes only the start of each address, so their order stays.
        StateEdit::Move { .. } => gone
            .zip(new)
            .map(|(old, new)| ObjectChange { moved_from: Some(old.address.clone()), ..change(new, Effect::Keep) })
            .collect(),
    }
}

fn only_in<'a>(these: &'a [StoredObject], others: &'a [StoredObject]) -> impl Iterator<Item = &'a StoredObject> {
    let others: HashSet<&str> = others.iter().map(|object| object.address.as_str()).collect();
    these.iter().filter(move |object| !others.contains(object.address.as_str()))
}
