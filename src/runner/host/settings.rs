//! The part of the server file that one run's machine needs. It holds none of furrow's own secrets.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::{Binaries, Downloads, PolicyFiles, RepoConfig, SandboxMode, SandboxPaths, ServerConfig};
use crate::runner::spec::RunSpec;

#[derive(Clone, Serialize, Deserialize)]
pub struct HostSettings {
    pub data_dir: PathBuf,
    pub engines: Binaries,
    pub downloads: Downloads,
    /// Whether `data_dir` outlasts the run, so that a copy of the engine is worth keeping there.
    pub is_lasting: bool,
    pub sandbox: SandboxMode,
    /// The `read_paths` and `write_paths` that apply to the run.
    pub paths: SandboxPaths,
    pub hidden: Vec<PathBuf>,
    pub hidden_unless_listed: Vec<PathBuf>,
    /// The server's own, if the run's plan is checked against them.
    pub policies: Option<PolicyFiles>,
    /// The repository's URL. Empty if its forge was removed from the server file.
    pub repo_url: String,
    /// Where a machine that does not last gets the providers that others have downloaded: a URL, and a token for it.
    #[serde(skip)]
    pub shared_providers: Option<(String, String)>,
}

impl HostSettings {
    pub fn new(server: &ServerConfig, spec: &RunSpec) -> Self {
        let (repo, forge) = (spec.repo_config(server), server.forge(&spec.subject.repo.forge));
        let url = forge.map(|forge| format!("{}/{}.git", forge.url.as_str().trim_end_matches('/'), spec.repo_path));
        let of_credentials = server.repos.iter().flat_map(RepoConfig::credential_paths);
        Self {
            data_dir: server.data_dir.clone(),
            engines: server.engines.clone(),
            downloads: server.downloads.clone(),
            is_lasting: true,
            sandbox: server.sandbox,
            paths: repo.map(|repo| repo.paths(spec.credentials_key())).unwrap_or_default().and(&server.paths),
            hidden: server.private_files.iter().chain([&server.data_dir]).cloned().collect(),
            hidden_unless_listed: of_credentials.chain([&server.dir]).cloned().collect(),
            policies: spec.policies().filter(|policies| policies.server).and_then(|_| repo?.policies.clone()),
            repo_url: url.unwrap_or_default(),
            shared_providers: None,
        }
    }
}
