//! The server's TOML file and a repository's `furrow.yaml`, each read into one model.
//!
//! Every error names the file, the line and a remedy.

mod database;
mod error;
mod forge;
mod furrow_yaml;
mod projects;
mod relations;
mod repo;
mod secret;
mod server;
mod yaml;

pub use error::ConfigError;
pub use forge::{ForgeAuth, ForgeConfig, ForgeKind};
pub use projects::{Manifest, PROJECTS_FILE_LIMIT, PROJECTS_FILES, read_projects};
pub use repo::RepoConfig;
pub use server::{ServerConfig, inherited_variables};
