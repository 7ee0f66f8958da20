//! The files that a run works on: its source, what git adds to it, and what furrow does.

pub mod bundle;
pub mod clone;
pub mod disk_space;
mod git;
pub mod lfs;
pub mod local_backend;
pub mod local_state;
pub mod manifest;
pub mod modules;
pub mod rollback;
mod submodules;
