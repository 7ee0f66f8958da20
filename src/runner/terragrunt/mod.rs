//! Runs a Terragrunt unit.
//!
//! Terragrunt evaluates the unit, fetches its module and runs its hooks, and its engine is a shim. At `init`, and again
//! at `plan` or `apply`, that waits while the runner does the work as for any root, in Terragrunt's copy of the module.
//! So the engine is the runner's own child, and Terragrunt can neither repeat an apply nor hide its failure.

mod command;
mod hand_over;
pub mod prepare;
pub(super) mod rendered;
mod report;
mod shim;
mod stages;
mod upstream;

pub use report::Report;
pub use stages::run;
