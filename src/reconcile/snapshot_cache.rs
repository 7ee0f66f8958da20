//! What the forge showed in a subject's last pass. A pass that only has results to report may go by it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::decide::PullFacts;
use crate::model::{Repo, Topic};
use crate::source::Refs;
use crate::store::Lease;

/// Bounds how long a lost webhook goes unnoticed, and how long a sighting takes up room.
const LONGEST_RECALL: Duration = Duration::from_secs(600);

pub(super) struct ForgeSnapshot {
    pub repo: Repo,
    pub pull: Option<PullFacts>,
    pub refs: Refs,
    pub rights_unread: Option<String>,
    /// Whether this pass has read it.
    pub is_fresh: bool,
    pub at: Instant,
}

/// One repository's sightings that are worth keeping, each with the fence of the last pass that had it.
#[derive(Default)]
pub(super) struct SnapshotCache(Mutex<HashMap<Topic, (i64, ForgeSnapshot)>>);

impl SnapshotCache {
    pub fn keep(&self, lease: &Lease, mut snapshot: ForgeSnapshot) {
        let Some(PullFacts { pull, .. }) = &snapshot.pull else { return };
        let needed = [&snapshot.repo.default_branch, &pull.base_branch];
        snapshot.refs.branches.retain(|name, _| needed.contains(&name));
        let mut kept = self.0.lock();
        kept.retain(|_, (_, old)| old.at.elapsed() < LONGEST_RECALL);
        kept.insert(lease.subject.topic.clone(), (lease.fence, ForgeSnapshot { is_fresh: false, ..snapshot }));
    }

    pub fn take(&self, lease: &Lease) -> Option<ForgeSnapshot> {
        let (fence, snapshot) = self.0.lock().remove(&lease.subject.topic)?;
        (lease.only_runs && fence + 1 == lease.fence && snapshot.at.elapsed() < LONGEST_RECALL).then_some(snapshot)
    }
}
