//! Values in the server file that come from the environment or from another file.

use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use toml::Spanned;

use crate::config::error::ConfigError;
use crate::config::file::File;
use crate::plan::Secrets;

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "write a secret as { env = \"NAME\" } or { file = \"PATH\" }")]
pub(super) enum Setting {
    Env { env: String },
    File { file: PathBuf },
    Plain(String),
}

/// Looks secrets up, and remembers which are furrow's own and which are for the engine.
pub(super) struct Resolver<'a> {
    pub file: &'a File,
    /// Relative paths start here.
    pub dir: &'a Path,
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    pub own: Vec<SecretString>,
    pub for_engine: Vec<SecretString>,
    /// The files that secrets were read from.
    pub files: Vec<PathBuf>,
}

impl Resolver<'_> {
    /// One of furrow's own secrets, which may not stand in the file itself.
    pub fn own(&mut self, setting: &Spanned<Setting>) -> Result<SecretString, ConfigError> {
        if let Setting::Plain(_) = setting.get_ref() {
            let remedy = "a secret may not stand in this file; write { env = \"NAME\" } or { file = \"PATH\" }";
            return Err(self.file.error_at(setting.span(), remedy));
        }
        let secret = self.look_up(setting)?;
        self.own.push(secret.clone());
        Ok(secret)
    }

    /// A variable for the engine. Call it after every `own`.
    pub fn for_engine(&mut self, name: &str, setting: &Spanned<Setting>) -> Result<SecretString, ConfigError> {
        let value = self.look_up(setting)?;
        if holds_any(value.expose_secret(), &self.own) {
            let remedy = "this value holds one of furrow's own secrets, which the engine never gets; give the engine \
                 a credential of its own";
            return Err(self.file.error_at(setting.span(), remedy));
        }
        let is_plain = match setting.get_ref() {
            Setting::Plain(_) => true,
            Setting::Env { .. } => Secrets::is_harmless(name, value.expose_secret()),
            Setting::File { .. } => false,
        };
        if is_plain {
            self.for_engine.extend(Secrets::url_passwords(value.expose_secret()).into_iter().map(SecretString::from));
        } else {
            self.for_engine.push(value.clone());
        }
        Ok(value)
    }

    fn look_up(&mut self, setting: &Spanned<Setting>) -> Result<SecretString, ConfigError> {
        if let Setting::File { file } = setting.get_ref() {
            self.files.push(self.dir.join(file));
        }
        let found = match setting.get_ref() {
            Setting::Plain(value) => return Ok(value.as_str().into()),
            Setting::Env { env } => (self.variable)(env).filter(|value| !value.trim().is_empty()).ok_or_else(|| {
                format!("the environment variable {env} is unset or empty; set it for furrow's process")
            }),
            Setting::File { file } => match std::fs::read_to_string(self.dir.join(file)) {
                Ok(text) if text.trim().is_empty() => Err(format!("{} is empty; put the secret in it", file.display())),
                Ok(text) => Ok(text),
                Err(error) => {
                    Err(format!("cannot read {}: {error}; check the path and its permissions", file.display()))
                }
            },
        };
        match found {
            Ok(value) => Ok(value.trim_start_matches('\u{feff}').trim().into()),
            Err(message) => Err(self.file.error_at(setting.span(), message)),
        }
    }
}

/// Whether `value` is one of `secrets` or contains one. A short secret matches only as a whole,
/// since it would turn up in unrelated values by chance.
pub(super) fn holds_any(value: &str, secrets: &[SecretString]) -> bool {
    secrets
        .iter()
        .map(ExposeSecret::expose_secret)
        .any(|secret| value.trim() == secret || (secret.len() >= 8 && value.contains(secret)))
}
