//! What runs around the engine: a project's own steps, and conftest.

pub mod call;
pub mod context;
pub mod hooks;
pub mod policy;
pub mod script;
pub mod shim;
pub mod step;
pub mod variables;
