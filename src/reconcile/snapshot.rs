//! What the forge shows of a subject: its comments, its pull request and the branches.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::observe::has_new_command;
use super::repository::Repository;
use super::rights;
use super::snapshot_cache::{ForgeSnapshot, Freshness};
use crate::decide::PullFacts;
use crate::forge::or_default;
use crate::model::{Comment, Pull, PullNumber, PullState, SubjectState, Thread, Topic};
use crate::source::Refs;
use crate::store::Lease;

/// A merge or a rename removes a branch a moment before the forge reports it, and a recovering forge may list too few
/// branches. So a branch counts as gone only when two fetches, this far apart, both lack it.
pub(super) const BRANCH_GRACE: Duration = Duration::from_secs(10);

/// Every other fact must be at least as new as each command. So the snapshot waits for the comments, unless they
/// turn out to hold no new command. After a failure the forge is spared a snapshot that may be wasted.
pub(super) async fn with_comments(repository: &Repository<'_>, lease: &Lease) -> Result<(Vec<Comment>, ForgeSnapshot)> {
    let all = async {
        let (comments, reviews) = tokio::try_join!(comments(repository, lease), review_bodies(repository, lease))?;
        anyhow::Ok([comments, reviews].concat())
    };
    let inbox = repository.service.store.inbox(&lease.subject).await?;
    let Some(number) = lease.subject.topic.pull().filter(|_| inbox.announced.is_empty() && lease.failures == 0) else {
        return Ok((all.await?, take(repository, lease).await?));
    };
    let (snapshot, comments) = tokio::join!(take(repository, lease), all);
    let comments = comments?;
    match has_new_command(repository, &inbox, Thread::Pull(number), &comments).await? {
        true => Ok((comments, take(repository, lease).await?)),
        false => Ok((comments, snapshot?)),
    }
}

pub(super) async fn comments(repository: &Repository<'_>, lease: &Lease) -> Result<Vec<Comment>> {
    let Repository { service, forge, repo, .. } = repository;
    match lease.subject.topic {
        Topic::Pull(number) => Ok(forge.comments(repo, Thread::Pull(number)).await?),
        _ => match service.store.subject_state(&lease.subject).await?.issue {
            Some(issue) => or_default(forge.comments(repo, Thread::Issue(issue)).await),
            None => Ok(Vec::new()),
        },
    }
}

async fn review_bodies(repository: &Repository<'_>, lease: &Lease) -> Result<Vec<Comment>> {
    let Some(number) = lease.subject.topic.pull() else { return Ok(Vec::new()) };
    or_default(repository.forge.review_bodies(&repository.repo, number).await)
}

pub(super) async fn take(repository: &Repository<'_>, lease: &Lease) -> Result<ForgeSnapshot> {
    let (number, at) = (lease.subject.topic.pull(), Instant::now());
    let mut rights_unread = None;
    let (pull, refs) = tokio::join!(read_pull(repository, number, &mut rights_unread), repository.fetch(number));
    let (mut pull, mut refs) = (pull?, refs?);
    if let Some(PullFacts { pull, .. }) = &mut pull {
        // The merge may have come after the fetch began.
        let is_behind = match (&pull.state, refs.branches.get(&pull.base_branch)) {
            (PullState::Merged { commit: Some(merge) }, Some(tip)) => {
                merge != tip && !repository.is_ancestor(merge, tip).await?
            }
            (state, _) => matches!(state, PullState::Merged { .. }),
        };
        if is_behind {
            refs = repository.fetch(number).await?;
        }
        correct(repository, lease, pull, &refs).await?;
    }
    Ok(ForgeSnapshot { repo: repository.repo.clone(), pull, refs, rights_unread, freshness: Freshness::Fresh, at })
}

/// A snapshot without a fetch, for one of the many pull requests that a merge has woken. `None` unless the mirror
/// agrees with the forge on its head, and with the branches' own passes on its base and the default branch.
pub(super) async fn shared(repository: &Repository<'_>, lease: &Lease) -> Result<Option<ForgeSnapshot>> {
    let (store, number, at) = (&repository.service.store, lease.subject.topic.pull(), Instant::now());
    let pull_ref = number.map(|number| repository.forge.pull_ref(number));
    let Ok(refs) = repository.git(move |mirror| mirror.refs(pull_ref.as_deref())).await else { return Ok(None) };
    let mut rights_unread = None;
    let Some(facts) = read_pull(repository, number, &mut rights_unread).await? else { return Ok(None) };
    let (pull, repo) = (&facts.pull, repository.repo.clone());
    let fetched = if pull.foreign { refs.pull.as_ref() } else { refs.branches.get(&pull.head_branch) };
    let mut agrees = pull.state == PullState::Open
        && fetched == Some(&pull.head)
        && store.subject_state(&lease.subject).await?.head.as_ref() == fetched;
    for branch in [&pull.base_branch, &repo.default_branch] {
        let seen = store.subject_state(&lease.subject.repo.subject(Topic::Branch(branch.clone()))).await?.tip;
        agrees &= seen.is_some_and(|seen| refs.branches.get(branch) == Some(&seen.commit));
    }
    Ok(agrees.then_some(ForgeSnapshot {
        repo,
        pull: Some(facts),
        refs,
        rights_unread,
        freshness: Freshness::Shared,
        at,
    }))
}

async fn read_pull(
    repository: &Repository<'_>,
    number: Option<PullNumber>,
    rights_unread: &mut Option<String>,
) -> Result<Option<PullFacts>> {
    let Some(number) = number else { return Ok(None) };
    let pull = repository.forge.pull(&repository.repo, number).await?;
    let trusted = rights::is_trusted(repository, &pull, rights_unread).await?;
    Ok(Some(PullFacts { pull, trusted }))
}

/// Corrects the pull request's head and state from git, since the forge's API lags behind a push or a branch's
/// deletion.
async fn correct(repository: &Repository<'_>, lease: &Lease, pull: &mut Pull, refs: &Refs) -> Result<()> {
    match refs.branches.get(&pull.head_branch) {
        _ if pull.state != PullState::Open => {}
        _ if pull.foreign => {
            ensure!(refs.pull.as_ref() == Some(&pull.head), "the forge has not caught up with the latest push")
        }
        Some(tip) => pull.head = tip.clone(),
        None => {
            let is_gone = is_gone(repository, lease).await?;
            ensure!(is_gone, "the head branch is gone, and the forge has not closed the pull request yet");
            pull.state = PullState::Closed;
        }
    }
    Ok(())
}

/// Records that the subject's branch is missing. Returns whether it has been missing for [`BRANCH_GRACE`].
pub(super) async fn is_gone(repository: &Repository<'_>, lease: &Lease) -> Result<bool> {
    let (store, now) = (&repository.service.store, Timestamp::now());
    let subject_state = store.subject_state(&lease.subject).await?;
    match subject_state.branch_missing_since {
        Some(since) => Ok(since + BRANCH_GRACE <= now),
        None => store
            .remember(lease, &SubjectState { branch_missing_since: Some(now), ..subject_state })
            .await
            .map(|()| false),
    }
}
