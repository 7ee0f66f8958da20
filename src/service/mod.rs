//! The running service's shared state, and everything that it does apart from passes: incoming and outgoing webhooks,
//! the workers, read models, reports, links, metrics and the operator's commands.

mod access;
pub mod deliveries;
mod intake;
pub mod links;
mod live_log;
mod metrics;
mod operator;
pub mod overview;
mod readiness;
pub mod redaction;
mod reload;
pub mod replica_watch;
pub mod reports;
mod run_report;
pub mod search;
mod slack;
pub mod spans;
mod workers;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use tokio::sync::{Notify, RwLock, watch};

pub use access::{Unanswered, Viewer};
pub use intake::Rejection;
pub use operator::Operator;
pub use reload::Reloader;
pub use workers::Workers;

use crate::config::{ForgeConfig, ServerConfig};
use crate::forge::{self, Forge};
use crate::model::{Run, User};
use crate::runs::Runs;
use crate::store::Store;

/// The service under one version of its settings. Each pass, run and request takes the current one from [`Reloader`]
/// at its start and keeps it, so a reload changes nothing that is under way.
pub struct Service {
    pub config: Arc<ServerConfig>,
    pub store: Store,
    pub runs: Runs,
    pub forges: BTreeMap<String, Arc<Connection>>,
    readers: access::Readers,
    shared: Arc<Shared>,
}

/// What outlasts a reload.
pub struct Shared {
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

impl Deref for Service {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

impl Service {
    pub fn new(config: ServerConfig, store: Store) -> Result<Self> {
        let shared = Shared {
            metrics: metrics::Metrics::new(),
            trusts_expired_leases: (!store.is_shared()).into(),
            runs_queued: Notify::new(),
            writers: Arc::default(),
            stopping: watch::Sender::new(false),
        };
        Self::assemble(config, store, Arc::new(shared), |_| None)
    }

    /// The same service under other settings. A forge whose table is unchanged keeps its client, with its caches and
    /// what it knows of its rate limit.
    fn with_config(&self, config: ServerConfig) -> Result<Self> {
        let config = config.replacing(&self.config)?;
        let store = self.store.with_receivers_of(&config);
        Self::assemble(config, store, self.shared.clone(), |settings| {
            let is_unchanged = self.config.forges.iter().any(|old| old.is_same(settings));
            self.forges.get(&settings.name).filter(|_| is_unchanged).cloned()
        })
    }

    fn assemble(
        config: ServerConfig,
        store: Store,
        shared: Arc<Shared>,
        existing: impl Fn(&ForgeConfig) -> Option<Arc<Connection>>,
    ) -> Result<Self> {
        let mut forges = BTreeMap::new();
        for settings in &config.forges {
            let connect = || forge::connect(settings).map(|forge| Arc::new(Connection { forge, bot: OnceLock::new() }));
            let connection = existing(settings).map_or_else(connect, Ok);
            let name = &settings.name;
            forges.insert(name.clone(), connection.with_context(|| format!("cannot set up the forge `{name}`"))?);
        }
        shared.metrics.start_counters(&config);
        let config = Arc::new(config);
        Ok(Self {
            runs: Runs::new(config.clone(), store.clone()),
            config,
            store,
            forges,
            readers: Default::default(),
            shared,
        })
    }

    /// Cancels a run so that it is not started again, as `furrow cancel` does. `false` if it has already ended.
    pub async fn halt(&self, run: &Run, by: Option<&User>) -> Result<bool> {
        let was_active = self.store.halt(run, by).await?;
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
        self.store.subjects_due.notify_one();
        self.runs_queued.notify_one();
    }
}
