//! One `[[repo]]` table of the server file: the repositories that it matches, their rules, and the credentials
//! and paths that their runs get.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use globset::GlobMatcher;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use toml::Spanned;

use super::ServerFile;
use super::credentials::{Credentials, CredentialsTable};
use super::engines::{self, Binaries};
use super::fault::{Fault, Result, require};
use super::patterns::{pattern, patterns, repos_pattern};
use super::policies::PolicyFiles;
use super::sandbox::SandboxPaths;
use super::secret::Resolver;
use crate::config::ProjectsFile;
use crate::identity::Identity;
use crate::model::{CredentialsKey, People, Period, RepoSettings, RequirePlanId, Requirement};

#[derive(Debug, Clone)]
pub struct RepoConfig {
    pattern: GlobMatcher,
    /// The forge's name and the repository's path, if `match` has no wildcard.
    pub exact: Option<(String, String)>,
    pub settings: RepoSettings,
    pub policies: Option<PolicyFiles>,
    pub projects_file: Option<ProjectsFile>,
    pub plan_timeout: Option<Period>,
    pub apply_timeout: Option<Period>,
    paths: SandboxPaths,
    /// The repositories that private modules may come from. If `None`, each run gets some of the same owner's.
    module_repos: Option<Vec<GlobMatcher>>,
    pass_env: Vec<GlobMatcher>,
    credentials: Vec<Credentials>,
}

impl RepoConfig {
    pub(super) fn matches(&self, forge: &str, path: &str) -> bool {
        self.pattern.is_match(format!("{forge}/{path}"))
    }

    pub fn passes(&self, variable: &str) -> bool {
        self.pass_env.iter().any(|pattern| pattern.is_match(variable))
    }

    /// The variables of the first `[[repo.credentials]]` that matches a project.
    pub fn credentials(&self, key: CredentialsKey, writes: bool) -> BTreeMap<String, SecretString> {
        let found = self.credentials_entry(key);
        let mut variables = found.map(|found| found.env.clone()).unwrap_or_default();
        variables.extend(found.filter(|_| writes).into_iter().flat_map(|found| found.apply_env.clone()));
        variables
    }

    pub fn identity(&self, key: CredentialsKey) -> Option<&Identity> {
        self.credentials_entry(key)?.identity.as_ref()
    }

    pub fn has_identities(&self) -> bool {
        self.credentials.iter().any(|credentials| credentials.identity.is_some())
    }

    /// The Kubernetes service account that the same table names.
    pub fn service_account(&self, key: CredentialsKey, writes: bool) -> Option<&str> {
        let found = self.credentials_entry(key)?;
        found.apply_service_account.as_deref().filter(|_| writes).or(found.service_account.as_deref())
    }

    /// One variable of that table's `env`.
    pub(super) fn plan_credential(&self, key: CredentialsKey, name: &str) -> Option<&str> {
        Some(self.credentials_entry(key)?.env.get(name)?.expose_secret())
    }

    /// The variables of all `[[repo.credentials]]`.
    pub(super) fn every_variable(&self) -> impl Iterator<Item = (&String, &str)> {
        let all = self.credentials.iter().flat_map(|table| table.env.iter().chain(&table.apply_env));
        all.map(|(name, value)| (name, value.expose_secret()))
    }

    /// The paths that a project's runs may use: this table's, and those of its `[[repo.credentials]]`.
    pub fn paths(&self, key: CredentialsKey) -> SandboxPaths {
        self.credentials_entry(key).iter().fold(self.paths.clone(), |paths, found| paths.and(&found.paths))
    }

    /// The paths of all `[[repo.credentials]]`. The sandbox hides each from the projects that it is not meant for.
    pub fn credential_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.credentials.iter().flat_map(|credentials| credentials.paths.all())
    }

    pub fn every_path(&self) -> impl Iterator<Item = &PathBuf> {
        self.paths.all().chain(self.credential_paths())
    }

    /// Whether `module_repos` is set, in which case [`Self::may_fetch_modules_from`] is the only check.
    pub fn lists_module_repos(&self) -> bool {
        self.module_repos.is_some()
    }

    /// Whether any run of the repository at `own` may fetch modules from the one at `other`.
    pub fn may_fetch_modules_from(&self, own: &str, other: &str) -> bool {
        let owner = |path: &str| path.split('/').next().map(str::to_lowercase);
        match &self.module_repos {
            Some(patterns) => own.eq_ignore_ascii_case(other) || patterns.iter().any(|pattern| pattern.is_match(other)),
            None => owner(own) == owner(other),
        }
    }

    fn credentials_entry(&self, key: CredentialsKey) -> Option<&Credentials> {
        self.credentials_table(key).map(|index| &self.credentials[index])
    }

    /// The place in the list of the first `[[repo.credentials]]` that matches a project.
    pub fn credentials_table(&self, key: CredentialsKey) -> Option<usize> {
        self.credentials.iter().position(|credentials| credentials.matches(key))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RepoTable {
    r#match: Spanned<String>,
    engine: Option<Spanned<String>>,
    projects_file: Option<Spanned<PathBuf>>,
    apply: Option<bool>,
    apply_status: Option<bool>,
    automerge: Option<bool>,
    #[serde(default)]
    require: BTreeSet<Requirement>,
    #[serde(default)]
    require_ephemeral: BTreeSet<Requirement>,
    #[serde(default)]
    require_plan_id: RequirePlanId,
    #[serde(default)]
    trusted_authors: Vec<String>,
    #[serde(default)]
    appliers: People,
    #[serde(default)]
    policy_approvers: People,
    #[serde(default)]
    allow_steps: bool,
    command_words: Option<Vec<Spanned<String>>>,
    status_prefix: Option<Spanned<String>>,
    plan_max_age: Option<Period>,
    max_environments: Option<usize>,
    drift_interval: Option<Period>,
    #[serde(default)]
    policies: Vec<Spanned<PathBuf>>,
    plan_timeout: Option<Period>,
    apply_timeout: Option<Period>,
    #[serde(default)]
    read_paths: Vec<Spanned<String>>,
    #[serde(default)]
    write_paths: Vec<Spanned<String>>,
    module_repos: Option<Vec<Spanned<String>>>,
    #[serde(default)]
    pass_env: Vec<Spanned<String>>,
    #[serde(default)]
    credentials: Vec<CredentialsTable>,
}

impl RepoTable {
    /// Some of `server`'s top-level keys are the defaults for every `[[repo]]`. `earlier` was made from the same
    /// table, and has its policies and its projects file.
    pub(super) fn resolve(
        self,
        server: &ServerFile,
        binaries: &Binaries,
        secrets: &mut Resolver,
        earlier: Option<&RepoConfig>,
    ) -> Result<RepoConfig> {
        let (pattern_of_repos, exact) = repos_pattern(&self.r#match, "`match`", &server.forge)?;
        let command_words = self.command_words.as_ref().unwrap_or(&server.command_words);
        let status_prefix = self.status_prefix.as_ref().or(server.status_prefix.as_ref());
        let apply = self.apply.unwrap_or(true);
        let (policies, projects_file) = match earlier {
            Some(earlier) => (earlier.policies.clone(), earlier.projects_file.clone()),
            None => (
                PolicyFiles::of_server(secrets.dir, &self.policies)?,
                self.projects_file.as_ref().map(|path| projects_file(secrets.dir, path)).transpose()?,
            ),
        };
        let module_repos = self.module_repos.map(|texts| texts.iter().map(|text| pattern(text, true)).collect());
        let pass_env = patterns(&self.pass_env)?;
        let credentials = self.credentials.iter().map(|table| table.resolve(server, &pass_env, secrets));
        let credentials = credentials.collect::<Result<_>>()?;
        Ok(RepoConfig {
            pattern: pattern_of_repos,
            exact,
            settings: RepoSettings {
                engines: engines::for_repo(binaries, self.engine.as_ref())?,
                apply,
                apply_status: apply && self.apply_status.unwrap_or(true),
                automerge: self.automerge,
                require: self.require,
                require_ephemeral: self.require_ephemeral,
                require_plan_id: self.require_plan_id,
                trusted_authors: self.trusted_authors,
                max_environments: self.max_environments,
                drift_interval: self.drift_interval.or(server.drift_interval),
                appliers: self.appliers,
                policy_approvers: self.policy_approvers,
                server_policies: policies.as_ref().map(PolicyFiles::digest),
                allow_steps: self.allow_steps,
                command_words: command_words.iter().map(word).collect::<Result<_>>()?,
                status_prefix: status_prefix.map_or(Ok("furrow".into()), word)?,
                plan_max_age: self.plan_max_age.or(server.plan_max_age).unwrap_or(Period::seconds(3600)),
                allows_local_state: server.database_url.is_none() && server.kubernetes.is_none(),
            },
            policies,
            projects_file,
            plan_timeout: self.plan_timeout,
            apply_timeout: self.apply_timeout,
            paths: SandboxPaths::resolve(secrets.dir, &self.read_paths, &self.write_paths)?,
            module_repos: module_repos.transpose()?,
            pass_env,
            credentials,
        })
    }
}

/// A projects file on the server. It is read with the server file, so that a fault in it stops a start or a reload.
fn projects_file(dir: &Path, written: &Spanned<PathBuf>) -> Result<ProjectsFile> {
    let file = ProjectsFile::load(&dir.join(written.get_ref())).and_then(|file| file.read().map(|_| file));
    file.map_err(|error| Fault::at(written, error.to_string()))
}

pub fn is_proxy_variable(name: &str) -> bool {
    matches!(name.to_uppercase().as_str(), "HTTP_PROXY" | "HTTPS_PROXY" | "ALL_PROXY" | "NO_PROXY")
}

/// Whether it describes the machine: `PATH`, the locale, a proxy or certificates. Every run gets those of its own.
pub fn is_machine_variable(name: &str) -> bool {
    let certificates = matches!(name, "SSL_CERT_FILE" | "SSL_CERT_DIR" | "CURL_CA_BUNDLE" | "GIT_SSL_CAINFO");
    matches!(name, "PATH" | "LANG" | "LANGUAGE" | "TZ")
        || name.starts_with("LC_")
        || is_proxy_variable(name)
        || certificates
}

fn word(text: &Spanned<String>) -> Result<String> {
    let word = text.get_ref().trim().trim_end_matches('/');
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./@".contains(c));
    let remedy = "expected one word of up to 64 letters and digits, such as \"atlantis\"";
    require(is_plain && (1..=64).contains(&word.len()), text, remedy)?;
    Ok(word.to_owned())
}
