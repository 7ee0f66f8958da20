//! Stage 4: closes the gap between what is desired and what is there.
//!
//! It queues and cancels runs, names the set of plans, takes and frees locks, and brings plans to the gate.

mod auto_apply;
mod plan_set;
mod prune;
mod reuse;
mod runs;
mod settle;
mod submit;
#[cfg(test)]
mod tests;
mod timers;

pub use auto_apply::{HeldBack, is_automatic, others_deleted};
pub use plan_set::{has_same_code, note_posted, plan_ref, renew_plan_set, stands_for};
pub use reuse::follow_head;
pub use runs::{PlanRequests, start_maintenance, start_proofs, start_runs};
pub use settle::record_served_commits;
pub use submit::{lock_in_the_way, submit};
pub use timers::{check_drift_when_due, next_timer};

pub use auto_apply::auto_apply;
pub use prune::prune;
pub use settle::settle;
