//! One `[[forge]]` table of the server file, with its secrets resolved.

use reqwest::Url;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::secret::{Resolver, Setting};
use crate::config::error::ConfigError;
use crate::config::fields;
use crate::config::file::File;
use crate::model::keyword;

#[derive(Debug, Clone)]
pub struct ForgeConfig {
    /// The last part of the webhook's URL, and the first of a `match` pattern.
    pub name: String,
    pub kind: ForgeKind,
    /// The forge's web address, such as `https://gitlab.com`. The API's address is derived from it.
    pub url: Url,
    pub auth: ForgeAuth,
    pub webhook_secret: SecretString,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "lowercase")]
pub enum ForgeKind {
    GitHub,
    GitLab,
    Gitea,
}

keyword!(ForgeKind);

#[derive(Debug, Clone)]
pub enum ForgeAuth {
    Token(SecretString),
    /// A GitHub App, with its key in PEM form.
    App {
        id: u64,
        private_key: SecretString,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ForgeTable {
    name: Spanned<String>,
    kind: ForgeKind,
    url: Option<Spanned<String>>,
    token: Option<Spanned<Setting>>,
    app_id: Option<u64>,
    private_key: Option<Spanned<Setting>>,
    webhook_secret: Spanned<Setting>,
}

pub(super) fn resolve(tables: &[ForgeTable], secrets: &mut Resolver) -> Result<Vec<ForgeConfig>, ConfigError> {
    let mut forges: Vec<ForgeConfig> = Vec::new();
    for table in tables {
        if forges.iter().any(|other| other.name == *table.name.get_ref()) {
            return Err(secrets.file.error_at(table.name.span(), "two forges have this name; rename one"));
        }
        forges.push(table.resolve(secrets)?);
    }
    Ok(forges)
}

impl ForgeTable {
    fn resolve(&self, secrets: &mut Resolver) -> Result<ForgeConfig, ConfigError> {
        let file = secrets.file;
        let fault = |message: &str| file.error_at(self.name.span(), message);
        let name = self.name.get_ref();
        if !fields::is_slug(name) {
            return Err(fault("a forge's name is part of a URL; use only letters, digits, `-` and `_`"));
        }
        let url = match (&self.url, self.kind) {
            (Some(url), _) => web_url(file, url)?,
            (None, ForgeKind::GitHub) => Url::parse("https://github.com").expect("a valid URL"),
            (None, ForgeKind::GitLab) => Url::parse("https://gitlab.com").expect("a valid URL"),
            (None, ForgeKind::Gitea) => return Err(fault("the key `url` is missing; add the address of your Gitea")),
        };
        let auth = match (&self.token, self.app_id, &self.private_key, self.kind) {
            (Some(token), None, None, _) => ForgeAuth::Token(secrets.own(token)?),
            (None, Some(id), Some(key), ForgeKind::GitHub) => ForgeAuth::App { id, private_key: secrets.own(key)? },
            (.., ForgeKind::GitHub) => {
                return Err(fault("give this forge either `token`, or both `app_id` and `private_key`"));
            }
            _ => return Err(fault("give this forge a `token`; only GitHub has `app_id` and `private_key`")),
        };
        let webhook_secret = secrets.own(&self.webhook_secret)?;
        Ok(ForgeConfig { name: name.clone(), kind: self.kind, url, auth, webhook_secret })
    }
}

pub(super) fn web_url(file: &File, text: &Spanned<String>) -> Result<Url, ConfigError> {
    let remedy = "expected a URL such as \"https://git.example.com\", with no login or query in it";
    let plain = |url: &Url| url.username().is_empty() && url.password().is_none() && url.query().is_none();
    Url::parse(text.get_ref().trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && plain(url))
        .ok_or_else(|| file.error_at(text.span(), remedy))
}
