//! The service's loops: observe, decide, write, publish; run the engine; sweep.
//!
//! A webhook only marks a subject due. A pass reads the truth from the forge and from git, so it is
//! safe to make any number of passes, and to die in the middle of one.

mod branch;
mod collector;
mod conversation;
mod deliveries;
mod executor;
mod findings;
mod fixes;
mod intake;
pub mod links;
mod materials;
mod metrics;
mod modules;
mod observe;
mod operator;
pub mod overview;
mod patience;
mod progress;
mod publish;
mod queue;
mod readiness;
mod refusals;
mod repository;
mod rights;
mod run_report;
mod scheduler;
mod secrets;
mod sighting;
mod silence;
mod spans;
mod sweep;
mod unreadable;
mod whole_report;
mod workers;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::sync::{Notify, RwLock, watch};
use tokio::task::JoinSet;

pub use deliveries::Payload;
pub use intake::Rejection;
pub use operator::Operator;
pub use whole_report::whole_report;

use crate::config::ServerConfig;
use crate::forge::{self, Forge};
use crate::model::{Digest, RepoKey, Run, User};
use crate::store::Store;

pub struct Service {
    pub config: ServerConfig,
    pub store: Store,
    forges: BTreeMap<String, Connection>,
    repositories: Mutex<HashMap<RepoKey, Arc<repository::Shared>>>,
    subjects_due: Notify,
    runs_queued: Notify,
    /// Each run that may write to a state holds it for reading, so a shutdown can wait for them.
    writers: Arc<RwLock<()>>,
    stopping: watch::Sender<bool>,
    /// False from the start or an outage of the database until other replicas have had time to renew their leases.
    trusts_lapses: AtomicBool,
    metrics: metrics::Metrics,
}

struct Connection {
    forge: Arc<dyn Forge>,
    /// Known once a pass has asked.
    bot: OnceLock<User>,
}

/// The running loops.
pub struct Loops {
    service: Arc<Service>,
    /// Those that take claims, and so must end by themselves.
    claimants: JoinSet<()>,
    others: JoinSet<()>,
}

impl Service {
    pub fn new(config: ServerConfig, store: Store) -> Result<Arc<Self>> {
        let mut forges = BTreeMap::new();
        for settings in &config.forges {
            let forge =
                forge::connect(settings).with_context(|| format!("cannot set up the forge `{}`", settings.name))?;
            forges.insert(settings.name.clone(), Connection { forge, bot: OnceLock::new() });
        }
        let (subjects_due, runs_queued) = (Notify::new(), Notify::new());
        Ok(Arc::new(Self {
            metrics: metrics::Metrics::new(&config),
            trusts_lapses: (!store.is_shared()).into(),
            config,
            store,
            forges,
            repositories: Mutex::default(),
            subjects_due,
            runs_queued,
            writers: Arc::default(),
            stopping: watch::Sender::new(false),
        }))
    }

    /// Takes up what an earlier process left, and starts the loops. `data_dir` must be ours alone.
    pub async fn start(self: &Arc<Self>) -> Result<Loops> {
        patience::retrying("take up earlier work", || self.store.take_over()).await?;
        let workers = workers::Workers::resume(self.clone()).await?;
        let (mut claimants, mut others) = (JoinSet::new(), JoinSet::new());
        claimants.spawn(scheduler::run(self.clone()));
        claimants.spawn(workers.run());
        others.spawn(sweep::run(self.clone()));
        others.spawn(collector::run(self.clone()));
        deliveries::start(self, &mut others)?;
        if self.store.is_shared() {
            let service = self.clone();
            others.spawn(async move { service.store.listen(|| service.nudge()).await });
            others.spawn(silence::run(self.clone()));
        }
        Ok(Loops { service: self.clone(), claimants, others })
    }

    /// Cancels a run for good, as a writer's `furrow cancel` does. `false` if it has ended.
    pub async fn halt(&self, run: &Run) -> Result<bool> {
        let was_active = self.store.halt(run).await?;
        self.nudge();
        Ok(was_active)
    }

    /// `None` once the service is stopping.
    async fn unless_stopping<T>(&self, wait: impl Future<Output = T>) -> Option<T> {
        let mut stopping = self.stopping.subscribe();
        tokio::select! {
            biased;
            _ = stopping.wait_for(|stopping| *stopping) => None,
            done = wait => Some(done),
        }
    }

    /// Shortens the loops' wait after a write. They also poll, so a missed nudge loses nothing.
    fn nudge(&self) {
        self.subjects_due.notify_one();
        self.runs_queued.notify_one();
    }
}

impl Loops {
    /// Starts nothing new, and waits for the applies under way. Plans go to another replica, or
    /// else are taken up at the next start.
    pub async fn drain(mut self) {
        self.service.stopping.send_replace(true);
        self.others.shutdown().await;
        while self.claimants.join_next().await.is_some() {}
        let store = &self.service.store;
        if store.is_shared()
            && let Err(error) = patience::in_time(store.hand_over()).await
        {
            tracing::warn!("cannot hand work over, so it moves when its lease runs out: {error}");
        }
        drop(self.service.writers.write().await);
    }
}

pub fn random_seed() -> Result<Digest> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)?;
    Ok(Digest(hex::encode(bytes)))
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}
