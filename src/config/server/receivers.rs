//! The `[[webhook]]` tables of the server file: the URLs that furrow notifies when a run ends.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use reqwest::Url;
use secrecy::{ExposeSecret, SecretSlice};
use serde::Deserialize;
use toml::Spanned;

use super::fault::{Fault, Result, require};
use super::secret::{Resolver, Setting};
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

pub(super) fn resolve(tables: &[ReceiverTable], secrets: &mut Resolver) -> Result<Vec<Receiver>> {
    let mut receivers: Vec<Receiver> = Vec::new();
    for table in tables {
        let name = table.name.get_ref().trim().to_owned();
        require(fields::is_slug(&name), &table.name, "in a webhook's name, use only letters, digits, `-` and `_`")?;
        let url = match table.url.get_ref() {
            Setting::Plain(url) => Url::parse(url.trim()),
            _ => Url::parse(secrets.own(&table.url)?.expose_secret()),
        };
        let url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url =
            url.ok_or_else(|| Fault::at(&table.url, "expected a URL such as \"https://ci.example.com/furrow\""))?;
        let secret = secrets.own(&table.secret)?;
        let key = match secret.expose_secret().strip_prefix("whsec_") {
            Some(encoded) => BASE64_STANDARD.decode(encoded).ok().filter(|key| !key.is_empty()).ok_or_else(|| {
                let remedy = "what follows `whsec_` must be base64; make it with `openssl rand -base64 32`";
                Fault::at(&table.secret, remedy)
            })?,
            None => secret.expose_secret().into(),
        };
        let is_new = receivers.iter().all(|other| other.name != name);
        require(is_new, &table.name, "two webhooks have this name; rename one")?;
        let events = table.events.clone().unwrap_or(Event::ALL.into());
        receivers.push(Receiver { name, url, key: key.into(), events });
    }
    Ok(receivers)
}
