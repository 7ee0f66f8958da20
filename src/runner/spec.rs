//! Everything that a run is given. It is plain data, with no path of any machine.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};

use super::module_proxy::ModuleProxy;
use crate::config::{RepoConfig, ServerConfig};
use crate::decide::Access;
use crate::model::{
    CredentialsKey, Digest, Leak, Operation, Policies, RunId, RunSource, StateId, StateStorage, StepContext, Subject,
};
use crate::plan::Secrets;

#[derive(Clone)]
pub struct RunSpec {
    pub id: RunId,
    pub subject: Subject,
    /// `owner/name`, which picks the server's `[[repo]]` table.
    pub repo_path: String,
    pub state_id: StateId,
    pub project: String,
    pub operation: Operation,
    pub access: Access,
    /// The code to run, and the engine to run it with.
    pub source: RunSource,
    /// Objects to look for in the state afterwards.
    pub leaks: Vec<Leak>,
    pub time_limit: Duration,
    pub allow_steps: bool,
    pub context: Option<StepContext>,
    /// The web page of its pull request.
    pub pull_url: Option<String>,
    /// Someone asked for this run, so `init` is not taken from the cache.
    pub fresh_init: bool,
}

impl RunSpec {
    /// `None` if the repository was removed from the server file after the run was queued.
    pub fn repo_config<'a>(&self, server: &'a ServerConfig) -> Option<&'a RepoConfig> {
        server.repo(&self.subject.repo.forge, &self.repo_path)
    }

    pub fn credentials_key(&self) -> CredentialsKey<'_> {
        self.source.credentials_key(&self.project)
    }

    /// The name of the run's directory, which every run of one subject on one state shares.
    pub fn checkout_name(&self) -> String {
        Digest::of(&(self.subject.to_string(), &self.state_id)).prefix(20)
    }

    /// Whether the backend may be one that a step has set up with an `init` of its own.
    pub(super) fn keeps_backend(&self) -> bool {
        self.source.has_early_step() && self.source.storage != StateStorage::Local && self.source.unit.is_none()
    }

    pub fn policies(&self) -> Option<&Policies> {
        self.operation.as_plan()?.policies.as_ref()
    }
}

/// What it takes to start a run: its credentials and stored files. All files but `plan_json` are tar archives.
pub struct RunInputs {
    pub credentials: Arc<Credentials>,
    pub source: Vec<u8>,
    /// What the plan wrote, its plan file included.
    pub bundle: Option<Vec<u8>>,
    /// For the steps around an apply, and to hold a renewed plan against.
    pub plan_json: Option<Vec<u8>>,
    /// The default branch's policies.
    pub policies: Option<Vec<u8>>,
}

/// What a run may authenticate with, and what must be hidden in whatever it prints.
pub struct Credentials {
    pub variables: Variables,
    /// The project's `env`, less what its credentials set. These are for programs in the sandbox alone: the runner,
    /// the sandbox's paths and the provider cache go by `variables`.
    pub project_env: BTreeMap<String, String>,
    /// The server's secrets, those of upstream outputs, and for an apply those of its plan.
    pub secrets: Secrets,
    /// Opened only when the run is started, so that collecting a result needs no socket.
    pub module_proxy: OnceLock<ModuleProxy>,
}

/// The environment variables that the server gives a run.
pub struct Variables(pub BTreeMap<String, SecretString>);

impl Variables {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(ExposeSecret::expose_secret)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.expose_secret()))
    }
}
