//! Runs as Kubernetes Jobs: the executor that makes and follows one, and the answers to its pod.

mod cluster;
pub(super) mod diagnosis;
mod executor;
pub(super) mod manifest;
mod providers;
mod result;
mod session;

use std::path::Path;

use anyhow::Result;

pub use cluster::Cluster;
pub use executor::JobExecutor;
pub use providers::{ProviderEntry, SharedProvider};
pub use session::PodSession;

use super::Runs;
use crate::identity::Phase;
use crate::model::RunId;
use manifest::JobSpec;

impl Runs {
    /// Deletes the Jobs that have been closed: one run's, or all that a replica has left behind.
    pub async fn remove_jobs(&self, run: Option<&RunId>) -> Result<()> {
        let Some(cluster) = &self.cluster else { return Ok(()) };
        let mut failure = Ok(());
        for (namespace, name) in self.store.closed_jobs(run).await? {
            match cluster.delete(&namespace, &name).await {
                Ok(()) => self.store.forget_job(&name).await?,
                Err(error) if cluster::may_pass(&error) => return Err(error),
                // Such as one in a namespace that furrow has left. The others must still go.
                Err(error) => failure = Err(error),
            }
        }
        failure
    }
}

impl Cluster {
    /// Whether the cluster would take a run's Job, and allows furrow's other calls. It changes nothing.
    pub async fn check(&self, data_dir: &Path) -> Result<()> {
        let (name, time_limit) = ("furrow-check", self.settings.start_timeout.duration());
        let job = JobSpec {
            name,
            run: name,
            repository: "",
            project: "",
            phase: Phase::Plan,
            writes: false,
            time_limit,
            service_account: None,
            data_dir,
        };
        self.rehearse(name, &manifest::job(&self.settings, &job)).await
    }
}
