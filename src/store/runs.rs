//! The queue of engine runs, and their results.

use anyhow::{Result, ensure};

use super::blobs::{self, Packed};
use super::subjects::{self, Urgency, lease_end};
use super::{Conflict, Store, Tx, environments, now};
use crate::model::{Environment, Period, Purpose, Run, RunId, Task};

const LOGS_KEPT: Period = Period::days(30);

pub struct Claim {
    pub run: Run,
    pub cancelled: bool,
    /// Someone else had it before, and may have started it.
    pub adopted: bool,
}

/// A run with its outcome, and what it produced.
pub struct Finished {
    pub run: Run,
    pub log: String,
    pub plan_json: Option<Vec<u8>>,
    pub bundle: Option<Vec<u8>>,
}

impl Store {
    pub(super) async fn add_run(&self, tx: &mut Tx, run: &Run, by_operator: bool) -> Result<()> {
        // Applies first: the gate's facts age while one waits.
        let priority: i64 = match &run.task {
            task if task.writes() => 0,
            Task::Plan(task) if task.purpose == Purpose::Drift => 3,
            Task::Prove { .. } => 2,
            _ => 1,
        };
        let added = sqlx::query(
            "INSERT INTO runs (id, subject, sequence, address, is_plan, plan, status,
                 priority, created_at, lease_until, by_operator, data)
             VALUES ($1, $2, $3, $4, $5, $6, $7,
                 $8 + $5 * COALESCE((SELECT priority FROM subjects WHERE subject = $2), 0), $9, $10, $11, $12)
             ON CONFLICT DO NOTHING",
        )
        .bind(&run.id.0)
        .bind(run.subject.to_string())
        .bind(run.sequence.cast_signed())
        .bind(&run.address.0)
        .bind(i64::from(run.plan_task().is_some()))
        .bind(run.apply_task().map(|apply| apply.plan.0.clone()))
        .bind(if by_operator { "running" } else { "queued" })
        .bind(priority)
        .bind(now())
        .bind(by_operator.then(lease_end))
        .bind(i64::from(by_operator))
        .bind(self.seal.close("run", run)?)
        .execute(&mut **tx)
        .await?;
        ensure!(added.rows_affected() == 1, Conflict);
        blobs::hold(tx, &run.id.0, run.blobs()).await
    }

    /// Takes a run whose supervisor is gone, or else the next in the queue. Two runs of one
    /// subject on one state share a directory, so they never overlap. Among equals, the subject
    /// with the fewest runs under way goes first.
    pub async fn claim_run(&self) -> Result<Option<Claim>> {
        let claim = sqlx::query_as(
            "UPDATE runs SET status = 'running', lease_until = $2, claims = claims + 1
             WHERE id = (
                 SELECT id FROM runs AS next
                 WHERE (status = 'running' AND lease_until < $1)
                    OR (status = 'queued' AND NOT EXISTS (
                        SELECT 1 FROM runs
                        WHERE status = 'running' AND subject = next.subject AND address = next.address))
                 ORDER BY status DESC, cancelled DESC, priority,
                     (SELECT COUNT(*) FROM runs WHERE status = 'running' AND subject = next.subject),
                     created_at, sequence
                 LIMIT 1)
             RETURNING cancelled, claims + by_operator, data",
        );
        let rows: Vec<(i64, i64, Vec<u8>)> = claim.bind(now()).bind(lease_end()).fetch_all(&self.writer).await?;
        rows.first()
            .map(|(cancelled, claims, data)| {
                Ok(Claim { run: self.seal.open("run", data)?, cancelled: *cancelled == 1, adopted: *claims > 1 })
            })
            .transpose()
    }

    pub async fn renew_run(&self, id: &RunId) -> Result<()> {
        sqlx::query("UPDATE runs SET lease_until = $2 WHERE id = $1")
            .bind(&id.0)
            .bind(lease_end())
            .execute(&self.writer)
            .await?;
        Ok(())
    }

    pub async fn is_cancelled(&self, id: &RunId) -> Result<bool> {
        let select = sqlx::query_scalar("SELECT cancelled FROM runs WHERE id = $1").bind(&id.0);
        Ok(select.fetch_optional(&self.readers).await? == Some(1_i64))
    }

    /// Stores a result, once, together with what it does to the environment. `transition` returns
    /// `None` to drop the record.
    pub async fn finish_run(
        &self,
        finished: Finished,
        transition: impl FnOnce(Environment) -> Option<Environment>,
    ) -> Result<()> {
        let Finished { run, log, plan_json, bundle } = finished;
        let mut packed: Vec<Packed> = vec![self.pack(run.id.log(), log.into_bytes(), Some(LOGS_KEPT)).await?];
        for (id, bytes) in [(run.id.plan_json(), plan_json), (run.id.bundle(), bundle)] {
            if let Some(bytes) = bytes {
                packed.push(self.pack(id, bytes, None).await?);
            }
        }
        let mut tx = self.write().await?;
        let update = sqlx::query(
            "UPDATE runs SET status = 'finished', lease_until = NULL, data = $2 WHERE id = $1 AND status = 'running'",
        );
        if update.bind(&run.id.0).bind(self.seal.close("run", &run)?).execute(&mut *tx).await?.rows_affected() == 0 {
            return Ok(());
        }
        for blob in packed {
            blob.insert(&mut tx).await?;
        }
        if let Some(before) = self.environment_in(&mut tx, &run.address).await? {
            match transition(before.clone()) {
                None => self.drop_record(&mut tx, &before).await?,
                Some(after) if after != before => self.save_environment(&mut tx, &after).await?,
                Some(_) => {}
            }
        }
        if run.task.writes() {
            environments::wake_concerned(&mut tx, &run.subject.repo, &run.address).await?;
        }
        // A report waits for all its plans, so only the last of them is worth a pass.
        let others = sqlx::query(
            "SELECT id FROM runs WHERE subject = $1 AND is_plan = 1 AND status IN ('queued', 'running') LIMIT 1",
        );
        if run.plan_task().is_none() || others.bind(run.subject.to_string()).fetch_optional(&mut *tx).await?.is_none() {
            subjects::wake(&mut tx, &run.subject, Urgency::Idle).await?;
        }
        Ok(tx.commit().await?)
    }
}
