//! Stage 1: an environment's record, and every change to its state.
//!
//! [`EnvironmentState`] can be read anywhere and changed only in this folder. A record is dropped only by
//! [`after_run`], once a cleanup has seen an empty state; when furrow never created anything for it; or by `forget`.

mod after_run;
mod environment;
mod failure_cause;
mod late_result;
mod pull;
mod state_lock;
#[cfg(test)]
mod tests;
mod transitions;
mod work;

pub use after_run::after_run;
pub use environment::{Environment, EnvironmentState, TeardownReason, label};
pub use failure_cause::FailureCause;
pub use late_result::after_late_result;
pub use pull::{drop_failed_applies, follow_pull};
