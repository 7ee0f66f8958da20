//! Writes a decision, whole or not at all.
//!
//! One transaction checks the lease, consumes the commands, takes the locks, creates the runs and
//! queues what is to be posted. If anything that the decision rested on has changed, it fails with
//! [`Conflict`] and the pass is made again.

use anyhow::{Result, ensure};

use super::subjects::{self, Urgency};
use super::{Lease, Store, Tx, blobs, environments, now};
use crate::model::{AuditEntry, Memory, Stage, Subject, Writes};

#[derive(Debug, thiserror::Error)]
#[error("the store changed while this was being decided")]
pub struct Conflict;

/// What webhooks and other subjects find a subject by.
#[derive(Debug, Default)]
pub struct Index {
    pub open: bool,
    pub blocked: bool,
    pub base_branch: Option<String>,
    pub head_branch: Option<String>,
}

impl Store {
    pub async fn commit(&self, lease: &Lease, index: &Index, writes: &Writes) -> Result<()> {
        let mut tx = self.write().await?;
        // What blocks it may have gone before it was marked as blocked, so that earns one more pass.
        let held = sqlx::query(
            "UPDATE subjects SET is_open = $3, base_branch = $4, head_branch = $5, is_blocked = $6,
                 due_at = CASE WHEN is_blocked < $6 THEN $7 ELSE due_at END
             WHERE subject = $1 AND fence = $2",
        )
        .bind(lease.subject.to_string())
        .bind(lease.fence)
        .bind(i64::from(index.open))
        .bind(index.base_branch.clone())
        .bind(index.head_branch.clone())
        .bind(i64::from(index.blocked))
        .bind(now())
        .execute(&mut *tx)
        .await?;
        ensure!(held.rows_affected() == 1, Conflict);
        if let Some(memory) = &writes.memory {
            self.save_memory(&mut tx, lease, memory).await?;
        }
        self.save(&mut tx, &lease.subject, writes, false).await?;
        Ok(tx.commit().await?)
    }

    /// Commits an operator's decision. Its runs are the caller's to carry out.
    pub async fn commit_for_operator(&self, subject: &Subject, writes: &Writes) -> Result<()> {
        let mut tx = self.write().await?;
        for run in &writes.runs {
            let beside = sqlx::query("SELECT id FROM runs WHERE status = 'running' AND subject = $1 AND address = $2");
            ensure!(
                beside.bind(subject.to_string()).bind(&run.address.0).fetch_optional(&mut *tx).await?.is_none(),
                Conflict
            );
        }
        self.save(&mut tx, subject, writes, true).await?;
        Ok(tx.commit().await?)
    }

    pub async fn remember(&self, lease: &Lease, memory: &Memory) -> Result<()> {
        let mut tx = self.write().await?;
        self.save_memory(&mut tx, lease, memory).await?;
        Ok(tx.commit().await?)
    }

    async fn save_memory(&self, tx: &mut Tx, lease: &Lease, memory: &Memory) -> Result<()> {
        let held = sqlx::query("UPDATE subjects SET memory = $3, issue = $4 WHERE subject = $1 AND fence = $2")
            .bind(lease.subject.to_string())
            .bind(lease.fence)
            .bind(self.seal.close("memory", memory)?)
            .bind(memory.issue.map(|issue| issue.0.cast_signed()))
            .execute(&mut **tx)
            .await?;
        ensure!(held.rows_affected() == 1, Conflict);
        Ok(())
    }

    async fn save(&self, tx: &mut Tx, subject: &Subject, writes: &Writes, by_operator: bool) -> Result<()> {
        for environment in &writes.environments {
            self.save_environment(tx, environment).await?;
        }
        for environment in &writes.dropped {
            environments::drop_record(tx, environment).await?;
        }
        if let Some(cap) = writes.cap {
            let count = sqlx::query_scalar("SELECT COUNT(*) FROM environments WHERE repo = $1 AND counted = 1");
            let live: i64 = count.bind(subject.repo.to_string()).fetch_one(&mut **tx).await?;
            ensure!(usize::try_from(live)? <= cap, Conflict);
        }
        save_locks(tx, subject, writes).await?;
        for run in &writes.runs {
            self.add_run(tx, run, by_operator).await?;
        }
        for id in &writes.cancelled {
            sqlx::query("UPDATE runs SET cancelled = 1 WHERE id = $1").bind(&id.0).execute(&mut **tx).await?;
        }
        for id in &writes.withdrawn {
            sqlx::query("UPDATE runs SET cancelled = 1 WHERE id = $1 AND status = 'queued'")
                .bind(&id.0)
                .execute(&mut **tx)
                .await?;
        }
        for id in &writes.retired {
            sqlx::query("UPDATE runs SET retired = 1 WHERE id = $1").bind(&id.0).execute(&mut **tx).await?;
            blobs::hold(tx, &id.0, []).await?;
        }
        for order in &writes.orders {
            sqlx::query(
                "INSERT INTO orders (subject, comment, created_at, answered, data) VALUES ($1, $2, $3, $4, $5)
                 ON CONFLICT (subject, comment) DO UPDATE SET answered = excluded.answered, data = excluded.data",
            )
            .bind(subject.to_string())
            .bind(order.id.0.cast_signed())
            .bind(now())
            .bind(i64::from(order.stage == Stage::Answered))
            .bind(self.seal.close("order", order)?)
            .execute(&mut **tx)
            .await?;
        }
        self.queue_messages(tx, subject, &writes.messages).await?;
        for entry in &writes.audit {
            audit(tx, subject, entry).await?;
        }
        for topic in &writes.wake {
            subjects::wake(tx, &subject.repo.subject(topic.clone()), Urgency::Prompt).await?;
        }
        Ok(())
    }
}

async fn save_locks(tx: &mut Tx, subject: &Subject, writes: &Writes) -> Result<()> {
    for address in &writes.locks_freed {
        sqlx::query("DELETE FROM locks WHERE address = $1").bind(&address.0).execute(&mut **tx).await?;
        environments::wake_concerned(tx, &subject.repo, address).await?;
    }
    for (address, pull) in &writes.locks_taken {
        let taken = sqlx::query(
            "INSERT INTO locks (address, repo, pull, since) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
        )
        .bind(&address.0)
        .bind(subject.repo.to_string())
        .bind(pull.0.cast_signed())
        .bind(now())
        .execute(&mut **tx)
        .await?;
        ensure!(taken.rows_affected() == 1, Conflict);
    }
    Ok(())
}

async fn audit(tx: &mut Tx, subject: &Subject, entry: &AuditEntry) -> Result<()> {
    sqlx::query(
        "INSERT INTO audit (key, at, subject, actor, action, project, address, plan_id, commit_id, refusal)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT DO NOTHING",
    )
    .bind(&entry.key.0)
    .bind(now())
    .bind(subject.to_string())
    .bind(entry.actor.to_string())
    .bind(entry.action)
    .bind(entry.project.clone())
    .bind(entry.address.as_ref().map(ToString::to_string))
    .bind(entry.plan_id.as_ref().map(ToString::to_string))
    .bind(entry.commit.as_ref().map(ToString::to_string))
    .bind(entry.refusal.clone())
    .execute(&mut **tx)
    .await?;
    Ok(())
}
