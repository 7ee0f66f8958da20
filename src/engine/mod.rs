//! Runs tofu or terraform.
//!
//! Each run is a detached `furrow runner` process that writes its output and exit status to files,
//! so it outlives the service, and whoever comes next can collect its result.

mod bundle;
mod collect;
mod job;
mod run_dir;
mod runner;
mod state;
mod trial;
mod variables;

use std::path::{Path, PathBuf};

pub use collect::Harvest;
pub use run_dir::{Materials, RunDir};
pub use runner::run as run_as_runner;
pub use state::delete_state;
pub use trial::*;
pub use variables::Variables;

use crate::model::Engine;

/// Finds an engine on furrow's own `PATH`. The error names it and says what to do.
pub fn locate(engine: Engine) -> Result<PathBuf, String> {
    let is_executable = |path: &Path| path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .filter_map(|dir| std::path::absolute(dir.join(engine.to_string())).ok())
        .find(|path| is_executable(path))
        .ok_or_else(|| {
            format!("the engine `{engine}` is not on furrow's PATH; install it there, or set `engine` to one that is")
        })
}
