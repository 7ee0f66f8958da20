//! The server's TOML file and a repository's `furrow.yaml`, each read into one model.
//!
//! Every error names the file, the line and a remedy.

mod database;
mod engines;
mod error;
mod forge;
mod furrow_yaml;
mod policies;
mod projects;
mod relations;
mod repo;
mod sandbox;
mod secret;
mod server;
mod yaml;

pub use engines::{is_executable, on_path};
pub use error::ConfigError;
pub use forge::{ForgeAuth, ForgeConfig, ForgeKind};
pub use policies::PolicyFiles;
pub use projects::{Manifest, PROJECTS_FILE_LIMIT, PROJECTS_FILES, read_projects};
pub use repo::RepoConfig;
pub use sandbox::{OpenPaths, SandboxMode};
pub use server::{ServerConfig, inherited_variables};
