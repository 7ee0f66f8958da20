//! What the forge shows of a subject: its comments, its pull request and the branches.
//!
//! A pass that only has run results to report may reuse the last pass's snapshot, since any change on the forge
//! triggers its own pass. Nothing reaches the gate from a reused snapshot.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::repository::Repository;
use super::rights;
use super::snapshot_cache::ForgeSnapshot;
use crate::decide::PullFacts;
use crate::forge::or_default;
use crate::model::{Comment, Pull, PullState, SubjectState, Thread, Topic};
use crate::source::Refs;
use crate::store::Lease;

/// A merge or a rename removes a branch a moment before the forge reports it, and a recovering forge may list too few
/// branches. So a branch counts as gone only when two fetches, this far apart, both lack it.
pub(super) const BRANCH_GRACE: Duration = Duration::from_secs(10);

/// Read these first, so that every other fact is at least as new as each command.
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

pub(super) async fn review_bodies(repository: &Repository<'_>, lease: &Lease) -> Result<Vec<Comment>> {
    let Some(number) = lease.subject.topic.pull() else { return Ok(Vec::new()) };
    or_default(repository.forge.review_bodies(&repository.repo, number).await)
}

pub(super) async fn take(repository: &Repository<'_>, lease: &Lease) -> Result<ForgeSnapshot> {
    let (number, at) = (lease.subject.topic.pull(), Instant::now());
    let mut rights_unread = None;
    let read_pull = async {
        let Some(number) = number else { return Ok(None) };
        let pull = repository.forge.pull(&repository.repo, number).await?;
        let trusted = rights::is_trusted(repository, &pull, &mut rights_unread).await?;
        anyhow::Ok(Some(PullFacts { pull, trusted }))
    };
    let (pull, refs) = tokio::join!(read_pull, repository.fetch(number));
    let (mut pull, mut refs) = (pull?, refs?);
    if let Some(PullFacts { pull, .. }) = &mut pull {
        // The merge may have come after the fetch began.
        if let PullState::Merged { commit } = &pull.state
            && commit.as_ref() != refs.branches.get(&pull.base_branch)
        {
            refs = repository.fetch(number).await?;
        }
        correct(repository, lease, pull, &refs).await?;
    }
    Ok(ForgeSnapshot { repo: repository.repo.clone(), pull, refs, rights_unread, is_fresh: true, at })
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
