//! The `[[webhook]]` tables of the server file: the URLs that furrow notifies when a run ends.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use globset::GlobMatcher;
use reqwest::Url;
use secrecy::{ExposeSecret, SecretSlice};
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::fault::{Fault, Result, require};
use super::forge::ForgeTable;
use super::patterns::repos_pattern;
use super::secret::{Resolver, Setting};
use crate::config::fields;
use crate::model::{Event, Run, Verdict, keyword};

#[derive(Clone)]
pub struct Receiver {
    /// Used instead of the URL in the store, the log and the metrics, because the URL may contain a secret.
    pub name: String,
    pub url: Url,
    pub format: WebhookFormat,
    events: BTreeSet<Event>,
    /// `None` is every repository.
    repos: Option<Vec<GlobMatcher>>,
}

#[derive(Clone)]
pub enum WebhookFormat {
    /// furrow's own JSON, signed with this key.
    Standard(SecretSlice<u8>),
    Slack,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ReceiverTable {
    name: Spanned<String>,
    url: Spanned<Setting>,
    #[serde(default)]
    format: FormatName,
    secret: Option<Spanned<Setting>>,
    events: Option<BTreeSet<Event>>,
    repos: Option<Vec<Spanned<String>>>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "lowercase")]
enum FormatName {
    #[default]
    Standard,
    Slack,
}

keyword!(FormatName);

impl Receiver {
    /// Whether it is told of a finished run of the repository at `path`.
    pub fn wants(&self, run: &Run, path: &str) -> bool {
        let repo = format!("{}/{path}", run.subject.repo.forge);
        // A push cancels the plans under way, which is no news to people.
        let is_noise = matches!(self.format, WebhookFormat::Slack)
            && run.as_plan().is_some()
            && run.verdict() == Some(Verdict::Cancelled);
        Event::of(run).is_some_and(|event| self.events.contains(&event))
            && self.repos.as_ref().is_none_or(|patterns| patterns.iter().any(|pattern| pattern.is_match(&repo)))
            && !is_noise
    }
}

pub(super) fn resolve(
    tables: &[ReceiverTable],
    forges: &[ForgeTable],
    secrets: &mut Resolver,
) -> Result<Vec<Receiver>> {
    let mut receivers: Vec<Receiver> = Vec::new();
    for table in tables {
        let name = table.name.get_ref().trim().to_owned();
        require(fields::is_slug(&name), &table.name, "in a webhook's name, use only letters, digits, `-` and `_`")?;
        let (url, format) = (table.url(secrets)?, table.format(secrets)?);
        let is_new = receivers.iter().all(|other| other.name != name);
        require(is_new, &table.name, "two webhooks have this name; rename one")?;
        let events = table.events.clone().unwrap_or(Event::ALL.into());
        let pattern = |text| Ok(repos_pattern(text, "each of `repos`", forges)?.0);
        let repos = table.repos.as_ref().map(|texts| texts.iter().map(pattern).collect::<Result<_>>()).transpose()?;
        receivers.push(Receiver { name, url, format, events, repos });
    }
    Ok(receivers)
}

impl ReceiverTable {
    fn url(&self, secrets: &mut Resolver) -> Result<Url> {
        let url = match self.url.get_ref() {
            Setting::Plain(url) => {
                // Whoever has Slack's URL can post with it.
                secrets.own.extend((self.format == FormatName::Slack).then(|| url.trim().into()));
                Url::parse(url.trim())
            }
            _ => Url::parse(secrets.own(&self.url)?.expose_secret()),
        };
        let url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.ok_or_else(|| Fault::at(&self.url, "expected a URL such as \"https://ci.example.com/furrow\""))
    }

    fn format(&self, secrets: &mut Resolver) -> Result<WebhookFormat> {
        let setting = match (self.format, &self.secret) {
            (FormatName::Standard, Some(setting)) => setting,
            (FormatName::Standard, None) => {
                let remedy = "the key `secret` is missing; add it, or for Slack set `format = \"slack\"`";
                return Err(Fault::at(&self.name, remedy));
            }
            (FormatName::Slack, Some(setting)) => {
                return Err(Fault::at(setting, "Slack checks no signature; remove `secret`"));
            }
            (FormatName::Slack, None) => return Ok(WebhookFormat::Slack),
        };
        let secret = secrets.own(setting)?;
        let key: Vec<u8> = match secret.expose_secret().strip_prefix("whsec_") {
            Some(encoded) => BASE64_STANDARD.decode(encoded).ok().filter(|key| !key.is_empty()).ok_or_else(|| {
                Fault::at(setting, "what follows `whsec_` must be base64; make it with `openssl rand -base64 32`")
            })?,
            None => secret.expose_secret().into(),
        };
        Ok(WebhookFormat::Standard(key.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::{MINIMAL, read};

    #[test]
    fn slack_takes_no_secret_since_its_url_is_one() {
        let url = "https://hooks.example.com/services/T0/B0/XYZ";
        let with = |keys: &str| read(format!("{MINIMAL}[[webhook]]\nname = 'chat'\nurl = '{url}'\n{keys}"));
        assert_eq!(with("format = 'Slack'").unwrap().secrets.redact(url), crate::plan::HIDDEN);
        for (keys, remedy) in [
            ("", "the key `secret` is missing"),
            ("format = 'slak'", "did you mean `slack`?"),
            ("format = 'slack'\nsecret = { env = 'KEY' }", "remove `secret`"),
            ("format = 'slack'\nrepos = ['acme/infra']", "such as \"gitea/acme/*\""),
        ] {
            assert!(with(keys).err().unwrap().message.contains(remedy), "{keys}");
        }
    }
}
