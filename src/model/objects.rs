//! What plans and applies do, object by object.
//!
//! Addresses and ids are as the engine has them, and may hold secrets. Only a field that says so is fit to show.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{PullNumber, RunId};

/// What a plan would do to one object or output, or what an apply did.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObjectChange {
    pub address: String,
    pub effect: Effect,
    /// The `id` of the object that it starts from. Once applied, that of the object that it left.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_from: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub imported: bool,
    /// An apply began it, or may have, and was not seen to finish.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unfinished: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// It is only moved or imported.
    Keep,
    Create,
    Update,
    Replace,
    Delete,
    Forget,
    Output,
    /// The deletion of a deposed object, or an action that furrow does not know.
    Other,
}

impl ObjectChange {
    pub fn new(address: &str, effect: Effect) -> Self {
        Self { address: address.to_owned(), effect, id: None, moved_from: None, imported: false, unfinished: false }
    }

    /// Where the state has the object before the change.
    pub fn source(&self) -> &String {
        self.moved_from.as_ref().unwrap_or(&self.address)
    }

    pub fn creates(&self) -> bool {
        matches!(self.effect, Effect::Create | Effect::Replace)
    }
}

/// What one pull request's applies have done to an environment, while that is neither merged nor undone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UnmergedWork {
    pub pull: PullNumber,
    /// False if some of it was applied before furrow kept this list.
    pub is_known: bool,
    /// By the address that each has now.
    pub objects: BTreeMap<String, AppliedObject>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AppliedObject {
    pub provenance: Provenance,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Its address before the pull request's first move.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved_from: Option<String>,
    /// It was taken out of the state, and lives on.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub forgotten: bool,
    /// The object itself was changed or deleted, and not only moved, imported or forgotten.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub changed: bool,
    /// The pull request's source gives it a destroy-time provisioner.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_destroy_command: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Provenance {
    /// It was in the state before the pull request.
    #[default]
    Existing,
    Created,
    /// It was created in the place of one that was there before.
    Replaced,
    Imported,
}

/// What a plan is given, beside its source, so that it undoes one pull request's work and no more.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Rollback {
    /// Empty if the whole plan is that pull request's.
    pub targets: Vec<String>,
    /// From and to.
    pub moves: Vec<(String, String)>,
    /// Resource blocks, without instance keys.
    pub forgets: Vec<String>,
    /// Address and id.
    pub imports: Vec<(String, String)>,
}

/// An object that an apply made, or may have made, and that a destroy would leave behind.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Leak {
    pub apply: RunId,
    pub kind: LeakKind,
    /// With the id that it was created under, or else with that of the object that it was to replace.
    pub object: ObjectChange,
    /// Its address and, if known, its id, fit to show.
    pub shown: (String, Option<String>),
    /// Its block has a destroy-time provisioner, and a create-time one had finished or was cut off.
    pub needs_destroy_command: bool,
    /// It has been looked for in the state. Whatever comes to its address later is another object.
    pub is_confirmed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LeakKind {
    /// The engine reported its creation, and the state lacks it.
    Unsaved,
    /// Its creation began, or may have, and the state lacks it.
    Unfinished,
    /// It is in the state, but tainted, so the engine skips its destroy-time provisioner.
    Tainted,
}

/// How far a failed apply got with the objects of its plan.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Breakdown {
    pub finished: Listing,
    pub failed: Listing,
    /// Under way when the engine died or its events stopped.
    pub unknown: Listing,
    pub never_began: Listing,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub count: usize,
    /// The first addresses, fit to show.
    pub names: Vec<String>,
}

/// A program that an apply starts, beside the providers. Its texts are fit to show.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApplyCommand {
    /// The address of its block.
    pub block: String,
    pub instances: usize,
    /// The provisioner's type, or `external`.
    pub kind: String,
    /// As the source spells it. `None` if it is computed in a module whose source furrow lacks.
    pub text: Option<String>,
    pub trigger: Trigger,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Create,
    Destroy,
    /// Plan JSON does not say when a provisioner runs, and its source is not at hand.
    Either,
    Read,
}
