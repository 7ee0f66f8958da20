//! Finds the work that no webhook announced.
//!
//! Each repository is swept on its own clock, by whichever replica claims it. A pull request that
//! has not changed costs a line in a list, and no pass.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use jiff::Timestamp;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::lease::leased;
use super::repository::Repository;
use super::{Reconciler, queue};
use crate::forge::{About, ForgeError, PullFilter, or_default};
use crate::model::{Pull, RepoKey, Subject, Topic};
use crate::runtime::{POLL, in_time, retrying};
use crate::source::Refs;
use crate::store::{KnownRepo, Urgency};

/// Each listing overlaps the last by this much, to allow for clock skew and lists that lag.
pub(super) const OVERLAP: Duration = Duration::from_secs(60);
const REPOSITORIES_AT_ONCE: usize = 4;
/// How many unchanged pull requests with a live preview each sweep visits, in rotation.
const PREVIEWS_VISITED: usize = 5;

pub async fn run(service: Reconciler) {
    let found = Notify::new();
    tokio::join!(look_up_exact(&service, &found), sweep_in_turn(&service, &found));
}

/// An exact `match` makes a repository known without a webhook.
async fn look_up_exact(service: &Reconciler, found: &Notify) {
    let mut news = service.reloader.news();
    loop {
        let service = &service.current().await;
        if let Ok(known) = retrying("list the repositories", || service.store.repos()).await {
            let is_new = |(forge, path): &&(String, String)| {
                !known.iter().any(|repo| repo.key.forge == *forge && repo.path.eq_ignore_ascii_case(path))
            };
            let new: Vec<_> =
                service.config.repos.iter().filter_map(|repo| repo.exact.as_ref()).filter(is_new).collect();
            let mut lookups = Vec::new();
            for (forge, path) in new {
                lookups.push(async move {
                    report(service, path, look_up(service, forge, path).await);
                    found.notify_one();
                });
            }
            join_all(lookups).await;
        }
        timeout(service.config.sweep_interval.duration(), news.changed()).await.ok();
    }
}

async fn look_up(service: &Reconciler, forge: &str, path: &str) -> Result<()> {
    let repo = service.forges[forge].forge.repo_by_path(path).await?;
    service.store.add_repo(&RepoKey { forge: forge.to_owned(), id: repo.id }, &repo.path).await
}

async fn sweep_in_turn(service: &Reconciler, found: &Notify) {
    let slots = Arc::new(Semaphore::new(REPOSITORIES_AT_ONCE));
    let mut sweeps = JoinSet::new();
    while let Ok(slot) = slots.clone().acquire_owned().await {
        while sweeps.try_join_next().is_some() {}
        let interval = service.reloader.latest().config.sweep_interval;
        match in_time(service.store.claim_sweep(interval)).await {
            Ok(Some(repo)) => drop(sweeps.spawn(sweep(service.clone(), repo, slot))),
            Ok(None) => drop(timeout(POLL.min(interval.duration() / 4), found.notified()).await),
            Err(error) => {
                tracing::error!("cannot find what to sweep: {error}");
                sleep(POLL).await;
            }
        }
    }
}

async fn sweep(service: Reconciler, repo: KnownRepo, slot: OwnedSemaphorePermit) {
    let service = service.current().await;
    let store = &service.store;
    let swept = leased(slot, || store.renew_sweep(&repo.key), visit(&service, &repo.key)).await;
    report(&service, &repo.path, swept.inspect_err(|error| service.metrics.count_failure(&repo.key.forge, error)));
    report(&service, &repo.path, retrying("end the sweep", || store.end_sweep(&repo.key)).await);
}

fn report(service: &Reconciler, what: &str, result: Result<()>) {
    if let Err(error) = result {
        tracing::warn!(
            repository = what,
            "cannot sweep {what}: {}",
            service.config.secrets.redact(&format!("{error:#}"))
        );
    }
}

async fn visit(service: &Reconciler, key: &RepoKey) -> Result<()> {
    let opened = Repository::open(service, key, None).await;
    if let Err(error) = &opened
        && let Some(ForgeError::NotFound(_)) = error.downcast_ref()
    {
        // The repository is gone, but its previews must still expire.
        let owners = service.store.owners(key).await?.into_iter().filter(|(_, is_live)| *is_live);
        service.store.wake(&Vec::from_iter(owners.map(|(owner, _)| owner)), Urgency::Idle).await?;
    }
    let Some(repository) = opened? else {
        return Ok(());
    };
    let (store, started) = (&service.store, Timestamp::now());
    let mut due = changed(&repository, started).await?;
    due.extend(store.involved(key).await?);
    let refs = repository.fetch(None).await;
    due.extend(owners_to_check(&repository, refs.as_ref().ok()).await?);
    let mut seen = HashSet::new();
    due.retain(|subject| seen.insert(subject.clone()));
    store.mark_swept(key, started, &due).await?;
    service.wake_loops();

    let refs = refs?;
    queue::wake_all(&repository, &refs).await?;
    repository.follow(&refs, &repository.repo.default_branch).await?;
    for branch in store.branches(key).await? {
        let Topic::Branch(name) = &branch.topic else { continue };
        if store.subject_state(&branch).await?.tip.map(|tip| tip.commit).as_ref() != refs.branches.get(name) {
            store.wake(&[branch], Urgency::Prompt).await?;
        }
    }
    service.wake_loops();
    Ok(())
}

/// The pull requests that may have changed since the sweep last woke them. A new installation takes all open ones.
async fn changed(repository: &Repository<'_>, now: Timestamp) -> Result<Vec<Subject>> {
    let Repository { service, forge, repo, known, .. } = repository;
    let subject = |pull: &Pull| known.key.subject(Topic::Pull(pull.number));
    let since = known.swept_at.unwrap_or(known.known_since) - OVERLAP;
    let mut pulls = forge.pulls(repo, PullFilter::UpdatedSince(since)).await?;
    let visits = service.store.visits(&known.key, since).await?;
    pulls.retain(|pull| visits.get(&subject(pull)).is_none_or(|at| needs_another_visit(pull.updated_at, *at, now)));
    if known.swept_at.is_none() {
        pulls.extend(forge.pulls(repo, PullFilter::Open).await?);
    }
    let mut due: Vec<Subject> = pulls.iter().map(subject).collect();
    // A new pipeline does not count as a change of its merge request.
    for about in or_default(forge.new_pipelines(repo, since).await)? {
        match about {
            About::Pull(number) => due.push(known.key.subject(Topic::Pull(number))),
            About::Branch(name) => due.extend(service.store.pulls_from(&known.key, &name).await?),
            _ => {}
        }
    }
    Ok(due)
}

/// A change soon after another may not move `updated`: forges count whole seconds, and GitLab
/// marks a comment only once a minute. So visits go on, ever further apart, until [`OVERLAP`] is over.
fn needs_another_visit(updated: Timestamp, visited: Timestamp, now: Timestamp) -> bool {
    visited < updated + OVERLAP && now.duration_since(visited) >= visited.duration_since(updated)
}

/// The owners of environments, except pull requests that are confirmed to be open and to have their branch. Deleting a
/// pull request or its branch shows in no list of changes.
async fn owners_to_check(repository: &Repository<'_>, refs: Option<&Refs>) -> Result<Vec<Subject>> {
    let owners = repository.service.store.owners(&repository.known.key).await?;
    let mut open = HashSet::new();
    if owners.iter().any(|(owner, _)| owner.topic.pull().is_some()) {
        let has_branch =
            |pull: &Pull| pull.foreign || refs.is_none_or(|refs| refs.branches.contains_key(&pull.head_branch));
        let pulls = repository.forge.pulls(&repository.repo, PullFilter::Open).await?;
        open.extend(pulls.into_iter().filter(has_branch).map(|pull| pull.number));
    }
    let (sound, doubtful): (Vec<_>, Vec<_>) =
        owners.into_iter().partition(|(owner, _)| owner.topic.pull().is_some_and(|number| open.contains(&number)));
    let previews = sound.into_iter().filter(|(_, is_live)| *is_live).take(PREVIEWS_VISITED);
    Ok(doubtful.into_iter().chain(previews).map(|(owner, _)| owner).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_change_earns_a_few_visits_and_the_last_comes_after_the_overlap() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut visits = vec![1];
        for now in 2..1000 {
            if needs_another_visit(at(0), at(visits[visits.len() - 1]), at(now)) {
                visits.push(now);
            }
        }
        assert_eq!(visits, [1, 2, 4, 8, 16, 32, 64]);
        assert!(needs_another_visit(at(900), at(64), at(900)));
    }
}
