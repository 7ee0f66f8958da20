//! A repository's source: its git mirror, merges, and the projects that a tree holds.
//!
//! Everything here blocks. Nothing here checks a repository out, so none of its hooks or
//! filters run, and furrow's token is only ever in git's environment.

mod attributes;
mod backend_block;
mod changes;
mod damage;
mod discover;
mod engine_needs;
mod facts;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod git;
mod inputs;
mod mirror;
mod module_calls;
mod path_refs;
mod push;
mod root;
mod scan;
mod scratch_branches;
mod snapshot;
mod submodules;
mod terragrunt;
mod tracked_tree;
mod tree;
mod tree_reader;
mod watch;
mod working_copy;

pub use git::{CERTIFICATE_VARIABLES, check_version};
pub use mirror::{Merge, Mirror, Refs};
pub use push::Commit;
pub use scan::Scan;
pub use terragrunt::backend_in_text;
pub use working_copy::WorkingCopy;

pub use crate::config::ProjectsFile;

/// The directory of the mirrors, under `data_dir`.
pub const MIRRORS: &str = "mirrors";

pub fn mirror_dir(data_dir: &std::path::Path, repo: &crate::model::RepoKey) -> std::path::PathBuf {
    data_dir.join(MIRRORS).join(format!("{repo}.git"))
}
