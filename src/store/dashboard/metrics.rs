//! Counts and ages of queued work, for the metrics and the readiness check.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::store::Store;
use crate::store::sql::sql;

pub struct QueueStats {
    pub queued: u64,
    pub running: u64,
    /// Running runs whose replica is unreachable.
    pub unreachable: u64,
    /// The age of the oldest queued run.
    pub queue_age: Duration,
    /// Subjects that wait for a pass.
    pub due: u64,
    pub due_age: Duration,
    /// Subjects whose last pass failed.
    pub failing: u64,
    pub locks: u64,
    pub deliveries: u64,
}

/// In the order of the fields of [`QueueStats`].
type Numbers = (i64, i64, i64, i64, i64, i64, i64, i64, i64);

impl Store {
    pub async fn tally(&self) -> Result<QueueStats> {
        let select = "SELECT (SELECT COUNT(*) FROM runs WHERE status = 'queued'),
                 (SELECT COUNT(*) FROM runs WHERE status = 'running'),
                 (SELECT COUNT(*) FROM runs WHERE status = 'running' AND silent = 1),
                 COALESCE(now - (SELECT MIN(created_at) FROM runs WHERE status = 'queued'), 0),
                 (SELECT COUNT(*) FROM subjects WHERE due_at <= now),
                 COALESCE(now - (SELECT MIN(due_at) FROM subjects), 0),
                 (SELECT COUNT(*) FROM subjects WHERE failures > 0),
                 (SELECT COUNT(*) FROM locks),
                 (SELECT COUNT(*) FROM deliveries)
             FROM clock";
        let row: Option<Numbers> = sql(select, &[]).rows(&self.readers).await?.pop();
        let [queued, running, unreachable, queue_age, due, due_age, failing, locks, deliveries] =
            <[i64; 9]>::from(row.context("the store has no clock")?).map(|number| number.max(0).cast_unsigned());
        let [queue_age, due_age] = [queue_age, due_age].map(Duration::from_millis);
        Ok(QueueStats { queued, running, unreachable, queue_age, due, due_age, failing, locks, deliveries })
    }

    pub async fn ping(&self) -> Result<()> {
        let version: Option<i64> = sql("SELECT version FROM store", &[]).value(&self.readers).await?;
        version.map(drop).context("the store has no format")
    }
}
