//! The service's side of a run: what it is given, where it is executed, and how its result is stored.
//!
//! A run needs only the store, so it still works after its branch has moved or been deleted.

mod credentials;
mod delete_state;
mod executor;
mod findings;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod handle;
mod kubernetes;
mod late;
mod live_log;
mod local;
mod module_proxy;
mod outline;
mod progress;
mod secrets;
mod supervisor;

use std::sync::Arc;

pub use kubernetes::{Cluster, PodSession, ProviderEntry, SharedProvider};
pub use secrets::{known_secrets, stored_plan};

use crate::config::ServerConfig;
use crate::store::Store;

#[derive(Clone)]
pub struct Runs {
    pub config: Arc<ServerConfig>,
    pub store: Store,
    /// Set if runs are Jobs.
    pub cluster: Option<Arc<Cluster>>,
}

impl Runs {
    pub fn new(config: Arc<ServerConfig>, store: Store) -> Self {
        Self { cluster: config.kubernetes.clone().map(Cluster::new).map(Arc::new), config, store }
    }
}
