//! What plans and applies do, object by object.
//!
//! Addresses and ids are as the engine has them, and may hold secrets. A field is redacted only if its comment says so.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{PullNumber, RunId};
use crate::plan::Address;

/// What a plan would do to one object or output, or what an apply did.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObjectChange {
    pub address: String,
    pub effect: Effect,
    /// In a plan, the object's `id` before the change. In an apply's result, its `id` afterwards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_from: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub imported: bool,
    /// An apply began this change, or may have, and was not seen to finish it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unfinished: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// The object is only moved or imported.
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

    /// The object's address before the change.
    pub fn source(&self) -> &String {
        self.moved_from.as_ref().unwrap_or(&self.address)
    }

    pub fn type_name(&self) -> &str {
        let address = Address::parse(&self.address);
        address.segments[address.last()].name.split('.').next().unwrap_or_default()
    }

    pub fn creates(&self) -> bool {
        matches!(self.effect, Effect::Create | Effect::Replace)
    }
}

/// What one pull request has applied to an environment, until that is merged or rolled back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UnmergedWork {
    pub pull: PullNumber,
    /// False if `objects` is incomplete, because some of the work was applied before furrow recorded objects.
    pub is_known: bool,
    /// By current address.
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
    /// It was removed from the state, and still exists.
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
    /// The pull request replaced an existing object.
    Replaced,
    Imported,
}

/// The targets, and the `moved`, `removed` and `import` blocks, that limit a rollback to one pull request's work.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Rollback {
    /// Empty if every change in the plan undoes that work.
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
    /// Its `id` is the new object's if the engine reported one, and otherwise that of the object that it was to
    /// replace.
    pub object: ObjectChange,
    /// Its address and, if known, its id, redacted for display.
    pub shown: (String, Option<String>),
    /// Its block has a destroy-time provisioner, and a create-time one had finished or was cut off.
    pub needs_destroy_command: bool,
    /// A run has looked for it in the state and not found it. An object that later gets its address is a different one.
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
    /// In progress when the engine died or stopped reporting.
    pub unknown: Listing,
    pub never_began: Listing,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub count: usize,
    /// The first few addresses, redacted.
    pub names: Vec<String>,
}

/// A command that an apply runs, such as a `local-exec` provisioner. Its texts are redacted.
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
    /// Plan JSON does not say when a provisioner runs, and furrow does not have this one's source.
    Either,
    Read,
}
