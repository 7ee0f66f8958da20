//! Finds the work that no webhook announced.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::StreamExt;
use jiff::Timestamp;

use super::Service;
use super::repository::Repository;
use crate::forge::PullFilter;
use crate::model::{RepoKey, Topic};
use crate::store::Urgency;

/// Each listing reaches this far back into the last, for clocks that differ and lists that lag.
pub(super) const OVERLAP: Duration = Duration::from_secs(60);
const REPOSITORIES_AT_ONCE: usize = 4;

pub(super) async fn run(service: Arc<Service>) {
    let mut is_first = true;
    loop {
        if let Err(error) = sweep(&service, is_first).await {
            tracing::error!("the sweep failed: {error:#}");
        }
        is_first = false;
        tokio::time::sleep(service.config.sweep_interval.duration()).await;
    }
}

async fn sweep(service: &Service, is_first: bool) -> Result<()> {
    let report = |what: &str, result: Result<()>| {
        if let Err(error) = result {
            tracing::warn!("cannot sweep {what}: {}", service.config.secrets.redact(&format!("{error:#}")));
        }
    };
    let known = service.store.repos().await?;
    for (forge, path) in service.config.repos.iter().filter_map(|repo| repo.exact.as_ref()) {
        if !known.iter().any(|repo| repo.key.forge == *forge && repo.path.eq_ignore_ascii_case(path)) {
            report(path, look_up(service, forge, path).await);
        }
    }
    let visits = futures_util::stream::iter(service.store.repos().await?);
    visits
        .for_each_concurrent(REPOSITORIES_AT_ONCE, |repo| async move {
            report(&repo.path, visit(service, &repo.key, is_first).await)
        })
        .await;
    service.store.collect_blobs().await
}

/// An exact `match` makes a repository known without a webhook.
async fn look_up(service: &Service, forge: &str, path: &str) -> Result<()> {
    let repo = service.forges[forge].forge.repo_by_path(path).await?;
    service.store.know_repo(&RepoKey { forge: forge.to_owned(), id: repo.id }, &repo.path).await
}

/// The first sweep of a process visits every branch, since the server file may have changed.
async fn visit(service: &Service, key: &RepoKey, is_first: bool) -> Result<()> {
    let Some(repository) = Repository::open(service, key).await? else {
        return Ok(());
    };
    let Repository { forge, repo, known, .. } = &repository;
    let (store, started) = (&service.store, Timestamp::now());
    let since = known.swept_at.unwrap_or(known.known_since) - OVERLAP;
    let subject = |pull: crate::model::Pull| key.subject(Topic::Pull(pull.number));
    let mut due: Vec<_> = forge.pulls(repo, PullFilter::UpdatedSince(since)).await?.into_iter().map(subject).collect();
    if known.swept_at.is_none() {
        due.extend(forge.pulls(repo, PullFilter::Open).await?.into_iter().map(subject));
    }
    due.extend(store.involved(key).await?);
    store.wake(&due, Urgency::Idle).await?;
    store.mark_swept(key, started).await?;
    service.nudge();

    let refs = repository.fetch(None).await?;
    repository.follow(&refs, &repo.default_branch).await?;
    for branch in store.branches(key).await? {
        let Topic::Branch(name) = &branch.topic else { continue };
        if is_first || store.memory(&branch).await?.tip.map(|tip| tip.commit).as_ref() != refs.branches.get(name) {
            store.wake(&[branch], Urgency::Prompt).await?;
        }
    }
    service.nudge();
    Ok(())
}
