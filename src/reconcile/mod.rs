//! The passes: observe, decide, write, publish.
//!
//! A webhook only marks a subject due. A pass reads the truth from the forge and from git, so it is safe to make any
//! number of passes, and to die in the middle of one.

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

/// The service, with what passes keep between them.
pub struct Reconciler {
    service: Arc<Service>,
    repositories: Mutex<HashMap<RepoKey, Arc<repository::Shared>>>,
}

impl Reconciler {
    pub fn new(service: Arc<Service>) -> Arc<Self> {
        Arc::new(Self { service, repositories: Mutex::default() })
    }
}

impl Deref for Reconciler {
    type Target = Service;

    fn deref(&self) -> &Service {
        &self.service
    }
}
