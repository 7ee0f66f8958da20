//! The server's TOML file and a repository's projects file, each read into one model.
//!
//! Every error names the file, the line and a remedy.

mod atlantis;
mod database;
mod engines;
mod error;
mod fields;
mod file;
mod forge;
mod furrow_yaml;
mod log_format;
mod policies;
mod projects;
mod receivers;
mod relations;
mod repo;
mod sandbox;
mod secret;
mod server;
mod urls;
mod variables;
mod versions;
mod yaml;

pub use engines::{is_executable, on_path};
pub use error::ConfigError;
pub use forge::{ForgeAuth, ForgeConfig, ForgeKind};
pub use furrow_yaml::{schema, write as write_projects};
pub use log_format::LogFormat;
pub use policies::PolicyFiles;
pub use projects::{ATLANTIS_FILES, FURROW_FILES, Layout, Manifest, PROJECTS_FILE_LIMIT, PROJECTS_FILES, ProjectsFile};
pub use receivers::Receiver;
pub use repo::{RepoConfig, is_proxy_variable};
pub use sandbox::{OpenPaths, SandboxMode};
pub use server::{ServerConfig, inherited_variables};
pub use versions::find_engine;
