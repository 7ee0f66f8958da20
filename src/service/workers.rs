//! Hands runs from the queue to this replica's workers, beginning with what it had when it stopped.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};
use tracing::Instrument;

use super::{Service, spans};
use crate::model::Run;
use crate::runtime::{POLL, in_time};
use crate::store::{Claim, Leftover};

pub struct Workers {
    service: Arc<Service>,
    free: Arc<Semaphore>,
    places: Places,
}

/// The directories in use. The store cannot tell, since a run that this replica lost may still be in one.
#[derive(Clone, Default)]
struct Places(Arc<Mutex<Vec<String>>>);

struct Occupied(Places, String);

impl Places {
    fn occupy(&self, run: &Run) -> Occupied {
        self.0.lock().push(Claim::place(run));
        Occupied(self.clone(), Claim::place(run))
    }
}

impl Drop for Occupied {
    fn drop(&mut self) {
        let mut all = self.0.0.lock();
        if let Some(index) = all.iter().position(|place| *place == self.1) {
            all.swap_remove(index);
        }
    }
}

impl Workers {
    /// Takes up this replica's own runs, and clears away the files of those that it no longer has.
    pub async fn resume(service: Arc<Service>) -> Result<Self> {
        let free = Arc::new(Semaphore::new(service.config.workers));
        let workers = Self { service: service.clone(), free, places: Places::default() };
        let (store, executor) = (&service.store, &service.runs.executor);
        let own = store.reclaim_runs().await?;
        for id in executor.known_runs() {
            match store.leftover(&id).await? {
                Leftover::Held => {}
                Leftover::Over => {
                    let executor = executor.clone();
                    tokio::task::spawn_blocking(move || {
                        if let Err(error) = executor.discard(&id) {
                            tracing::warn!("cannot remove the files of run {id}: {error:#}");
                        }
                    });
                }
                Leftover::Lost(claim) => {
                    let shares_checkout = own.iter().any(|other| Claim::place(&other.run) == Claim::place(&claim.run));
                    let (service, place, span) =
                        (service.clone(), workers.places.occupy(&claim.run), spans::of_run(&claim.run));
                    let work = async move {
                        if let Err(error) = service.runs.wind_up(&claim, shares_checkout).await {
                            tracing::error!("cannot wind up a run that this replica lost: {error:#}");
                        }
                        drop(place);
                        service.nudge();
                    };
                    tokio::spawn(work.instrument(span));
                }
            }
        }
        for claim in own {
            workers.start(claim, workers.free.clone().try_acquire_owned().ok());
        }
        Ok(workers)
    }

    /// Returns when the service stops, but never between a claim and the start of its work.
    pub async fn run(self) {
        let service = &self.service;
        while let Some(Ok(worker)) = service.unless_stopping(self.free.clone().acquire_owned()).await {
            let occupied = self.places.0.lock().clone();
            let trusts_lapses = service.trusts_lapses.load(Ordering::Relaxed);
            match in_time(service.store.claim_run(&occupied, trusts_lapses)).await {
                Ok(Some(claim)) => {
                    self.start(claim, Some(worker));
                    continue;
                }
                Ok(None) => {}
                Err(error) => {
                    service.trusts_lapses.store(!service.store.is_shared(), Ordering::Relaxed);
                    tracing::error!("cannot read the queue of runs: {error}");
                }
            }
            service.unless_stopping(timeout(POLL, service.runs_queued.notified())).await;
        }
    }

    fn start(&self, claim: Claim, worker: Option<OwnedSemaphorePermit>) {
        let (service, place, span) = (self.service.clone(), self.places.occupy(&claim.run), spans::of_run(&claim.run));
        let writer = service.writers.clone().try_read_owned().ok().filter(|_| claim.run.operation.writes());
        let work = async move {
            spans::name(&service, &claim.run.subject).await;
            let began = Instant::now();
            match service.runs.carry_out(claim).await {
                Ok((run, _)) => service.metrics.count_run(&run, began.elapsed()),
                Err(error) => {
                    tracing::error!(
                        "cannot store the result, which is collected when the run's lease runs out: {error:#}"
                    )
                }
            }
            drop((place, worker, writer));
            service.nudge();
        };
        tokio::spawn(work.instrument(span));
    }
}
