//! Starts the service's loops, and stops them in order.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::JoinSet;

use crate::reconcile::{self, Reconciler};
use crate::runner;
use crate::runtime::{blocking, in_time, retrying};
use crate::service::{Reloader, Service, Workers, deliveries, replica_watch};

const COLLECTION_INTERVAL: Duration = Duration::from_secs(600);

pub struct Loops {
    service: Arc<Service>,
    /// The loops that claim work. They must stop by themselves, since an abort could lose a claim.
    claiming: JoinSet<()>,
    others: JoinSet<()>,
}

impl Loops {
    /// Resumes an earlier process's work, and starts the loops. The caller must hold the lock on `data_dir`.
    pub async fn start(reloader: &Arc<Reloader>) -> Result<Self> {
        let service = reloader.latest();
        retrying("resume earlier work", || service.store.recover_at_start()).await?;
        let (workers, reconciler) = (Workers::resume(reloader.clone()).await?, Reconciler::new(reloader.clone()));
        let (mut claiming, mut others) = (JoinSet::new(), JoinSet::new());
        claiming.spawn(reconcile::run_passes(reconciler.clone()));
        claiming.spawn(workers.run());
        others.spawn(reconcile::run_sweeps(reconciler.clone()));
        others.spawn(reconcile::watch_checks(reconciler.clone()));
        others.spawn(collect_garbage(reconciler));
        others.spawn(deliveries::run(reloader.clone()));
        others.spawn(reloader.clone().watch());
        if service.store.is_shared() {
            let listener = service.clone();
            others.spawn(async move { listener.store.listen(|| listener.wake_loops()).await });
            others.spawn(replica_watch::run(reloader.clone()));
        }
        Ok(Self { service, claiming, others })
    }

    /// Stops taking work, and waits for running applies. Plans move to another replica, or resume at the next start.
    pub async fn drain(mut self) {
        self.service.stopping.send_replace(true);
        self.others.shutdown().await;
        while self.claiming.join_next().await.is_some() {}
        let store = &self.service.store;
        if store.is_shared()
            && let Err(error) = in_time(store.release_at_stop()).await
        {
            tracing::warn!("cannot hand work over to other replicas, so they take it when its lease expires: {error}");
        }
        drop(self.service.writers.write().await);
    }
}

/// Keeps disk use bounded: the engine's caches, mirrors that nothing needs, Jobs that were left behind, and the
/// store's old rows and blobs.
async fn collect_garbage(reconciler: Reconciler) {
    loop {
        let reconciler = reconciler.current().await;
        let data_dir = reconciler.config.data_dir.clone();
        // Files first: removing them needs no space on the disk.
        let caches = blocking(move || runner::collect_files(&data_dir)).await;
        let mirrors = reconcile::collect_mirrors(&reconciler).await;
        let indexed = reconciler.index_missing_runs().await;
        let Service { config, store, runs, .. } = &*reconciler;
        let keys = store.tend_keys(config.issuer.is_none()).await;
        let jobs = runs.remove_jobs(None).await;
        for result in [caches, mirrors, indexed, keys, jobs, store.collect(config.keep_history).await] {
            result.unwrap_or_else(|error| tracing::warn!("cannot collect garbage: {error:#}"));
        }
        tokio::time::sleep(COLLECTION_INTERVAL).await;
    }
}
