//! Values in the server file that come from the environment or from another file.

use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use toml::Spanned;

use super::fault::{Fault, Result, require};
use crate::plan::{Secrets, url_passwords};

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "write a secret as { env = \"NAME\" } or { file = \"PATH\" }")]
pub(super) enum Setting {
    Env { env: String },
    File { file: PathBuf },
    Plain(String),
}

/// Looks secrets up, and remembers which are furrow's own and which are for the engine.
pub(super) struct Resolver<'a> {
    /// Relative paths start here.
    pub dir: &'a Path,
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    pub own: Vec<SecretString>,
    pub for_engine: Vec<SecretString>,
    /// The files that secrets were read from.
    pub files: Vec<PathBuf>,
}

impl Resolver<'_> {
    /// Resolves one of furrow's own secrets, such as a forge token. It cannot be written in the server file itself.
    pub fn own(&mut self, setting: &Spanned<Setting>) -> Result<SecretString> {
        let remedy = "a secret cannot be written in this file; write { env = \"NAME\" } or { file = \"PATH\" }";
        require(!matches!(setting.get_ref(), Setting::Plain(_)), setting, remedy)?;
        let secret = self.look_up(setting)?;
        self.own.push(secret.clone());
        Ok(secret)
    }

    /// Resolves a variable for the engine. Call it only after all calls to `own`, whose secrets it refuses.
    pub fn for_engine(&mut self, name: &str, setting: &Spanned<Setting>) -> Result<SecretString> {
        let value = self.look_up(setting)?;
        let remedy = "this value contains one of furrow's own secrets, which the engine never gets; give the engine a \
             credential of its own";
        require(!contains_secret(value.expose_secret(), &self.own), setting, remedy)?;
        let is_plain = match setting.get_ref() {
            Setting::Plain(_) => true,
            Setting::Env { .. } => Secrets::is_harmless(name, value.expose_secret()),
            Setting::File { .. } => false,
        };
        if is_plain {
            self.for_engine.extend(url_passwords(value.expose_secret()).into_iter().map(SecretString::from));
        } else {
            self.for_engine.push(value.clone());
        }
        Ok(value)
    }

    fn look_up(&mut self, setting: &Spanned<Setting>) -> Result<SecretString> {
        let (value, if_empty) = match setting.get_ref() {
            Setting::Plain(value) => return Ok(value.as_str().into()),
            Setting::Env { env } => (
                (self.variable)(env).unwrap_or_default(),
                format!("the environment variable {env} is unset or empty; set it for furrow's process"),
            ),
            Setting::File { file } => {
                let (path, name) = (self.dir.join(file), file.display());
                let text = std::fs::read_to_string(&path).map_err(|error| {
                    Fault::at(setting, format!("cannot read {name}: {error}; check the path and its permissions"))
                })?;
                self.files.push(path);
                (text, format!("{name} is empty; put the secret in it"))
            }
        };
        require(!value.trim().is_empty(), setting, &if_empty)?;
        Ok(value.trim_start_matches('\u{feff}').trim().into())
    }
}

/// Whether `value` is one of `secrets` or contains one. A short secret matches only as a whole,
/// since it would turn up in unrelated values by chance.
pub(super) fn contains_secret(value: &str, secrets: &[SecretString]) -> bool {
    secrets
        .iter()
        .map(ExposeSecret::expose_secret)
        .any(|secret| value.trim() == secret || (secret.len() >= 8 && value.contains(secret)))
}
