//! `[[repo.credentials]]`: the variables and paths of the projects that each table matches.

use std::collections::BTreeMap;

use globset::GlobMatcher;
use secrecy::SecretString;
use serde::Deserialize;
use toml::Spanned;

use super::fault::{Fault, Result};
use super::patterns::patterns;
use super::sandbox::SandboxPaths;
use super::secret::{Resolver, Setting};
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
    pub fn resolve(&self, secrets: &mut Resolver) -> Result<Credentials> {
        if let Some((_, setting)) = self.apply_env.iter().find(|(name, _)| name.starts_with("TF_VAR_")) {
            let remedy = "an apply uses the same `TF_VAR_` values as its plan; move this one from `apply_env` to `env`";
            return Err(Fault::at(setting, remedy));
        }
        let paths = SandboxPaths::resolve(secrets.dir, &self.read_paths, &self.write_paths)?;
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
        })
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
