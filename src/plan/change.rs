//! One planned change: to a resource instance, to an output, or an action to invoke.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use strum::{EnumString, EnumTryAs, IntoStaticStr};

use super::configuration::BlockConfig;
use super::raw_values::RawValues;
use super::{Counts, Drift, Provisioner, Value, Values, block_address, drift};
use crate::model::{Effect, ObjectChange};

/// Nothing in a change is redacted, not even its address.
#[derive(Clone, Default)]
pub struct Change {
    /// For an output, `output.NAME`.
    pub address: String,
    pub kind: Kind,
    pub action: Action,
    pub reason: Option<Reason>,
    /// The resource or action type; empty for an output.
    pub type_name: String,
    pub name: String,
    /// The `count` index or `for_each` key.
    pub index: Option<PathStep>,
    /// Where a `moved` block takes it from.
    pub previous_address: Option<String>,
    /// The key of an object left over from a failed replacement.
    pub deposed: Option<String>,
    /// The id that it is imported from; empty if it is imported by identity.
    pub import_id: Option<String>,
    /// The paths of the attributes that force a replacement.
    pub replace_paths: Vec<Vec<PathStep>>,
    /// The address of its provider, such as `registry.opentofu.org/hashicorp/aws`.
    pub(super) provider: String,
    pub(super) configured: Arc<BlockConfig>,
    /// A hash of the address, the action and the values. Stored plan digests are made from it.
    pub fingerprint: [u8; 32],
    /// A hash of the diff without the address, so that `web[0]` and `web[1]` have the same if they change alike.
    pub diff_hash: [u8; 32],
    pub(super) raw: RawValues,
    /// Set if the values are sensitive whatever the masks in `raw` say.
    pub(super) wholly_sensitive: bool,
    /// Set if a refresh found it, and the plan does not make it.
    pub drift: Option<Drift>,
    /// For drift, the values of the planned change to the same object, which decide what kind each difference is.
    pub(super) planned: Option<Box<RawValues>>,
}

/// Its names are those of `kind` in the JSON report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    #[default]
    Resource,
    #[strum(serialize = "data")]
    DataSource,
    Output,
    /// One of Terraform's `action` blocks.
    #[strum(serialize = "action")]
    Invocation,
}

/// Parsed from the `actions` of a change in plan JSON, joined with commas.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    /// The object stays as it is. Such a change is listed only if the object is moved or imported.
    #[default]
    #[strum(serialize = "no-op")]
    NoOp,
    Create,
    Read,
    Update,
    #[strum(serialize = "delete, create")]
    DeleteThenCreate,
    #[strum(serialize = "create, delete")]
    CreateThenDelete,
    Delete,
    Forget,
    #[strum(disabled)]
    Invoke,
    /// An action that furrow does not know, as the engine names it.
    #[strum(default)]
    Unknown(Box<str>),
}

/// Why the engine chose the action: `action_reason` in plan JSON.
#[derive(Clone, Debug, PartialEq, Eq, Hash, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    ReplaceBecauseCannotUpdate,
    ReplaceBecauseTainted,
    ReplaceByRequest,
    ReplaceByTriggers,
    DeleteBecauseNoResourceConfig,
    DeleteBecauseNoModule,
    DeleteBecauseCountIndex,
    DeleteBecauseEachKey,
    DeleteBecauseWrongRepetition,
    DeleteBecauseNoMoveTarget,
    DeleteBecauseEnabledFalse,
    ReadBecauseConfigUnknown,
    ReadBecauseDependencyPending,
    ReadBecauseCheckNested,
    /// The plan was made with `-destroy`.
    #[strum(disabled)]
    DestroyPlan,
    /// What triggered an invocation, such as `AfterUpdate of aws_instance.web`.
    #[strum(disabled)]
    Event(Box<str>),
    #[strum(default)]
    Other(Box<str>),
}

/// One step of a path into a value, or the key of an instance.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, EnumTryAs)]
#[serde(untagged)]
pub enum PathStep {
    Index(usize),
    Key(String),
    /// An element of a set, which has no key but its own value.
    SetElement(#[serde(deserialize_with = "skip")] ()),
}

fn skip<'de, D: serde::Deserializer<'de>>(member: D) -> Result<(), D::Error> {
    serde::de::IgnoredAny::deserialize(member).map(drop)
}

/// The objects in `all` that have differences of each kind. Their values show those differences alone.
pub fn changed_and_filled_in(all: &[Change], planned: &[Change]) -> [Vec<Change>; 2] {
    let mut found = [Vec::new(), Vec::new()];
    if all.is_empty() {
        return found;
    }
    let keeps_object = |change: &&Change| change.action == Action::Update || change.action.is_replacement();
    let planned: HashMap<_, _> = planned.iter().filter(keeps_object).map(|change| (&change.address, change)).collect();
    for drift in all {
        let planned = planned.get(&drift.address).map(|change| Box::new(change.raw.clone()));
        let drift = Change { planned, ..drift.clone() };
        let has = drift::kinds(&drift.values(), drift.planned_after().as_ref());
        for (at, kind) in [Drift::Changed, Drift::FilledIn].into_iter().enumerate().filter(|(at, _)| has[*at]) {
            found[at].push(Change { drift: Some(kind), ..drift.clone() });
        }
    }
    found
}

impl Change {
    /// The unredacted values, parsed anew on each call.
    pub fn values(&self) -> Values<'_> {
        // `Plan::read` has parsed the same text, and refused the plan if that failed.
        let whole = self.parse_values().unwrap_or_default();
        match self.drift {
            None | Some(Drift::Recorded) => whole,
            Some(kind) => drift::narrow(kind, &whole, self.planned_after().as_ref()),
        }
    }

    /// For drift, what the plan makes of the object.
    pub(super) fn planned_after(&self) -> Option<Value<'_>> {
        Some(self.planned.as_ref()?.parse(&self.type_name, false).ok()?.after)
    }

    pub(super) fn parse_values(&self) -> serde_json::Result<Values<'_>> {
        self.raw.parse(&self.type_name, self.wholly_sensitive)
    }

    pub fn block_address(&self) -> String {
        block_address(&self.address)
    }

    /// Whether its block sets this argument, as opposed to leaving it to the provider.
    pub fn sets(&self, argument: &str) -> bool {
        self.configured.arguments.contains(argument)
    }

    pub fn provisioners(&self) -> &[Provisioner] {
        &self.configured.provisioners
    }

    /// The effect on the state. `None` for a read or an invocation, which leave nothing to undo.
    pub fn object_change(&self) -> Option<ObjectChange> {
        let effect = match (self.kind, &self.action) {
            (Kind::DataSource | Kind::Invocation, _) => return None,
            (Kind::Output, _) => return Some(ObjectChange::new(&self.address, Effect::Output)),
            _ if self.deposed.is_some() => Effect::Other,
            (_, Action::NoOp) => Effect::Keep,
            (_, Action::Create) => return Some(ObjectChange::new(&self.address, Effect::Create)),
            (_, Action::Update) => Effect::Update,
            (_, Action::DeleteThenCreate | Action::CreateThenDelete) => Effect::Replace,
            (_, Action::Delete) => Effect::Delete,
            (_, Action::Forget) => Effect::Forget,
            (_, Action::Read | Action::Invoke | Action::Unknown(_)) => Effect::Other,
        };
        let id = self.values().before.get("id").try_as_string_ref().map(ToString::to_string);
        let (moved_from, imported) = (self.previous_address.clone(), self.import_id.is_some());
        Some(ObjectChange { id, moved_from, imported, ..ObjectChange::new(&self.address, effect) })
    }

    /// Whether this text may be among its new values. It is a cheap check to make before [`Self::values`].
    pub fn may_set(&self, text: &str) -> bool {
        self.raw.after().is_some_and(|after| after.contains(text))
    }

    /// Whether nothing happens to the object, not even a move or an import.
    pub(super) fn is_no_op(&self) -> bool {
        self.action == Action::NoOp && self.previous_address.is_none() && self.import_id.is_none()
    }

    /// Whether it deletes or replaces an object, or has an action that furrow does not know.
    pub fn is_destructive(&self) -> bool {
        self.counts().is_destructive()
    }

    pub(super) fn counts(&self) -> Counts {
        if self.drift.is_some() {
            return Counts { record: 1, ..Counts::default() };
        }
        let mut counts = Counts {
            import: self.import_id.is_some().into(),
            moved: self.previous_address.is_some().into(),
            ..Counts::default()
        };
        match self.action {
            Action::NoOp => {}
            Action::Unknown(_) => counts.unknown = 1,
            _ if self.kind == Kind::Output => counts.outputs = 1,
            Action::Create => counts.create = 1,
            Action::Read => counts.read = 1,
            Action::Update => counts.update = 1,
            Action::DeleteThenCreate | Action::CreateThenDelete => counts.replace = 1,
            Action::Delete => counts.delete = 1,
            Action::Forget => counts.forget = 1,
            Action::Invoke => counts.invoke = 1,
        }
        counts
    }
}

impl Action {
    /// The symbol that the engine prints before the resource.
    pub fn symbol(&self) -> &'static str {
        match self {
            Self::NoOp => "",
            Self::Create => "+",
            Self::Read => "<=",
            Self::Update => "~",
            Self::DeleteThenCreate => "-/+",
            Self::CreateThenDelete => "+/-",
            Self::Delete => "-",
            Self::Forget => ".",
            Self::Invoke => "*",
            Self::Unknown(_) => "?",
        }
    }

    pub fn is_replacement(&self) -> bool {
        matches!(self, Self::DeleteThenCreate | Self::CreateThenDelete)
    }
}
