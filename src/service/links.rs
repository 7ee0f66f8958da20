//! Signed, expiring links that let anyone who has them read one run or one report.
//!
//! A comment or status has one link. It leads to the run's own page if there is only one run, and
//! otherwise to the whole report, which links to each run.

use std::collections::BTreeSet;

use anyhow::Result;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Service;
use crate::decide::QueuedRun;
use crate::model::{Period, ReportView, RunId, Subject};
use crate::store::Store;

const LINK_LIFE: Period = Period::days(30);

/// The link for a report and the runs that are starting. `None` without `public_url`, or if there is nothing to show.
pub fn to(
    service: &Service,
    subject: &Subject,
    view: Option<&ReportView>,
    starting: &[QueuedRun],
) -> Result<Option<String>> {
    let Some(root) = service.config.public_root().filter(|_| view.is_some() || !starting.is_empty()) else {
        return Ok(None);
    };
    let projects = view.map_or(&[][..], |view| &view.projects);
    let starting = starting
        .iter()
        .map(|queued| &queued.run)
        .filter(|run| run.as_plan().is_some() || run.operation.writes())
        .map(|run| &run.id);
    let runs: BTreeSet<&RunId> = projects.iter().flat_map(|project| &project.logs).chain(starting).collect();
    let expires = Timestamp::now() + LINK_LIFE;
    Ok(Some(match runs.first().filter(|_| runs.len() == 1 && projects.len() <= 1) {
        Some(run) => run_page(&service.store, root, run)?,
        None => format!("{root}/reports/{}", sign(&service.store, "link", &subject.to_string(), expires)?),
    }))
}

/// `root` is `public_url`.
pub fn run_page(store: &Store, root: &str, run: &RunId) -> Result<String> {
    Ok(format!("{root}/runs/{run}?key={}", run_key(store, run, Timestamp::now() + LINK_LIFE)?))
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
