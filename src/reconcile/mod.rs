//! The passes: observe, decide, write, publish.
//!
//! A webhook only marks a subject as due. A pass reads the current facts from the forge and from git, so it is safe to
//! repeat a pass, and to crash in the middle of one.

mod adopt;
mod branch;
mod check_watch;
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
mod short_pass;
mod snapshot;
mod snapshot_cache;
mod sweep;
mod tree_cache;
mod unreadable;

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;

pub use adopt::adopt;
pub use check_watch::run as watch_checks;
pub use mirrors::collect_mirrors;
pub use scheduler::run as run_passes;
pub use sweep::run as run_sweeps;

use crate::model::RepoKey;
use crate::service::{Reloader, Service};
use crate::source::Mirror;
use check_watch::CheckWatch;
use snapshot_cache::SnapshotCache;
use tree_cache::TreeCache;

/// The service under one version of its settings, plus the caches that all passes share.
#[derive(Clone)]
pub struct Reconciler {
    service: Arc<Service>,
    reloader: Arc<Reloader>,
    mirrors: Arc<Mutex<HashMap<RepoKey, Arc<Mirror>>>>,
    snapshots: Arc<SnapshotCache>,
    trees: Arc<TreeCache>,
    check_watch: Arc<CheckWatch>,
}

impl Reconciler {
    pub fn new(reloader: Arc<Reloader>) -> Self {
        Self {
            service: reloader.latest(),
            reloader,
            mirrors: Arc::default(),
            snapshots: Arc::default(),
            trees: Arc::default(),
            check_watch: Arc::default(),
        }
    }

    /// The same, under the settings and secrets of this moment. Each pass and sweep starts with it.
    pub async fn current(&self) -> Self {
        Self { service: self.reloader.current().await, ..self.clone() }
    }
}

impl Deref for Reconciler {
    type Target = Service;

    fn deref(&self) -> &Service {
        &self.service
    }
}
