//! A cancel from the dashboard or the API.

use anyhow::Result;

use super::Service;
use crate::model::Run;

impl Service {
    /// `false` if the run has ended. Like a writer's `furrow cancel`, it is not made again unasked.
    pub async fn halt(&self, run: &Run) -> Result<bool> {
        let was_active = self.store.halt(run).await?;
        self.nudge();
        Ok(was_active)
    }
}
