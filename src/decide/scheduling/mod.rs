//! Stage 4: starts what is needed to reach each project's goal.
//!
//! It queues and cancels runs, gives the plans their id, takes and frees locks, and submits plans to the gate.

mod auto_apply;
pub mod automerge;
pub mod locks;
mod plan_set;
pub mod previews;
mod proofs;
mod prune;
mod reuse;
mod runs;
mod settle;
mod submit;
#[cfg(test)]
mod tests;
mod timers;

pub use auto_apply::{HeldBack, auto_apply, auto_apply_next, awaited_approval, is_automatic, others_deleted};
pub use plan_set::{has_same_code, is_as_reviewed, note_posted, plan_ref, renew_plan_set};
pub use proofs::start_proofs;
pub use prune::prune;
pub use reuse::{follow_head, follow_outputs};
pub use runs::{start_maintenance, start_put_off_plans, start_runs, wake_awaited_branches};
pub use settle::{record_served_commits, settle};
pub use submit::{foresee, requirements, submit};
pub use timers::{check_drift_when_due, next_timer};
