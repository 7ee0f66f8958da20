//! One `[[forge]]` table of the server file, with its secrets resolved.

use reqwest::Url;
use secrecy::SecretString;
use serde::Deserialize;

#[derive(Debug, Clone)]
pub struct ForgeConfig {
    /// The last part of the webhook's URL, and the first of a `match` pattern.
    pub name: String,
    pub kind: ForgeKind,
    /// Where the forge's web pages are. Each client derives its API's address from it.
    pub url: Url,
    pub auth: ForgeAuth,
    pub webhook_secret: SecretString,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    GitHub,
    GitLab,
    Gitea,
}

#[derive(Debug, Clone)]
pub enum ForgeAuth {
    Token(SecretString),
    /// A GitHub App, with its key in PEM form.
    App {
        id: u64,
        private_key: SecretString,
    },
}
