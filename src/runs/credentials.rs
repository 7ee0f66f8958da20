//! Decides what a run may authenticate with. Only a run with the gate's permit gets `apply_env`.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use anyhow::Result;
use secrecy::SecretString;

use super::Runs;
use super::secrets::known_secrets;
use crate::config::{ServerConfig, inherited_variables, is_proxy_variable};
use crate::decide::Access;
use crate::model::Run;
use crate::runner::{Credentials, RunSpec, Variables};
use crate::source::CERTIFICATE_VARIABLES;

pub async fn resolve(runs: &Runs, run: &Run, spec: &RunSpec) -> Result<Credentials> {
    let own = table(spec, &runs.config);
    let project_env = spec.source.env.iter().filter(|(name, _)| !own.contains_key(*name));
    Ok(Credentials {
        project_env: project_env.map(|(name, value)| (name.clone(), value.clone())).collect(),
        variables: variables(spec, &runs.config),
        secrets: known_secrets(&runs.config, &runs.store, run).await?,
        module_proxy: OnceLock::new(),
    })
}

/// The engine's environment, built from an allowlist.
fn variables(spec: &RunSpec, server: &ServerConfig) -> Variables {
    let repo = spec.repo_config(server);
    let allowed = |name: &str| is_basic(name) || repo.is_some_and(|repo| repo.passes(name));
    let passed = inherited_variables().filter(|(name, value)| allowed(name) && !server.contains_own_secret(value));
    let mut variables: BTreeMap<String, SecretString> = passed.map(|(name, value)| (name, value.into())).collect();
    variables.extend(table(spec, server));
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
    variables
        .extend(spec.source.variables.iter().map(|(name, value)| (format!("TF_VAR_{name}"), value.as_str().into())));
    Variables(variables)
}

/// The variables of the run's `[[repo.credentials]]`.
fn table(spec: &RunSpec, server: &ServerConfig) -> BTreeMap<String, SecretString> {
    let Some(repo) = spec.repo_config(server) else { return BTreeMap::new() };
    repo.credentials(spec.credentials_key(), matches!(spec.access, Access::Write(_)) && repo.settings.apply)
}

/// `PATH`, locale, proxy and certificates.
fn is_basic(name: &str) -> bool {
    let proxy = is_proxy_variable(name);
    let certificates = matches!(name, "SSL_CERT_FILE" | "SSL_CERT_DIR" | "CURL_CA_BUNDLE" | "GIT_SSL_CAINFO");
    matches!(name, "PATH" | "LANG" | "LANGUAGE" | "TZ") || name.starts_with("LC_") || proxy || certificates
}
