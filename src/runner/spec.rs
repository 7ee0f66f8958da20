//! Everything that a run is given. It is plain data, which a pod gets as JSON: add a field only with a default.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use super::module_proxy::ModuleProxy;
use crate::config::{RepoConfig, ServerConfig};
use crate::decide::Access;
use crate::identity::{Grant, Phase, Principal};
use crate::model::{
    CredentialsKey, Digest, Leak, Operation, Policies, RunId, RunSource, SourceArchive, StateId, StateStorage,
    StepContext, Subject,
};
use crate::plan::Secrets;
use crate::source::CERTIFICATE_VARIABLES;

#[derive(Clone, Serialize, Deserialize)]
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

    /// Only a run with the gate's permit gets an apply's variables, identity and service account.
    pub fn phase(&self, server: &ServerConfig) -> Phase {
        let may_apply = self.repo_config(server).is_some_and(|repo| repo.settings.apply);
        if may_apply && matches!(self.access, Access::Write(_)) { Phase::Apply } else { Phase::Plan }
    }

    pub fn principal(&self, server: &ServerConfig) -> Principal<'_> {
        Principal {
            forge: &self.subject.repo.forge,
            repo_path: &self.repo_path,
            project: self.credentials_key().known.map(|(name, _)| name),
            ephemeral: self.source.ephemeral,
            phase: self.phase(server),
        }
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
    pub identity: Option<Grant>,
    pub source: Box<dyn SourceArchive>,
    /// What the plan wrote, its plan file included.
    pub bundle: Option<Vec<u8>>,
    /// For the steps around an apply, and to hold a renewed plan against.
    pub plan_json: Option<Vec<u8>>,
    /// The default branch's policies.
    pub policies: Option<Box<dyn SourceArchive>>,
}

/// What a run may authenticate with, and what must be hidden in whatever it prints.
pub struct Credentials {
    pub variables: Variables,
    /// The project's `env`, less what its credentials set. These are for programs in the sandbox alone: the runner,
    /// the sandbox's paths and the provider cache go by `variables`.
    pub project_env: BTreeMap<String, String>,
    /// The server's secrets, those of upstream outputs, and for an apply those of its plan.
    pub secrets: Secrets,
    /// The `sub` of its identity tokens, if it has any.
    pub subject: Option<String>,
    /// Opened only when the run is started, so that collecting a result needs no socket.
    pub module_proxy: OnceLock<ModuleProxy>,
}

/// The environment variables that the server gives a run.
pub struct Variables(BTreeMap<String, SecretString>);

impl Variables {
    /// Adds furrow's own to `variables`, and drops those that no run may have.
    pub fn new(spec: &RunSpec, mut variables: BTreeMap<String, SecretString>) -> Self {
        for (usual, gits) in CERTIFICATE_VARIABLES {
            if let Some(value) = variables.get(usual).cloned() {
                variables.entry(gits.to_owned()).or_insert(value);
            }
        }
        // These would move the state or the working files from where furrow has recorded them.
        variables.retain(|name, _| !matches!(name.as_str(), "TF_WORKSPACE" | "TF_DATA_DIR"));
        // furrow has its own provider cache. Runs could poison one that they can write to.
        variables.retain(|name, _| !name.starts_with("TF_PLUGIN_CACHE_"));
        // OpenTofu would let a variable that was added since the plan override a planned default.
        if let Some(apply) = spec.operation.as_apply() {
            variables.retain(|name, _| !name.starts_with("TF_VAR_") || apply.variables.contains(name));
        }
        let fixed =
            [("TF_IN_AUTOMATION", "1"), ("TF_INPUT", "0"), ("CHECKPOINT_DISABLE", "1"), ("GIT_TERMINAL_PROMPT", "0")];
        variables.extend(fixed.map(|(name, value)| (name.to_owned(), value.into())));
        let own = spec.source.variables.iter();
        variables.extend(own.map(|(name, value)| (format!("TF_VAR_{name}"), value.as_str().into())));
        Self(variables)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(ExposeSecret::expose_secret)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.expose_secret()))
    }
}
