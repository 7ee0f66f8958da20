//! A run's log for its page and the API, whether or not the run has ended.

use anyhow::Result;

use super::Service;
use super::redaction::except_names;
use crate::model::Run;
use crate::plan::block_address;

impl Service {
    /// A live log is stored without its own run's secrets. Those of other runs, and any that the server has got since
    /// it began, are hidden here.
    pub async fn log_of(&self, run: &Run) -> Result<String> {
        if !run.is_active() {
            return self.read_run(run).await?.log().await;
        }
        let lines = self.store.progress_of(&run.id).await?.unwrap_or_default().lines;
        let remembered = self.store.secrets(&run.subject.repo, Some(&run.subject)).await?;
        let planned = run.as_apply().into_iter().flat_map(|apply| &apply.objects);
        let mut secrets = except_names(&remembered, planned.map(|object| block_address(&object.address)));
        secrets.merge(&self.config.secrets);
        Ok(secrets.redact(&lines.join("\n")))
    }
}
