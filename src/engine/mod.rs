//! Runs tofu or terraform.
//!
//! Each run is a detached `furrow runner` process that writes its output and exit status to files,
//! so it outlives the service, and whoever comes next can collect its result.

mod bundle;
mod collect;
mod files;
mod hooks;
mod job;
mod lock;
mod policy;
mod run_dir;
mod runner;
mod setup;
mod state;
mod trial;
mod variables;

pub use collect::Harvest;
pub use run_dir::RunDir;
pub use runner::run as run_as_runner;
pub use setup::{Materials, Setup, check};
pub use state::delete_state;
pub use variables::Variables;
