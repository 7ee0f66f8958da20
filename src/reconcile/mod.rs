//! The service's loops: observe, decide, write, publish; run the engine; sweep.
//!
//! A webhook only marks a subject due. A pass reads the truth from the forge and from git, so it is
//! safe to make any number of passes, and to die in the middle of one.

mod branch;
mod conversation;
mod executor;
mod findings;
mod fixes;
mod intake;

mod materials;
mod observe;
mod operator;
mod publish;
mod queue;
mod repository;
mod rights;
mod scheduler;
mod sweep;
mod whole_report;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result};
use tokio::sync::{Notify, RwLock};

pub use intake::Rejection;
pub use operator::Operator;
pub use whole_report::{linked_subject, whole_report};

use crate::config::ServerConfig;
use crate::forge::{self, Forge};
use crate::model::{Digest, RepoKey, User};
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
}

struct Connection {
    forge: Arc<dyn Forge>,
    /// Known once a pass has asked.
    bot: OnceLock<User>,
}

/// The running loops.
pub struct Loops {
    service: Arc<Service>,
    tasks: tokio::task::JoinSet<()>,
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
            config,
            store,
            forges,
            repositories: Mutex::default(),
            subjects_due,
            runs_queued,
            writers: Arc::default(),
        }))
    }

    /// Takes up what an earlier process left, and starts the loops. The store must be ours alone.
    pub async fn start(self: &Arc<Self>) -> Result<Loops> {
        self.store.take_over().await?;
        let mut tasks = tokio::task::JoinSet::new();
        tasks.spawn(scheduler::run(self.clone()));
        tasks.spawn(executor::run(self.clone()));
        tasks.spawn(sweep::run(self.clone()));
        Ok(Loops { service: self.clone(), tasks })
    }

    /// Shortens the loops' wait after a write. They also poll, so a missed nudge loses nothing.
    fn nudge(&self) {
        self.subjects_due.notify_one();
        self.runs_queued.notify_one();
    }
}

impl Loops {
    /// Starts nothing new, and waits for the applies under way. Plans are taken up at the next start.
    pub async fn drain(mut self) {
        self.tasks.shutdown().await;
        drop(self.service.writers.write().await);
    }
}

fn random_seed() -> Result<Digest> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)?;
    Ok(Digest(hex::encode(bytes)))
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}
