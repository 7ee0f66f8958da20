//! The engine's environment, built from an allowlist.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};

use crate::config::{RepoConfig, ServerConfig, is_proxy_variable};
use crate::model::{Access, Run};

pub struct Variables(BTreeMap<String, SecretString>);

impl Variables {
    /// `inherited` is furrow's own environment. A repository off the allowlist has no `repo`.
    pub fn for_run(
        run: &Run,
        server: &ServerConfig,
        repo: Option<&RepoConfig>,
        inherited: impl Iterator<Item = (String, String)>,
    ) -> Self {
        let allowed = |name: &str| is_basic(name) || repo.is_some_and(|repo| repo.passes(name));
        let passed = inherited.filter(|(name, value)| allowed(name) && !server.gives_away(value));
        let mut variables: BTreeMap<String, SecretString> = passed.map(|(name, value)| (name, value.into())).collect();
        let writes = run.operation.access() == Access::Write && repo.is_some_and(|repo| repo.settings.apply);
        variables
            .extend(repo.into_iter().flat_map(|repo| repo.credentials(&run.source.dir, run.source.ephemeral, writes)));
        // These would move the state or the working files from where furrow has recorded them.
        variables.retain(|name, _| !matches!(name.as_str(), "TF_WORKSPACE" | "TF_DATA_DIR"));
        // furrow keeps the provider cache. One that runs could write to would let them poison it.
        variables.retain(|name, _| !name.starts_with("TF_PLUGIN_CACHE_"));
        // OpenTofu would let a new one override a value that was planned at its default.
        if let Some(apply) = run.as_apply() {
            variables.retain(|name, _| !name.starts_with("TF_VAR_") || apply.variables.contains(name));
        }
        let fixed =
            [("TF_IN_AUTOMATION", "1"), ("TF_INPUT", "0"), ("CHECKPOINT_DISABLE", "1"), ("GIT_TERMINAL_PROMPT", "0")];
        variables.extend(fixed.map(|(name, value)| (name.to_owned(), value.into())));
        variables
            .extend(run.source.variables.iter().map(|(name, value)| (format!("TF_VAR_{name}"), value.as_str().into())));
        Self(variables)
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(ExposeSecret::expose_secret)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.expose_secret()))
    }
}

/// `PATH`, locale, proxy and certificates.
fn is_basic(name: &str) -> bool {
    let proxy = is_proxy_variable(name);
    let certificates = matches!(name, "SSL_CERT_FILE" | "SSL_CERT_DIR" | "CURL_CA_BUNDLE" | "GIT_SSL_CAINFO");
    matches!(name, "PATH" | "LANG" | "LANGUAGE" | "TZ") || name.starts_with("LC_") || proxy || certificates
}
