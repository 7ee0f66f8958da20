//! The running service's shared state, and all that it does beside passes: webhooks in and out, the workers, read
//! models, reports, links, metrics and the operator's commands.

pub mod deliveries;
mod intake;
pub mod links;
mod metrics;
mod operator;
pub mod overview;
mod readiness;
pub mod redaction;
pub mod replica_watch;
mod run_report;
pub mod spans;
pub mod whole_report;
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
    /// Each run that may write to a state holds it for reading, so a shutdown can wait for them.
    pub writers: Arc<RwLock<()>>,
    pub stopping: watch::Sender<bool>,
    /// False from the start or an outage of the database until other replicas have had time to renew their leases.
    trusts_lapses: AtomicBool,
    pub metrics: metrics::Metrics,
}

pub struct Connection {
    pub forge: Arc<dyn Forge>,
    /// Known once a pass has asked.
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
        let (config, subjects_due, runs_queued) = (Arc::new(config), Notify::new(), Notify::new());
        Ok(Arc::new(Self {
            metrics: metrics::Metrics::new(&config),
            trusts_lapses: (!store.is_shared()).into(),
            runs: Runs::new(config.clone(), store.clone()),
            config,
            store,
            forges,

            subjects_due,
            runs_queued,
            writers: Arc::default(),
            stopping: watch::Sender::new(false),
        }))
    }

    /// Cancels a run for good, as a writer's `furrow cancel` does. `false` if it has ended.
    pub async fn halt(&self, run: &Run) -> Result<bool> {
        let was_active = self.store.halt(run).await?;
        self.nudge();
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

    /// Shortens the loops' wait after a write. They also poll, so a missed nudge loses nothing.
    pub fn nudge(&self) {
        self.subjects_due.notify_one();
        self.runs_queued.notify_one();
    }
}
