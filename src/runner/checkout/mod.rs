//! The files that a run works on, beside its source.

pub mod bundle;
pub mod disk_space;
pub mod local_state;
pub mod rollback;
