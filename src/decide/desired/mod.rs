//! Stage 3: each project's goal, and how far its runs have got. It changes no record.
//!
//! The result is a list of [`ProjectStatus`], which [`Pass`] keeps until one of its inputs changes.

mod apply_order;
mod dependants;
mod goals;
mod inputs;
mod note;
pub mod ownership;
mod pass;
mod plan_spec;
pub mod previews;
mod project;
pub mod proofs;
mod proposed;
pub mod readers;
mod recorded;
mod rollback;
mod status;
#[cfg(test)]
mod tests;
pub mod uncovered;
mod upstream;
mod waiting;

pub use apply_order::{applied_before, places};
pub use inputs::Reading;
pub use note::{Fault, Note, RollbackNote};
pub use pass::Pass;
pub use plan_spec::{Approval, Before, PlanSpec};
pub use project::{DesiredProject, Goal, Inspecting, Reason, Skip, Wait};
pub use rollback::is_still_proposed;
pub use status::{ApplyAnyway, Earlier, Phase, ProjectStatus, any_planning, need_attention};
