//! The links from a forge to furrow's pages.
//!
//! A link carries a signed, expiring key that opens one run or one report. Where people can sign in, a private
//! repository's links carry none, and no key opens its pages.

use std::collections::BTreeSet;

use anyhow::Result;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Service;
use crate::decide::QueuedRun;
use crate::model::{Period, RepoKey, ReportView, RunId, Subject};
use crate::store::Store;

const LINK_LIFE: Period = Period::days(30);

pub struct Links<'a> {
    store: &'a Store,
    /// `public_url`.
    root: &'a str,
    subject: &'a Subject,
    has_keys: bool,
}

impl<'a> Links<'a> {
    /// `None` without `public_url`.
    pub async fn of(service: &'a Service, subject: &'a Subject) -> Result<Option<Self>> {
        let Some(root) = service.config.public_root() else { return Ok(None) };
        Ok(Some(Self { store: &service.store, root, subject, has_keys: has_keys(service, &subject.repo).await? }))
    }

    /// The whole report, with all of the subject's runs.
    pub fn to_report(&self) -> Result<String> {
        let (root, subject) = (self.root, self.subject.to_string());
        Ok(match self.has_keys {
            true => format!("{root}/reports/{}", sign(self.store, "link", &subject, Timestamp::now() + LINK_LIFE)?),
            false => format!("{root}/report?of={subject}"),
        })
    }

    pub fn to_run(&self, run: &RunId) -> Result<String> {
        let key = self.has_keys.then(|| run_key(self.store, run, Timestamp::now() + LINK_LIFE)).transpose()?;
        Ok(format!("{}/runs/{run}{}", self.root, key.map(|key| format!("?key={key}")).unwrap_or_default()))
    }
}

/// A status's link: to its run if there is only one, and otherwise to the report. `None` if there is nothing to show.
pub async fn of_status(
    service: &Service,
    subject: &Subject,
    view: Option<&ReportView>,
    starting: &[QueuedRun],
) -> Result<Option<String>> {
    let Some(links) = Links::of(service, subject).await?.filter(|_| view.is_some() || !starting.is_empty()) else {
        return Ok(None);
    };
    let projects = view.map_or(&[][..], |view| &view.projects);
    let starting = starting
        .iter()
        .map(|queued| &queued.run)
        .filter(|run| run.as_plan().is_some() || run.operation.writes())
        .map(|run| &run.id);
    let runs: BTreeSet<&RunId> = projects.iter().flat_map(|project| &project.logs).chain(starting).collect();
    match runs.first().filter(|_| runs.len() == 1 && projects.len() <= 1) {
        Some(run) => links.to_run(run).map(Some),
        None => links.to_report().map(Some),
    }
}

/// Whether a key opens this repository's pages.
pub async fn has_keys(service: &Service, repo: &RepoKey) -> Result<bool> {
    let has_sign_in = service.config.forge(&repo.forge).is_some_and(|forge| forge.oauth.is_some());
    Ok(!has_sign_in || service.store.repo(repo).await?.is_public)
}

pub fn run_key(store: &Store, run: &RunId, expires: Timestamp) -> Result<String> {
    sign(store, "run link", run, expires)
}

pub fn opens_run(store: &Store, key: &str, run: &RunId) -> bool {
    verify::<RunId>(store, "run link", key).is_some_and(|(linked, _)| linked == *run)
}

/// The subject of a report's link, and when the link expires.
pub fn linked_subject(store: &Store, token: &str) -> Option<(Subject, Timestamp)> {
    let (subject, expires) = verify::<String>(store, "link", token)?;
    Some((subject.parse().ok()?, expires))
}

/// A token that any replica can verify, and that is valid only for this `purpose`.
pub fn sign(store: &Store, purpose: &str, value: &impl Serialize, expires: Timestamp) -> Result<String> {
    Ok(BASE64_URL_SAFE_NO_PAD.encode(store.seal().close(purpose, &(value, expires.as_second()))?))
}

/// What [`sign`] was given, unless the token is forged or has expired.
pub fn verify<T: DeserializeOwned>(store: &Store, purpose: &str, token: &str) -> Option<(T, Timestamp)> {
    let (value, expires) = store.seal().open(purpose, &BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
    Some((value, Timestamp::from_second(expires).ok().filter(|expires| Timestamp::now() < *expires)?))
}
