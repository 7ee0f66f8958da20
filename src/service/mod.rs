//! The running service's shared state, and everything that it does apart from passes: incoming and outgoing webhooks,
//! the workers, read models, reports, links, metrics and the operator's commands.

pub mod deliveries;
mod intake;
pub mod links;
mod metrics;
mod operator;
pub mod overview;
mod readiness;
pub mod redaction;
pub mod replica_watch;
pub mod reports;
mod run_report;
pub mod spans;
mod workers;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use tokio::sync::{Notify, RwLock, watch};

pub use intake::Rejection;
pub use operator::Operator;
pub use workers::Workers;

use crate::config::ServerConfig;
use crate::forge::{self, Forge};
use crate::model::{Run, User};
use crate::runs::Runs;
use crate::store::Store;

pub struct Service {
    pub config: Arc<ServerConfig>,
    pub store: Store,
    pub runs: Runs,
    pub forges: BTreeMap<String, Connection>,
    pub subjects_due: Notify,
    runs_queued: Notify,
    /// Each run that may write to a state holds a read guard, so a shutdown waits for them by taking the write guard.
    pub writers: Arc<RwLock<()>>,
    pub stopping: watch::Sender<bool>,
    /// Whether a run with an expired lease may be taken over. After start-up or a database outage it is false until the
    /// other replicas have had time to renew their leases.
    trusts_expired_leases: AtomicBool,
    pub metrics: metrics::Metrics,
}

pub struct Connection {
    pub forge: Arc<dyn Forge>,
    /// furrow's own account. The first pass sets it.
    pub bot: OnceLock<User>,
}

impl Service {
    pub fn new(config: ServerConfig, store: Store) -> Result<Arc<Self>> {
        let mut forges = BTreeMap::new();
        for settings in &config.forges {
            let forge =
                forge::connect(settings).with_context(|| format!("cannot set up the forge `{}`", settings.name))?;
            forges.insert(settings.name.clone(), Connection { forge, bot: OnceLock::new() });
        }
        let config = Arc::new(config);
        Ok(Arc::new(Self {
            metrics: metrics::Metrics::new(&config),
            trusts_expired_leases: (!store.is_shared()).into(),
            runs: Runs::new(config.clone(), store.clone()),
            config,
            store,
            forges,
            subjects_due: Notify::new(),
            runs_queued: Notify::new(),
            writers: Arc::default(),
            stopping: watch::Sender::new(false),
        }))
    }

    /// Cancels a run so that it is not started again, as `furrow cancel` does. `false` if it has already ended.
    pub async fn halt(&self, run: &Run) -> Result<bool> {
        let was_active = self.store.halt(run).await?;
        self.wake_loops();
        Ok(was_active)
    }

    /// `None` once the service is stopping.
    pub async fn unless_stopping<T>(&self, wait: impl Future<Output = T>) -> Option<T> {
        let mut stopping = self.stopping.subscribe();
        tokio::select! {
            biased;
            _ = stopping.wait_for(|stopping| *stopping) => None,
            done = wait => Some(done),
        }
    }

    /// Wakes the scheduler and the workers after a write. They also poll, so a missed call only delays them.
    pub fn wake_loops(&self) {
        self.subjects_due.notify_one();
        self.runs_queued.notify_one();
    }
}
