//! What one pass leaves for the next, so that the forge is not asked again what cannot be news.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::decide::PullFacts;
use crate::model::{Repo, RepoKey, Subject};
use crate::source::Refs;
use crate::store::{Cause, Lease, Opened};

/// Limits how long a lost webhook goes unnoticed, and how long a snapshot takes up memory.
const CACHED_FOR: Duration = Duration::from_secs(600);
const REPO_CACHED_FOR: Duration = Duration::from_secs(60);

pub(super) struct ForgeSnapshot {
    pub repo: Repo,
    pub pull: Option<PullFacts>,
    pub refs: Refs,
    pub rights_unread: Option<String>,
    pub freshness: Freshness,
    pub at: Instant,
}

/// Only a fresh snapshot may reach the gate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Freshness {
    Fresh,
    /// The pull request is read just now. The repository and its branches are as another pass found them.
    Shared,
    /// It is the last pass's.
    Cached,
}

/// Applies that follow one another. `furrow/apply` is pending meanwhile.
pub(super) struct Series {
    pub report_due: Timestamp,
    pub opened: Opened,
}

#[derive(Default)]
pub(super) struct SnapshotCache {
    /// With the fence of the last pass that used each. Only the very next pass may reuse it.
    snapshots: Mutex<HashMap<Subject, (i64, ForgeSnapshot)>>,
    repos: Mutex<HashMap<RepoKey, (Instant, Repo)>>,
    series: Mutex<HashMap<Subject, (i64, Series)>>,
}

impl SnapshotCache {
    pub fn put(&self, lease: &Lease, mut snapshot: ForgeSnapshot) {
        let Some(PullFacts { pull, .. }) = &snapshot.pull else { return };
        let needed = [&snapshot.repo.default_branch, &pull.base_branch];
        snapshot.refs.branches.retain(|name, _| needed.contains(&name));
        let mut cached = self.snapshots.lock();
        cached.retain(|_, (_, old)| old.at.elapsed() < CACHED_FOR);
        cached.insert(lease.subject.clone(), (lease.fence, ForgeSnapshot { freshness: Freshness::Cached, ..snapshot }));
    }

    pub fn take(&self, lease: &Lease) -> Option<ForgeSnapshot> {
        let (fence, snapshot) = self.snapshots.lock().remove(&lease.subject)?;
        let is_next = lease.cause == Cause::Runs && fence + 1 == lease.fence;
        (is_next && snapshot.at.elapsed() < CACHED_FOR).then_some(snapshot)
    }

    pub fn put_repo(&self, key: &RepoKey, repo: &Repo) {
        let mut cached = self.repos.lock();
        cached.retain(|_, (at, _)| at.elapsed() < REPO_CACHED_FOR);
        cached.insert(key.clone(), (Instant::now(), repo.clone()));
    }

    pub fn repo(&self, key: &RepoKey) -> Option<Repo> {
        self.repos.lock().get(key).filter(|(at, _)| at.elapsed() < REPO_CACHED_FOR).map(|(_, repo)| repo.clone())
    }

    pub fn put_series(&self, lease: &Lease, series: Series) {
        let mut cached = self.series.lock();
        cached.retain(|_, (_, old)| old.report_due > Timestamp::now());
        cached.insert(lease.subject.clone(), (lease.fence, series));
    }

    pub fn take_series(&self, lease: &Lease) -> Option<Series> {
        let (fence, series) = self.series.lock().remove(&lease.subject)?;
        (fence + 1 == lease.fence && series.report_due > Timestamp::now()).then_some(series)
    }
}
