//! Reads the server file (`furrow.toml`) and a repository's projects file (`furrow.yaml` or `atlantis.yaml`).
//!
//! Every error names the file and the line, and says how to fix it.

mod error;
mod fields;
mod file;
mod projects;
mod server;

pub use error::ConfigError;
pub(crate) use fields::glob;
pub use projects::atlantis::AtlantisServer;
pub use projects::furrow_yaml::{schema, write as write_projects};
pub use projects::{
    FURROW_FILES, Layout, Listing, Manifest, PROJECTS_FILE_LIMIT, PROJECTS_FILES, ProjectsFile, ScanSettings,
};
pub use server::api_tokens::ApiToken;
pub use server::downloads::{Downloads, ReleaseSource};
pub use server::engines::Binaries;
pub use server::forge::{ForgeAuth, ForgeConfig, ForgeKind, OAuthApp};
pub use server::kubernetes::Kubernetes;
#[cfg(any(fuzzing, test))]
pub use server::kubernetes::pod_template;
pub use server::policies::PolicyFiles;
pub use server::receivers::{Receiver, WebhookFormat};
pub use server::repo::{RepoConfig, is_machine_variable, is_proxy_variable};
pub use server::sandbox::{SandboxMode, SandboxPaths};
pub use server::{LogFormat, ServerConfig, inherited_variables};
