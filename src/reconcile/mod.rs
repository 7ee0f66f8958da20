//! The passes: observe, decide, write, publish.
//!
//! A webhook only marks a subject as due. A pass reads the current facts from the forge and from git, so it is safe to
//! repeat a pass, and to crash in the middle of one.

mod branch;
mod conversation;
mod fixes;
mod lease;
mod mirrors;
mod observe;
mod publish;
mod queue;
mod repository;
mod rights;
mod scheduler;
mod snapshot;
mod snapshot_cache;
mod sweep;
mod unreadable;

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;

pub use mirrors::collect_mirrors;
pub use scheduler::run as run_passes;
pub use sweep::run as run_sweeps;

use crate::model::RepoKey;
use crate::service::Service;
use crate::source::Mirror;
use snapshot_cache::SnapshotCache;

/// The service, plus the caches that passes share.
pub struct Reconciler {
    service: Arc<Service>,
    mirrors: Mutex<HashMap<RepoKey, Arc<Mirror>>>,
    snapshots: SnapshotCache,
}

impl Reconciler {
    pub fn new(service: Arc<Service>) -> Arc<Self> {
        Arc::new(Self { service, mirrors: Mutex::default(), snapshots: SnapshotCache::default() })
    }
}

impl Deref for Reconciler {
    type Target = Service;

    fn deref(&self) -> &Service {
        &self.service
    }
}
