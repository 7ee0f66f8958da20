//! The files that a run works on: its source, and what furrow adds to it.

pub mod bundle;
pub mod disk_space;
pub mod local_state;
pub mod modules;
pub mod rollback;
