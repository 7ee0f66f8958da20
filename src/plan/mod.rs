//! Reads what the engine writes: plan JSON, event streams and state. No I/O.
//!
//! A [`Plan`] holds its values unredacted, together with the [`Secrets`] that it found. Whoever
//! shows any part of a plan redacts it first. [`Events`] and [`State`] come redacted.

mod address;
mod apply_log;
mod change;
mod configuration;
mod counts;
mod digest;
mod drift;
mod events;
#[cfg(test)]
pub mod fixtures;
mod input;
mod logins;
mod output;
mod parse;
mod raw_values;
mod read;
mod refinement;
mod remote_states;
mod secrets;
mod state;
#[cfg(test)]
mod tests;
mod value;

use std::collections::HashMap;
use std::sync::Arc;

pub use address::{Address, Segment, block_address};
pub use apply_log::{ApplyLog, ObjectLog, Stage};
pub use change::{Action, Change, Kind, PathStep, Reason};
pub use configuration::{Object, Provisioner};
pub use counts::Counts;
pub use drift::Drift;
pub use events::{Diagnostic, Events, Severity};
pub use input::{MAX_BYTES, PlanError};
pub use output::Output;
pub use raw_values::Values;
pub use secrets::{
    HIDDEN, Origin, SHORTEST_COPY, Secrets, StoredSecrets, identity_tokens, is_credential, named_credentials,
    url_passwords,
};
pub use state::{State, StoredObject, StoredResource};
pub use value::{Attributes, Value, escape_templates, quoted};

use crate::model::{Digest, RemoteState};

/// How the resource types begin whose objects exist nowhere but in the state.
const ONLY_IN_STATE: [&str; 5] = ["terraform_data.", "null_resource.", "random_", "time_", "tls_"];

/// Cheap to clone. The lists stay vectors, since an `Arc<[T]>` is built by copying. `Debug` leaves out the values,
/// which hold secrets.
#[derive(Clone, derive_more::Debug)]
#[debug("Plan {{ counts: {:?}, errored: {errored}, .. }}", self.counts())]
pub struct Plan {
    /// All that an apply would do: resources in the engine's order, then invocations, then outputs.
    pub changes: Arc<Vec<Change>>,
    /// The unchanged instances of blocks with `count` or `for_each`.
    pub unchanged: Arc<Vec<Change>>,
    /// The managed objects that the plan starts from, at the addresses that its moves give them.
    pub objects: Arc<Vec<Object>>,
    has_configuration: bool,
    has_lookups: bool,
    /// Whether a child module may hold a `provider` block.
    pub has_module_providers: bool,
    /// The other states that its data sources have read.
    pub remote_states: Vec<RemoteState>,
    /// A provider that has changes to make may log in with a value from a data source.
    pub holds_login: bool,
    /// A digest of the credentials that its data sources have read.
    pub data_credentials: Digest,
    /// What was changed outside the code since the last apply. In a refresh-only plan, every difference from the state.
    pub drift: Arc<Vec<Change>>,
    /// The attributes that the refresh gave their first value, as happens after a provider upgrade.
    pub filled_in: Arc<Vec<Change>>,
    /// `resource_drift`, whole.
    refreshed: Arc<Vec<Change>>,
    pub is_refresh_only: bool,
    pub failed_checks: Vec<FailedCheck>,
    /// Whether planning failed partway. Such a plan cannot be applied.
    pub errored: bool,
    /// Whether Terraform says that it left work for a later plan. OpenTofu does not say.
    pub is_partial: bool,
    /// Whether any managed object exists already, whether the plan changes it, imports it or leaves it alone.
    pub has_existing_objects: bool,
    /// The known secrets, and every value that the plan marks as sensitive anywhere.
    pub secrets: Secrets,
}

/// A `check` block, condition or validation that does not hold. Not redacted. Its fields are those of
/// `failed_checks` in the JSON report.
#[derive(Clone, serde::Serialize)]
pub struct FailedCheck {
    pub address: String,
    pub messages: Vec<String>,
}

impl Plan {
    /// The addresses of [`Self::objects`] before any move. Not redacted.
    pub fn addresses_before(&self) -> impl Iterator<Item = &String> {
        let moves = self.changes.iter().filter_map(|change| Some((&change.address, change.previous_address.as_ref()?)));
        let moves: HashMap<_, _> = moves.collect();
        self.objects.iter().map(move |object| moves.get(&object.address).copied().unwrap_or(&object.address))
    }

    /// Whether it has read nothing but states: no provider looked anything up for it, or refreshed or imported an object.
    pub fn is_self_contained(&self) -> bool {
        let is_only_in_state = |address: &String| {
            let address = Address::parse(address);
            ONLY_IN_STATE.iter().any(|prefix| address.segments[address.last()].name.starts_with(prefix))
        };
        let imports = self.changes.iter().filter(|change| change.import_id.is_some()).map(|change| &change.address);
        !self.has_lookups && self.objects.iter().map(|object| &object.address).chain(imports).all(is_only_in_state)
    }

    /// Reads the output of `show -json PLAN`.
    pub fn read(bytes: &[u8], known: &Secrets) -> Result<Self, PlanError> {
        read::plan(bytes, known)
    }

    /// Marks a plan as made with `-refresh-only`, which plan JSON does not say. All its drift then counts as its work.
    pub fn refresh_only(self) -> Self {
        Self { is_refresh_only: true, drift: Arc::clone(&self.refreshed), filled_in: Arc::default(), ..self }
    }

    /// Its changes and, if it is refresh-only, the drift that it records.
    pub fn work(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().chain(self.drift.iter().filter(|_| self.is_refresh_only))
    }

    /// Whether the configuration sets this argument. Always true if the plan JSON has no `configuration`.
    pub fn sets(&self, change: &Change, argument: &str) -> bool {
        !self.has_configuration || change.sets(argument)
    }

    /// Equal for two plans that make the same changes, whenever they were made. Never show it: it
    /// would let a weak secret be guessed.
    pub fn digest(&self) -> String {
        digest::of_plan(self.work(), self.errored)
    }

    pub fn counts(&self) -> Counts {
        self.work().map(Change::counts).sum()
    }

    /// Whether applying it changes nothing. Check [`Self::errored`] first.
    pub fn is_empty(&self) -> bool {
        self.counts().is_empty()
    }

    /// Whether it deletes or replaces anything, or has an action that furrow does not know.
    pub fn is_destructive(&self) -> bool {
        self.counts().is_destructive()
    }
}
