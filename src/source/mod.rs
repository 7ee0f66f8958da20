//! A repository's source: its git mirror, merges, and the projects that a tree holds.
//!
//! Everything here blocks. Git never checks a repository out, so none of its hooks, filters or
//! attributes run, and furrow's token is only ever in git's environment.

mod git;
mod inputs;
mod mirror;
mod module;
mod push;
mod scan;
mod snapshot;
mod tree;

pub use git::check_version;
pub use mirror::{Merge, Mirror, Refs};
pub use push::Commit;
pub use scan::{ProjectsFile, Scan};
