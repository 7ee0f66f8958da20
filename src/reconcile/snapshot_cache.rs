//! What the forge showed in a subject's last pass. A pass that only has run results to report may reuse it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::decide::PullFacts;
use crate::model::{Repo, Subject};
use crate::source::Refs;
use crate::store::Lease;

/// Limits how long a lost webhook goes unnoticed, and how long a snapshot takes up memory.
const CACHED_FOR: Duration = Duration::from_secs(600);

pub(super) struct ForgeSnapshot {
    pub repo: Repo,
    pub pull: Option<PullFacts>,
    pub refs: Refs,
    pub rights_unread: Option<String>,
    /// Whether this pass read it from the forge, rather than from the cache.
    pub is_fresh: bool,
    pub at: Instant,
}

/// Each subject's snapshot, with the fence of the last pass that used it. Only the very next pass may reuse it.
#[derive(Default)]
pub(super) struct SnapshotCache(Mutex<HashMap<Subject, (i64, ForgeSnapshot)>>);

impl SnapshotCache {
    pub fn put(&self, lease: &Lease, mut snapshot: ForgeSnapshot) {
        let Some(PullFacts { pull, .. }) = &snapshot.pull else { return };
        let needed = [&snapshot.repo.default_branch, &pull.base_branch];
        snapshot.refs.branches.retain(|name, _| needed.contains(&name));
        let mut cached = self.0.lock();
        cached.retain(|_, (_, old)| old.at.elapsed() < CACHED_FOR);
        cached.insert(lease.subject.clone(), (lease.fence, ForgeSnapshot { is_fresh: false, ..snapshot }));
    }

    pub fn take(&self, lease: &Lease) -> Option<ForgeSnapshot> {
        let (fence, snapshot) = self.0.lock().remove(&lease.subject)?;
        (lease.only_runs && fence + 1 == lease.fence && snapshot.at.elapsed() < CACHED_FOR).then_some(snapshot)
    }
}
