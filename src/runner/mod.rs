//! Runs OpenTofu or Terraform on one machine: a [`RunSpec`] in, a [`RunResult`] out. It knows nothing of the store.
//!
//! Each run is a detached `furrow runner` process that writes its output and exit status to files. So it outlives the
//! service, and whoever comes next can collect its result.

mod additions;
mod checkout;
mod engines;
mod entry;
mod files;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod gc;
mod host;
mod identity;
mod init;
mod invocation;
mod job;
mod launch;
pub mod lfs_client;
mod module_proxy;
mod processes;
mod renewal;
mod result;
mod run_dir;
mod sandbox;
mod session;
mod spec;
mod state_edit;
mod steps;
mod terragrunt;
mod tool;
mod trial;
mod var_files;

pub use checkout::disk_space::check_space;
pub use checkout::local_state::{StateVersion, delete as delete_local_state, versions as state_versions};
pub use engines::versions as engine_versions;
pub use entry::run as run_as_runner;
pub use gc::collect_files;
pub use host::settings::HostSettings;
pub use host::{check, files_of_operator, programs, terragrunt, version};
pub use init::providers::shared::NEWEST;
pub use init::providers::{DIR as PROVIDERS_DIR, NEWEST_LIFE};
pub use job::{GRACE, longest_run};
pub use launch::Launch;
pub use module_proxy::{GitRequest, ModuleProxy, Refusals, WITH_PORT, streamed};
pub use result::{EVENTS_AT_ONCE, Leftovers, RunResult};
pub use run_dir::{Ended, RunDir};
pub use sandbox::shortfall as sandbox_shortfall;
pub use spec::{Credentials, RunInputs, RunSpec, Variables};
pub use steps::variables::secrets_of as secrets_of_step;
pub use trial::TrialSpec;
