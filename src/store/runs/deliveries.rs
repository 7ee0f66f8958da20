//! The outbox of outgoing webhooks. Each is queued in the transaction that stores its run's result.

use std::time::Duration;

use anyhow::Result;

use crate::config::ServerConfig;
use crate::model::{Run, RunId};
use crate::store::database::skipping_locked;
use crate::store::sql::sql;
use crate::store::{LEASE_MS, Store, Tx, milliseconds};

/// An outgoing webhook that this replica has leased.
pub struct Delivery {
    pub receiver: String,
    pub run: RunId,
    /// Including this attempt.
    pub attempts: u32,
    pub age: Duration,
}

impl Store {
    /// The same store, queueing for the receivers of another server file.
    pub fn with_receivers_of(&self, config: &ServerConfig) -> Self {
        Self { receivers: config.receivers.clone(), ..self.clone() }
    }

    pub(super) async fn queue_deliveries(&self, tx: &mut Tx, run: &Run) -> Result<()> {
        if self.receivers.is_empty() {
            return Ok(());
        }
        let select = sql("SELECT path FROM repos WHERE repo = $1", &[&run.subject.repo]);
        let path: String = select.value(&mut **tx).await?.unwrap_or_default();
        for receiver in self.receivers.iter().filter(|receiver| receiver.wants(run, &path)) {
            let insert =
                "INSERT INTO deliveries (receiver, run, created_at, due_at) SELECT $1, $2, now, now FROM clock";
            sql(insert, &[&receiver.name, &run.id.0]).run(tx).await?;
        }
        Ok(())
    }

    /// Of those that are due it takes the oldest, so that a chat keeps its order after a rate limit.
    pub async fn claim_delivery(&self, receiver: &str) -> Result<Option<Delivery>> {
        let claim = skipping_locked!(
            self,
            "UPDATE deliveries SET due_at = (SELECT now FROM clock) + $2, attempts = attempts + 1
             WHERE receiver = $1 AND run = (
                 SELECT run FROM deliveries AS candidate WHERE receiver = $1 AND due_at <= (SELECT now FROM clock)
                 ORDER BY created_at LIMIT 1",
            ") RETURNING run, attempts, due_at - $2 - created_at",
        );
        let row: Option<(String, i64, i64)> = self.claim(sql(claim, &[&receiver, &LEASE_MS])).await?;
        let Some((run, attempts, age)) = row else { return Ok(None) };
        let age = Duration::from_millis(age.max(0).cast_unsigned());
        Ok(Some(Delivery { receiver: receiver.to_owned(), run: RunId(run), attempts: attempts.try_into()?, age }))
    }

    /// Schedules a retry after `again`, or without it removes the delivery.
    pub async fn settle_delivery(&self, delivery: &Delivery, again: Option<Duration>) -> Result<()> {
        let statement = match again {
            Some(_) => "UPDATE deliveries SET due_at = (SELECT now FROM clock) + $3 WHERE receiver = $1 AND run = $2",
            None => "DELETE FROM deliveries WHERE receiver = $1 AND run = $2",
        };
        self.execute(sql(statement, &[&delivery.receiver, &delivery.run.0, &again.map_or(0, milliseconds)])).await
    }

    /// Drops deliveries that are this long overdue, which means that no replica is configured with their receiver.
    pub async fn drop_unclaimed_deliveries(&self, overdue: Duration) -> Result<()> {
        let delete = "DELETE FROM deliveries WHERE due_at < (SELECT now FROM clock) - $1";
        self.execute(sql(delete, &[&milliseconds(overdue)])).await
    }
}
