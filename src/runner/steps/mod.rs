//! What runs around the engine: a project's own steps, and conftest.

pub mod hooks;
pub mod policy;
