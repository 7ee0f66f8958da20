//! What was just read of a merge request's pipelines, so that the statuses which follow that
//! reading need not ask again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::wire::{Job, Pipeline};
use crate::model::{PullNumber, RepoId, Sha};

const FRESH_FOR: Duration = Duration::from_secs(5);

type Key = (RepoId, PullNumber);
type Shared = Arc<tokio::sync::Mutex<Sighting>>;

#[derive(Default)]
pub struct Sighting {
    pub is_read: bool,
    /// The one that the merge request shows.
    pub pipeline: Option<Pipeline>,
    /// GitLab has been given time to start one.
    pub has_waited: bool,
    pub jobs: HashMap<Sha, Vec<Job>>,
}

#[derive(Default)]
pub struct Sightings(Mutex<HashMap<Key, (Instant, Shared)>>);

impl Sightings {
    pub fn note(&self, key: Key, pipeline: Option<Pipeline>) {
        let sighting = Sighting { is_read: true, pipeline, ..Sighting::default() };
        self.fresh().insert(key, (Instant::now(), Arc::new(sighting.into())));
    }

    pub fn of(&self, key: Key) -> Shared {
        self.fresh().get(&key).map(|(_, sighting)| Arc::clone(sighting)).unwrap_or_default()
    }

    fn fresh(&self) -> MutexGuard<'_, HashMap<Key, (Instant, Shared)>> {
        let mut all = self.0.lock();
        all.retain(|_, (at, _)| at.elapsed() < FRESH_FOR);
        all
    }
}
