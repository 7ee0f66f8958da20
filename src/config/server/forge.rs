//! One `[[forge]]` table of the server file, with its secrets resolved.

use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::fault::{Fault, Result, require};
use super::secret::{Resolver, Setting};
use crate::config::fields;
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
    pub oauth: Option<OAuthApp>,
}

/// The application on the forge through which people sign in to the dashboard.
#[derive(Debug, Clone)]
pub struct OAuthApp {
    pub client_id: String,
    pub client_secret: SecretString,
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

impl ForgeConfig {
    /// Whether a client that was made for one serves the other too.
    pub fn is_same(&self, other: &Self) -> bool {
        self.settings() == other.settings()
    }

    fn settings(&self) -> (&str, ForgeKind, &Url, Option<u64>, &str, &str) {
        let Self { name, kind, url, auth, webhook_secret, oauth: _ } = self;
        let (app, login) = match auth {
            ForgeAuth::Token(token) => (None, token),
            ForgeAuth::App { id, private_key } => (Some(*id), private_key),
        };
        (name, *kind, url, app, login.expose_secret(), webhook_secret.expose_secret())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ForgeTable {
    pub name: Spanned<String>,
    kind: ForgeKind,
    url: Option<Spanned<String>>,
    token: Option<Spanned<Setting>>,
    app_id: Option<u64>,
    private_key: Option<Spanned<Setting>>,
    webhook_secret: Spanned<Setting>,
    oauth: Option<OAuthTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OAuthTable {
    client_id: Spanned<String>,
    client_secret: Spanned<Setting>,
}

impl OAuthTable {
    fn resolve(&self, has_public_url: bool, secrets: &mut Resolver) -> Result<OAuthApp> {
        let client_id = self.client_id.get_ref().trim().to_owned();
        require(!client_id.is_empty(), &self.client_id, "`client_id` is empty; copy it from the forge's application")?;
        let remedy =
            "`oauth` needs `public_url`, to which the forge sends people back; add that at the top of the file";
        require(has_public_url, &self.client_id, remedy)?;
        Ok(OAuthApp { client_id, client_secret: secrets.own(&self.client_secret)? })
    }
}

pub(super) fn resolve(tables: &[ForgeTable], has_public_url: bool, secrets: &mut Resolver) -> Result<Vec<ForgeConfig>> {
    let mut forges: Vec<ForgeConfig> = Vec::new();
    for table in tables {
        let name = table.name.get_ref();
        let fault = |message| Fault::at(&table.name, message);
        require(forges.iter().all(|other| other.name != *name), &table.name, "two forges have this name; rename one")?;
        let remedy = "a forge's name is part of a URL; use only letters, digits, `-` and `_`";
        require(fields::is_slug(name), &table.name, remedy)?;
        let url = match (&table.url, table.kind) {
            (Some(url), _) => web_url(url)?,
            (None, ForgeKind::GitHub) => Url::parse("https://github.com").expect("a valid URL"),
            (None, ForgeKind::GitLab) => Url::parse("https://gitlab.com").expect("a valid URL"),
            (None, ForgeKind::Gitea) => return Err(fault("the key `url` is missing; add the address of your Gitea")),
        };
        let auth = match (&table.token, table.app_id, &table.private_key, table.kind) {
            (Some(token), None, None, _) => ForgeAuth::Token(secrets.own(token)?),
            (None, Some(id), Some(key), ForgeKind::GitHub) => ForgeAuth::App { id, private_key: secrets.own(key)? },
            (.., ForgeKind::GitHub) => {
                return Err(fault("give this forge either `token`, or both `app_id` and `private_key`"));
            }
            _ => return Err(fault("give this forge a `token`; only GitHub has `app_id` and `private_key`")),
        };
        let webhook_secret = secrets.own(&table.webhook_secret)?;
        let oauth = table.oauth.as_ref().map(|oauth| oauth.resolve(has_public_url, secrets)).transpose()?;
        forges.push(ForgeConfig { name: name.clone(), kind: table.kind, url, auth, webhook_secret, oauth });
    }
    Ok(forges)
}

pub(super) fn web_url(text: &Spanned<String>) -> Result<Url> {
    let remedy = "expected a URL such as \"https://git.example.com\", with no login or query in it";
    let plain = |url: &Url| url.username().is_empty() && url.password().is_none() && url.query().is_none();
    Url::parse(text.get_ref().trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && plain(url))
        .ok_or_else(|| Fault::at(text, remedy))
}
