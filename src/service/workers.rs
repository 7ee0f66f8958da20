//! Hands queued runs to this replica's workers, starting with the runs that it had when it last stopped.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use anyhow::{Result, ensure};
use tokio::time::{Instant, timeout};
use tracing::Instrument;

use super::{Reloader, Service, spans};
use crate::model::Run;
use crate::runner::RunDir;
use crate::runtime::{POLL, in_time};
use crate::store::{Claim, Leftover};

pub struct Workers {
    reloader: Arc<Reloader>,
    /// Each busy worker holds a clone. They are counted, since a reload may change how many there can be.
    busy: Arc<()>,
    /// The checkouts in use, each for as long as its run's task lives. The store does not know them all, since a run
    /// that this replica lost may still be in one.
    checkouts: Vec<Weak<String>>,
}

impl Workers {
    /// Resumes this replica's own runs, and removes the files of those that it has lost or finished.
    pub async fn resume(reloader: Arc<Reloader>) -> Result<Self> {
        let service = reloader.current().await;
        let mut workers = Self { reloader, busy: Arc::default(), checkouts: Vec::new() };
        let (store, data_dir) = (&service.store, &service.config.data_dir);
        ensure!(
            service.runs.cluster.is_some() || !store.has_open_jobs().await?,
            "some runs are still Kubernetes Jobs; put `[kubernetes]` back, and remove it once they have ended"
        );
        let own = store.reclaim_runs().await?;
        for id in RunDir::ids(data_dir) {
            match store.leftover(&id).await? {
                Leftover::Held => {}
                Leftover::Over => {
                    let data_dir = data_dir.clone();
                    tokio::task::spawn_blocking(move || {
                        if let Err(error) = RunDir::discard(&data_dir, &id) {
                            tracing::warn!("cannot remove the files of run {id}: {error:#}");
                        }
                    });
                }
                Leftover::Lost(claim) => {
                    let shares_checkout = own.iter().any(|other| Claim::place(&other.run) == Claim::place(&claim.run));
                    let (runs, run) = (service.runs.clone(), claim.run.clone());
                    workers.spawn(&run, async move {
                        if let Err(error) = runs.finish_lost(&claim, shares_checkout).await {
                            tracing::error!("cannot finish a run that this replica lost: {error:#}");
                        }
                    });
                }
            }
        }
        for claim in own {
            workers.start(service.clone(), claim);
        }
        Ok(workers)
    }

    /// Returns when the service stops, but never between a claim and the start of its work.
    pub async fn run(mut self) {
        let service = self.reloader.latest();
        while !*service.stopping.borrow() {
            match self.claim(&self.reloader.latest()).await {
                Some(claim) => self.start(self.reloader.current().await, claim),
                None => _ = service.unless_stopping(timeout(POLL, service.runs_queued.notified())).await,
            }
        }
    }

    /// The next run, if there is one and a worker is free.
    async fn claim(&self, service: &Service) -> Option<Claim> {
        if Arc::strong_count(&self.busy) > service.config.workers {
            return None;
        }
        let occupied =
            Vec::from_iter(self.checkouts.iter().filter_map(|checkout| Some(checkout.upgrade()?.to_string())));
        let trusts_expired_leases = service.trusts_expired_leases.load(Ordering::Relaxed);
        let takes_jobs = service.runs.cluster.is_some();
        in_time(service.store.claim_run(&occupied, trusts_expired_leases, takes_jobs)).await.unwrap_or_else(|error| {
            service.trusts_expired_leases.store(!service.store.is_shared(), Ordering::Relaxed);
            tracing::error!("cannot read the queue of runs: {error}");
            None
        })
    }

    fn start(&mut self, service: Arc<Service>, claim: Claim) {
        let (worker, run) = (self.busy.clone(), claim.run.clone());
        // A Job does not need this process, so a shutdown does not wait for it.
        let is_waited_for = run.operation.writes() && service.runs.cluster.is_none();
        let writer = service.writers.clone().try_read_owned().ok().filter(|_| is_waited_for);
        self.spawn(&run, async move {
            spans::add_repository(&service, &claim.run.subject).await;
            let began = Instant::now();
            match service.runs.execute(claim).await {
                Ok((run, _)) => {
                    service.metrics.count_run(&run, began.elapsed());
                    tokio::spawn(async move { service.index_run(&run).await });
                }
                Err(error) => {
                    tracing::error!(
                        "cannot store the result, which is collected when the run's lease expires: {error:#}"
                    )
                }
            }
            drop((worker, writer));
        });
    }

    /// Marks the run's checkout as in use until `work` ends.
    fn spawn(&mut self, run: &Run, work: impl Future<Output = ()> + Send + 'static) {
        let (service, checkout) = (self.reloader.latest(), Arc::new(Claim::place(run)));
        self.checkouts.retain(|other| other.strong_count() > 0);
        self.checkouts.push(Arc::downgrade(&checkout));
        let task = async move {
            work.await;
            drop(checkout);
            service.wake_loops();
        };
        tokio::spawn(task.instrument(spans::of_run(run)));
    }
}
