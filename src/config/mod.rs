//! The server's TOML file and a repository's `furrow.yaml`, each read into one model.
//!
//! Every error names the file, the line and a remedy.

mod database;
mod error;
mod forge;
mod projects;
mod repo;
mod secret;
mod server;

pub use error::ConfigError;
pub use forge::{ForgeAuth, ForgeConfig, ForgeKind};
pub use projects::{PROJECTS_FILE_LIMIT, PROJECTS_FILES, read_projects};
pub use repo::RepoConfig;
pub use server::{ServerConfig, inherited_variables};
