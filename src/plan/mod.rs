//! Reads what the engine writes: plan JSON, event streams and state. No I/O.
//!
//! A [`Plan`] holds its values unredacted, together with the [`Secrets`] that it found. Whoever
//! shows any part of a plan redacts it first. [`Events`] and [`State`] come redacted.

mod apply_log;
mod change;
mod configuration;
mod counts;
mod digest;
mod events;
#[cfg(test)]
pub mod fixtures;
mod input;
mod parse;
mod read;
mod refinement;
mod secrets;
mod state;
#[cfg(test)]
mod tests;
mod value;

use std::fmt;

pub use apply_log::{ApplyLog, ObjectLog, Stage};
pub use change::{Action, Change, Kind, PathStep, Reason, Values, block_address};
pub use configuration::{Object, Provisioner};
pub use counts::Counts;
pub use events::{Diagnostic, Events, Severity};
pub use input::{MAX_BYTES, PlanError};
pub use secrets::{HIDDEN, Origin, Secrets, StoredSecrets};
pub use state::{Output, State, StoredObject};
pub use value::{Attributes, Value, escape_templates};

#[derive(Clone)]
pub struct Plan {
    changes: Vec<Change>,
    unchanged: Vec<Change>,
    objects: Vec<Object>,
    has_configuration: bool,
    has_module_providers: bool,
    drift: Vec<Change>,
    failed_checks: Vec<FailedCheck>,
    errored: bool,
    partial: bool,
    has_existing_objects: bool,
    secrets: Secrets,
}

/// A `check` block, condition or validation that does not hold. Not redacted.
#[derive(Clone)]
pub struct FailedCheck {
    pub address: String,
    pub messages: Vec<String>,
}

impl Plan {
    /// Reads the output of `show -json PLAN`.
    pub fn read(bytes: &[u8], known: &Secrets) -> Result<Self, PlanError> {
        read::plan(bytes, known)
    }

    /// All that an apply would do: resources in the engine's order, then invocations, then outputs.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// The unchanged instances of blocks with `count` or `for_each`.
    pub fn unchanged(&self) -> &[Change] {
        &self.unchanged
    }

    /// The managed objects that the plan starts from, at the addresses that its moves give them.
    pub fn objects(&self) -> &[Object] {
        &self.objects
    }

    /// Whether the configuration sets this argument. Always true if the plan JSON has no `configuration`.
    pub fn sets(&self, change: &Change, argument: &str) -> bool {
        !self.has_configuration || change.sets(argument)
    }

    /// Whether a child module may hold a `provider` block.
    pub fn has_module_providers(&self) -> bool {
        self.has_module_providers
    }

    /// What the engine found changed outside the code since the last apply.
    pub fn drift(&self) -> &[Change] {
        &self.drift
    }

    pub fn failed_checks(&self) -> &[FailedCheck] {
        &self.failed_checks
    }

    /// The known secrets, and every value that the plan marks as sensitive anywhere.
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// Equal for two plans that make the same changes, whenever they were made. Never show it: it
    /// would let a weak secret be guessed.
    pub fn digest(&self) -> String {
        digest::of_plan(&self.changes, self.errored)
    }

    pub fn counts(&self) -> Counts {
        self.changes.iter().map(Change::counts).sum()
    }

    /// Whether planning failed partway. Such a plan cannot be applied.
    pub fn errored(&self) -> bool {
        self.errored
    }

    /// Whether Terraform says that it left work for a later plan. OpenTofu does not say.
    pub fn is_partial(&self) -> bool {
        self.partial
    }

    /// Whether any managed object exists already, whether the plan changes it, imports it or leaves it alone.
    pub fn has_existing_objects(&self) -> bool {
        self.has_existing_objects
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

/// Leaves out the values, which hold secrets.
impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan").field("counts", &self.counts()).field("errored", &self.errored).finish_non_exhaustive()
    }
}
