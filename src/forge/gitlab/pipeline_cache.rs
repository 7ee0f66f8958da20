//! Caches a merge request's pipelines for a few seconds, so that setting several statuses reads them only once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::pipelines::Jobless;
use super::wire::{Job, Pipeline};
use crate::model::{PullNumber, RepoId, Sha};

const FRESH_FOR: Duration = Duration::from_secs(5);

type Key = (RepoId, PullNumber);
type Shared = Arc<tokio::sync::Mutex<Pipelines>>;

#[derive(Default)]
pub struct Pipelines {
    pub is_read: bool,
    /// The pipeline that the merge request shows.
    pub pipeline: Option<Pipeline>,
    /// GitLab has been given time to start a pipeline.
    pub has_waited: bool,
    pub jobs: HashMap<Sha, Vec<Job>>,
    /// By pipeline.
    pub jobless: HashMap<u64, Option<Jobless>>,
}

#[derive(Default)]
pub struct PipelineCache(Mutex<HashMap<Key, (Instant, Shared)>>);

impl PipelineCache {
    pub fn insert(&self, key: Key, pipeline: Option<Pipeline>) {
        let cached = Pipelines { is_read: true, pipeline, ..Pipelines::default() };
        self.fresh().insert(key, (Instant::now(), Arc::new(cached.into())));
    }

    pub fn get(&self, key: Key) -> Shared {
        self.fresh().get(&key).map(|(_, cached)| Arc::clone(cached)).unwrap_or_default()
    }

    fn fresh(&self) -> MutexGuard<'_, HashMap<Key, (Instant, Shared)>> {
        let mut all = self.0.lock();
        all.retain(|_, (at, _)| at.elapsed() < FRESH_FOR);
        all
    }
}
