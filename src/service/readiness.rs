//! The readiness probe. A forge outage does not fail it, since that affects every replica alike.

use std::time::Duration;

use anyhow::{Context, Result};

use super::Service;
use crate::runner::check_space;

/// Below the timeouts that probes and scrapes commonly have.
const PROBE_WITHIN: Duration = Duration::from_secs(3);

impl Service {
    pub async fn why_not_ready(&self) -> Option<&'static str> {
        if *self.stopping.borrow() {
            return Some("it is stopping");
        }
        if check_space(&self.config.data_dir).is_err() {
            return Some("the disk under data_dir is full");
        }
        promptly(self.store.ping()).await.err().map(|_| "the store does not answer")
    }
}

pub async fn promptly(query: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::time::timeout(PROBE_WITHIN, query).await.context("the store did not answer")?
}
