//! Runs tofu or terraform.
//!
//! Each run is a detached `furrow runner` process that writes its output and exit status to files,
//! so it outlives the service, and whoever comes next can collect its result.

mod account;
mod bundle;
mod cli_config;
mod collect;
mod collisions;
mod credential_files;
mod files;
mod hooks;
mod init;
mod job;
mod kept;
mod kernel;
mod lock;
mod lock_file;
mod modules;
mod needs;
mod policy;
mod processes;
mod providers;
mod reach;
mod room;
mod run_dir;
mod runner;
mod sandbox;
mod sensitive;
mod setup;
mod state;
mod tidy;
mod trial;
mod undo;
mod variables;

pub use collect::RunResult;
pub use credential_files::credentials_in;
pub use kept::{StateVersion, versions as state_versions};
pub use modules::{ModuleProxy, PASS_HEADER, WITH_PORT};
pub use room::need_room;
pub use run_dir::RunDir;
pub use runner::run as run_as_runner;
pub use sandbox::shortfall as sandbox_shortfall;
pub use setup::{Materials, Setup, check, programs, version};
pub use state::delete_state;
pub use tidy::collect_files;
pub use variables::Variables;
