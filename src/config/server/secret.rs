//! Values in the server file that come from the environment or from another file.

use std::collections::BTreeMap;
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
    /// The secret in each file. One that is already here is not read again.
    pub files: BTreeMap<PathBuf, SecretString>,
}

impl<'a> Resolver<'a> {
    pub fn new(
        dir: &'a Path,
        variable: &'a dyn Fn(&str) -> Option<String>,
        files: BTreeMap<PathBuf, SecretString>,
    ) -> Self {
        Self { dir, variable, own: Vec::new(), for_engine: Vec::new(), files }
    }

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
        let found = match setting.get_ref() {
            Setting::Plain(value) => Ok(value.as_str().into()),
            Setting::Env { env } => trimmed(&(self.variable)(env).unwrap_or_default()).ok_or_else(|| {
                format!("the environment variable {env} is unset or empty; set it for furrow's process")
            }),
            Setting::File { file } => {
                let path = self.dir.join(file);
                let secret = self.files.get(&path).cloned().map_or_else(|| read_secret(&path, file), Ok);
                secret.inspect(|secret| drop(self.files.insert(path, secret.clone())))
            }
        };
        found.map_err(|message| Fault::at(setting, message))
    }
}

/// The secret in a file, which is never empty. An error calls the file `name`.
pub(super) fn read_secret(path: &Path, name: &Path) -> Result<SecretString, String> {
    let name = name.display();
    let text = std::fs::read_to_string(path)
        .map_err(|error| format!("cannot read {name}: {error}; check the path and its permissions"))?;
    trimmed(&text).ok_or_else(|| format!("{name} is empty; put the secret in it"))
}

fn trimmed(text: &str) -> Option<SecretString> {
    Some(text.trim_start_matches('\u{feff}').trim()).filter(|text| !text.is_empty()).map(SecretString::from)
}

/// Whether `value` is one of `secrets` or contains one. A short secret matches only as a whole,
/// since it would turn up in unrelated values by chance.
pub(super) fn contains_secret(value: &str, secrets: &[SecretString]) -> bool {
    secrets
        .iter()
        .map(ExposeSecret::expose_secret)
        .any(|secret| value.trim() == secret || (secret.len() >= 8 && value.contains(secret)))
}
