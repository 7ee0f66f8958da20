//! `[[repo.credentials]]`: the variables, paths and identity of the projects that each table matches.

use std::collections::BTreeMap;

use globset::GlobMatcher;
use secrecy::SecretString;
use serde::Deserialize;
use toml::Spanned;

use super::ServerFile;
use super::fault::{Fault, Result, require};
use super::identity::{self, IdentityTable};
use super::kubernetes::object_name;
use super::patterns::patterns;
use super::sandbox::SandboxPaths;
use super::secret::{Resolver, Setting};
use crate::identity::Identity;
use crate::model::CredentialsKey;

#[derive(Debug, Clone)]
pub(super) struct Credentials {
    /// Each of these three matches every project if it is `None`.
    dirs: Option<Vec<GlobMatcher>>,
    projects: Option<Vec<GlobMatcher>>,
    workspaces: Option<Vec<GlobMatcher>>,
    ephemeral: bool,
    pub env: BTreeMap<String, SecretString>,
    pub apply_env: BTreeMap<String, SecretString>,
    pub paths: SandboxPaths,
    pub identity: Option<Identity>,
    pub service_account: Option<String>,
    pub apply_service_account: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct CredentialsTable {
    dirs: Option<Vec<Spanned<String>>>,
    projects: Option<Vec<Spanned<String>>>,
    workspaces: Option<Vec<Spanned<String>>>,
    ephemeral: bool,
    env: BTreeMap<String, Spanned<Setting>>,
    apply_env: BTreeMap<String, Spanned<Setting>>,
    read_paths: Vec<Spanned<String>>,
    write_paths: Vec<Spanned<String>>,
    identity: Option<Spanned<IdentityTable>>,
    service_account: Option<Spanned<String>>,
    apply_service_account: Option<Spanned<String>>,
}

impl Credentials {
    pub fn matches(&self, CredentialsKey { dir, ephemeral, known }: CredentialsKey) -> bool {
        let covers = |pattern: &GlobMatcher| match dir {
            "" => pattern.is_match(".") || pattern.glob().glob() == "**",
            _ => pattern.is_match(dir) || pattern.glob().glob() == format!("{dir}/**"),
        };
        let has = |patterns: &Option<Vec<GlobMatcher>>, own: Option<&str>| {
            patterns.as_ref().is_none_or(|patterns| own.is_some_and(|own| patterns.iter().any(|it| it.is_match(own))))
        };
        let (name, workspace) = known.unzip();
        self.ephemeral == ephemeral
            && self.dirs.as_ref().is_none_or(|dirs| dirs.iter().any(covers))
            && has(&self.projects, name)
            && has(&self.workspaces, workspace)
    }
}

impl CredentialsTable {
    /// `pass_env` is that of its `[[repo]]`.
    pub fn resolve(
        &self,
        server: &ServerFile,
        pass_env: &[GlobMatcher],
        secrets: &mut Resolver,
    ) -> Result<Credentials> {
        if let Some((_, setting)) = self.apply_env.iter().find(|(name, _)| name.starts_with("TF_VAR_")) {
            let remedy = "an apply uses the same `TF_VAR_` values as its plan; move this one from `apply_env` to `env`";
            return Err(Fault::at(setting, remedy));
        }
        let paths = SandboxPaths::resolve(secrets.dir, &self.read_paths, &self.write_paths)?;
        let is_passed = |name: &str| pass_env.iter().any(|it| it.is_match(name)) && (secrets.variable)(name).is_some();
        let identity = self.identity.as_ref().map(|table| self.identity(table, server, is_passed)).transpose()?;
        let account = |name: &Spanned<String>| {
            let remedy = "only a run in Kubernetes has a service account; add `[kubernetes]`, or remove this key";
            require(server.kubernetes.is_some(), name, remedy).and_then(|()| object_name(name))
        };
        let mut resolve = |settings: &BTreeMap<String, Spanned<Setting>>| {
            settings
                .iter()
                .map(|(name, setting)| Ok((name.clone(), secrets.for_engine(name, setting)?)))
                .collect::<Result<_>>()
        };
        Ok(Credentials {
            dirs: self.dirs.as_deref().map(patterns).transpose()?,
            projects: self.projects.as_deref().map(name_patterns).transpose()?,
            workspaces: self.workspaces.as_deref().map(name_patterns).transpose()?,
            ephemeral: self.ephemeral,
            env: resolve(&self.env)?,
            apply_env: resolve(&self.apply_env)?,
            paths,
            identity,
            service_account: self.service_account.as_ref().map(account).transpose()?,
            apply_service_account: self.apply_service_account.as_ref().map(account).transpose()?,
        })
    }

    /// Refuses a static key beside it: the engine would use the key, and nobody would notice.
    fn identity(
        &self,
        table: &Spanned<IdentityTable>,
        server: &ServerFile,
        is_passed: impl Fn(&str) -> bool,
    ) -> Result<Identity> {
        let identity = identity::resolve(table, server.issuer.is_some() || server.public_url.is_some())?;
        for name in identity.reserved_variables() {
            let clash = format!("{name} would take the place of this entry's `identity`");
            if let Some(setting) = self.env.get(name).or(self.apply_env.get(name)) {
                return Err(Fault::at(setting, format!("{clash}; remove one of them")));
            }
            let remedy = format!("{clash}, and `pass_env` passes it; narrow `pass_env`, or unset the variable");
            require(!is_passed(name), table, &remedy)?;
        }
        Ok(identity)
    }
}

/// A name is no path, so here `*` matches a slash too, as in `*-prod` for `apps/web-prod`.
fn name_patterns(texts: &[Spanned<String>]) -> Result<Vec<GlobMatcher>> {
    let compile = |text: &Spanned<String>| match globset::Glob::new(text.get_ref().trim()) {
        Ok(glob) => Ok(glob.compile_matcher()),
        Err(error) => Err(Fault::at(text, format!("this is not a valid pattern: {}", error.kind()))),
    };
    texts.iter().map(compile).collect()
}
