//! Starts the service's loops, and stops them in order.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::JoinSet;

use crate::reconcile::{self, Reconciler};
use crate::runner;
use crate::runtime::{blocking, in_time, retrying};
use crate::service::{Service, Workers, deliveries, replica_watch};

const COLLECTION_INTERVAL: Duration = Duration::from_secs(600);

pub struct Loops {
    service: Arc<Service>,
    /// Those that take claims, and so must end by themselves.
    claimants: JoinSet<()>,
    others: JoinSet<()>,
}

impl Loops {
    /// Takes up what an earlier process left, and starts the loops. `data_dir` must be ours alone.
    pub async fn start(service: Arc<Service>) -> Result<Self> {
        retrying("take up earlier work", || service.store.recover_at_start()).await?;
        let (workers, reconciler) = (Workers::resume(service.clone()).await?, Reconciler::new(service.clone()));
        let (mut claimants, mut others) = (JoinSet::new(), JoinSet::new());
        claimants.spawn(reconcile::run_passes(reconciler.clone()));
        claimants.spawn(workers.run());
        others.spawn(reconcile::run_sweeps(reconciler.clone()));
        others.spawn(collect_garbage(reconciler));
        deliveries::start(&service, &mut others)?;
        if service.store.is_shared() {
            let listener = service.clone();
            others.spawn(async move { listener.store.listen(|| listener.nudge()).await });
            others.spawn(replica_watch::run(service.clone()));
        }
        Ok(Self { service, claimants, others })
    }

    /// Starts nothing new, and waits for the applies under way. Plans go to another replica, or
    /// else are taken up at the next start.
    pub async fn drain(mut self) {
        self.service.stopping.send_replace(true);
        self.others.shutdown().await;
        while self.claimants.join_next().await.is_some() {}
        let store = &self.service.store;
        if store.is_shared()
            && let Err(error) = in_time(store.release_at_stop()).await
        {
            tracing::warn!("cannot hand work over, so it moves when its lease runs out: {error}");
        }
        drop(self.service.writers.write().await);
    }
}

/// Keeps disk use bounded: the engine's caches, mirrors that nothing needs, and the store's old rows and blobs.
async fn collect_garbage(reconciler: Arc<Reconciler>) {
    loop {
        let data_dir = reconciler.config.data_dir.clone();
        // Files first: removing them needs no space on the disk.
        let caches = blocking(move || runner::collect_files(&data_dir)).await;
        for result in [caches, reconcile::collect_mirrors(&reconciler).await, reconciler.store.collect().await] {
            result.unwrap_or_else(|error| tracing::warn!("cannot collect what is old: {error:#}"));
        }
        tokio::time::sleep(COLLECTION_INTERVAL).await;
    }
}
