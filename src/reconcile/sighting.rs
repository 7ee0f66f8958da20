//! What the forge shows of a subject: its comments, its pull request and the branches.
//!
//! A pass that only has results to report may go by the last pass's sighting, since any change on
//! the forge brings a pass of its own. Nothing reaches the gate that way.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::refusals::or_default;
use super::repository::Repository;
use super::rights;
use crate::decide::PullFacts;
use crate::model::{Comment, Pull, PullState, Repo, SubjectState, Thread, Topic};
use crate::source::Refs;
use crate::store::Lease;

/// A merge or a rename takes a branch away a moment before the forge tells of it, and a forge that is coming
/// back may list too few. So a branch is gone only when two looks, this far apart, both lack it.
pub(super) const BRANCH_GRACE: Duration = Duration::from_secs(10);
/// Bounds how long a lost webhook goes unnoticed, and how long a sighting takes up room.
const LONGEST_RECALL: Duration = Duration::from_secs(600);

pub(super) struct ForgeSnapshot {
    pub repo: Repo,
    pub pull: Option<PullFacts>,
    pub refs: Refs,
    pub rights_unread: Option<String>,
    /// Whether this pass has read it.
    pub is_fresh: bool,
    at: Instant,
}

/// One repository's sightings that are worth keeping, each with the fence of the last pass that had it.
#[derive(Default)]
pub(super) struct Recall(Mutex<HashMap<Topic, (i64, ForgeSnapshot)>>);

impl Recall {
    pub fn keep(&self, lease: &Lease, mut sighting: ForgeSnapshot) {
        let Some(PullFacts { pull, .. }) = &sighting.pull else { return };
        let needed = [&sighting.repo.default_branch, &pull.base_branch];
        sighting.refs.branches.retain(|name, _| needed.contains(&name));
        let mut kept = self.0.lock();
        kept.retain(|_, (_, old)| old.at.elapsed() < LONGEST_RECALL);
        kept.insert(lease.subject.topic.clone(), (lease.fence, ForgeSnapshot { is_fresh: false, ..sighting }));
    }

    pub fn take(&self, lease: &Lease) -> Option<ForgeSnapshot> {
        let (fence, sighting) = self.0.lock().remove(&lease.subject.topic)?;
        (lease.only_runs && fence + 1 == lease.fence && sighting.at.elapsed() < LONGEST_RECALL).then_some(sighting)
    }
}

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

/// The forge's idea of a pull request lags a push and a branch's deletion. Git's does not.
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

/// Notes that this look lacks the subject's branch, and returns whether an earlier one has confirmed it.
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
