//! Makes a GitHub App from a manifest: a browser posts it, and GitHub sends the browser back with a code.

use reqwest::{Url, header};
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::{Value, json};

use super::connection::addresses;
use super::setup::{EVENTS, OPTIONAL_EVENTS};
use crate::forge::rest::{encode, http_client, root_cause};
use crate::forge::{ForgeError, Result};

pub struct Manifest<'a> {
    pub web: &'a Url,
    /// `None` for the person's own account.
    pub organisation: Option<&'a str>,
    pub name: &'a str,
    /// furrow's `public_url`.
    pub home: &'a str,
    pub webhook_url: &'a str,
    pub pushes_fixes: bool,
}

#[derive(Deserialize)]
pub struct NewApp {
    pub id: u64,
    pub html_url: String,
    pub pem: SecretString,
    pub webhook_secret: Option<SecretString>,
}

impl Manifest<'_> {
    /// Where the browser posts [`Self::json`], as the form field `manifest`. `state` comes back with the code.
    pub fn form_url(&self, state: &str) -> String {
        let owner = self.organisation.map(|name| format!("/organizations/{}", encode(name))).unwrap_or_default();
        format!("{}{owner}/settings/apps/new?state={state}", self.web.as_str().trim_end_matches('/'))
    }

    pub fn json(&self, redirect_url: &str) -> Value {
        let mut permissions = json!({
            "metadata": "read",
            "contents": if self.pushes_fixes { "write" } else { "read" },
            "pull_requests": "write",
            "issues": "write",
            "statuses": "write",
            "checks": "write",
            "deployments": "write",
            "merge_queues": "read",
        });
        if self.organisation.is_some() {
            permissions["members"] = json!("read");
        }
        json!({
            "name": self.name,
            "url": self.home,
            "hook_attributes": { "url": self.webhook_url },
            "redirect_url": redirect_url,
            "public": false,
            "default_events": Vec::from_iter(EVENTS.into_iter().chain(OPTIONAL_EVENTS).chain(["merge_group"])),
            "default_permissions": permissions,
        })
    }

    /// A code works once, within an hour.
    pub async fn redeem(&self, code: &str) -> Result<NewApp> {
        let (root, rest, _) = addresses(self.web);
        let request = http_client()?.post(format!("{root}{rest}/app-manifests/{}/conversions", encode(code)));
        let request = request.header(header::ACCEPT, "application/vnd.github+json").header(header::CONTENT_LENGTH, 0);
        let app = async { request.send().await?.error_for_status()?.json().await };
        app.await.map_err(|error| ForgeError::Unavailable(root_cause(&error.without_url())))
    }
}
