//! The `[[webhook]]` tables of the server file: the URLs that furrow notifies when a run ends.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use reqwest::Url;
use secrecy::{ExposeSecret, SecretSlice};
use serde::Deserialize;
use toml::Spanned;

use super::secret::{Resolver, Setting};
use crate::config::error::ConfigError;
use crate::config::fields;
use crate::model::Event;

#[derive(Clone)]
pub struct Receiver {
    /// Used instead of the URL in the store, the log and the metrics, because the URL may contain a secret.
    pub name: String,
    pub url: Url,
    pub key: SecretSlice<u8>,
    pub events: BTreeSet<Event>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ReceiverTable {
    name: Spanned<String>,
    url: Spanned<Setting>,
    secret: Spanned<Setting>,
    events: Option<BTreeSet<Event>>,
}

pub(super) fn resolve(tables: &[ReceiverTable], secrets: &mut Resolver) -> Result<Vec<Receiver>, ConfigError> {
    let mut receivers: Vec<Receiver> = Vec::new();
    for table in tables {
        let receiver = table.resolve(secrets)?;
        if receivers.iter().any(|other| other.name == receiver.name) {
            return Err(secrets.file.error_at(table.name.span(), "two webhooks have this name; rename one"));
        }
        receivers.push(receiver);
    }
    Ok(receivers)
}

impl ReceiverTable {
    fn resolve(&self, secrets: &mut Resolver) -> Result<Receiver, ConfigError> {
        let file = secrets.file;
        let name = self.name.get_ref().trim().to_owned();
        if !fields::is_slug(&name) {
            return Err(file.error_at(self.name.span(), "in a webhook's name, use only letters, digits, `-` and `_`"));
        }
        let url = match self.url.get_ref() {
            Setting::Plain(url) => Url::parse(url.trim()),
            _ => Url::parse(secrets.own(&self.url)?.expose_secret()),
        };
        let url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            file.error_at(self.url.span(), "expected a URL such as \"https://ci.example.com/furrow\"")
        })?;
        let secret = secrets.own(&self.secret)?;
        let key = match secret.expose_secret().strip_prefix("whsec_") {
            Some(encoded) => BASE64_STANDARD.decode(encoded).ok().filter(|key| !key.is_empty()).ok_or_else(|| {
                let remedy = "what follows `whsec_` must be base64; make it with `openssl rand -base64 32`";
                file.error_at(self.secret.span(), remedy)
            })?,
            None => secret.expose_secret().into(),
        };
        Ok(Receiver { name, url, key: key.into(), events: self.events.clone().unwrap_or(Event::ALL.into()) })
    }
}
