//! The server's TOML file and a repository's projects file, each read into one model.
//!
//! Every error names the file, the line and a remedy.

mod error;
mod fields;
mod file;
mod projects;
mod server;
mod versions;

pub use error::ConfigError;
pub use projects::furrow_yaml::{schema, write as write_projects};
pub use projects::{ATLANTIS_FILES, FURROW_FILES, Layout, Manifest, PROJECTS_FILE_LIMIT, PROJECTS_FILES, ProjectsFile};
pub use server::engines::{is_executable, on_path};
pub use server::forge::{ForgeAuth, ForgeConfig, ForgeKind};
pub use server::log_format::LogFormat;
pub use server::policies::PolicyFiles;
pub use server::receivers::Receiver;
pub use server::repo::{RepoConfig, is_proxy_variable};
pub use server::sandbox::{OpenPaths, SandboxMode};
pub use server::{ServerConfig, inherited_variables};
pub use versions::find_engine;
