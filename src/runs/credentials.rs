//! Decides what a run may authenticate with. Only a run with the gate's permit gets `apply_env`, or an apply's identity.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use secrecy::SecretString;

use super::Runs;
use super::secrets::known_secrets;
use crate::config::{ServerConfig, inherited_variables, is_machine_variable};
use crate::identity::{Claims, Grant, Identity, Phase};
use crate::model::Run;
use crate::plan::{HIDDEN, Secrets, url_passwords};
use crate::runner::{Credentials, RunDir, RunSpec, Variables, longest_run};

pub async fn resolve(runs: &Runs, run: &Run, spec: &RunSpec) -> Result<Credentials> {
    let (server, own) = (&runs.config, table(spec, &runs.config));
    let project_env = spec.source.env.iter().filter(|(name, _)| !own.contains_key(*name));
    Ok(Credentials {
        project_env: project_env.map(|(name, value)| (name.clone(), value.clone())).collect(),
        variables: Variables::new(spec, passed(spec, server).chain(own).collect()),
        secrets: known_secrets(server, &runs.store, run).await?,
        subject: identity(spec, server).map(|_| spec.principal(server).to_string()),
        module_proxy: OnceLock::new(),
    })
}

/// The service's own variables that the engine gets. A pod has its own `PATH`, locale, proxy and certificates.
fn passed(spec: &RunSpec, server: &ServerConfig) -> impl Iterator<Item = (String, SecretString)> {
    let (repo, is_local) = (spec.repo_config(server), server.kubernetes.is_none());
    let allowed =
        move |name: &str| (is_local && is_machine_variable(name)) || repo.is_some_and(|repo| repo.passes(name));
    let passed = inherited_variables().filter(move |(name, value)| allowed(name) && !server.contains_own_secret(value));
    passed.map(|(name, value)| (name, value.into()))
}

/// The variables of the run's `[[repo.credentials]]`.
fn table(spec: &RunSpec, server: &ServerConfig) -> BTreeMap<String, SecretString> {
    let writes = spec.phase(server) == Phase::Apply;
    spec.repo_config(server).map(|repo| repo.credentials(spec.credentials_key(), writes)).unwrap_or_default()
}

/// The secrets among a run's variables. Whoever collects its result may know only those that have replaced them.
pub fn given_secrets(Credentials { variables, secrets, .. }: &Credentials) -> Secrets {
    let hidden = |(_, value): (&str, &str)| match secrets.redact(value) == HIDDEN {
        true => vec![value.to_owned()],
        false => url_passwords(value),
    };
    Secrets::new(variables.iter().flat_map(hidden))
}

fn identity<'a>(spec: &RunSpec, server: &'a ServerConfig) -> Option<&'a Identity> {
    spec.repo_config(server)?.identity(spec.credentials_key())
}

/// How often a run needs new tokens, if it has an identity.
pub fn renewal(spec: &RunSpec, server: &ServerConfig) -> Option<Duration> {
    Some(identity(spec, server)?.renewal(spec.phase(server)))
}

/// New tokens. They are never stored.
pub async fn grant(Runs { config, store, .. }: &Runs, run: &Run, spec: &RunSpec) -> Result<Option<Grant>> {
    let Some((identity, issuer)) = identity(spec, config).zip(config.issuer()) else { return Ok(None) };
    let (principal, run_limit, now) = (spec.principal(config), longest_run(spec.time_limit), Timestamp::now());
    let key = store.key_for(identity.expiry(principal.phase, run_limit, now)).await?;
    let (claims, dir) = (Claims::new(issuer, &principal, run), RunDir::new(&config.data_dir, spec).identity());
    identity.grant((&claims, principal.phase), &key, &dir, (run_limit, now)).map(Some)
}
