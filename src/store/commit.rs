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
            self.drop_record(tx, environment).await?;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Address, PullNumber, RepoId, RepoKey, Topic};

    async fn leased(store: &Store, number: u64) -> Lease {
        let repo = RepoKey { forge: "forge".into(), id: RepoId(1) };
        store.accept(&repo.subject(Topic::Pull(PullNumber(number))), "acme/infra", None).await.unwrap();
        store.claim_subject().await.unwrap().unwrap()
    }

    #[tokio::test]
    async fn a_pass_that_lost_its_lease_writes_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(dir.path(), None).await.unwrap();
        let lost = leased(&store, 1).await;
        assert!(store.claim_subject().await.unwrap().is_none());
        store.take_over().await.unwrap();
        let held = store.claim_subject().await.unwrap().unwrap();

        let writes = Writes { memory: Some(Memory { runs_made: 7, ..Memory::default() }), ..Writes::default() };
        assert!(store.commit(&lost, &Index::default(), &writes).await.unwrap_err().is::<Conflict>());
        assert_eq!(store.memory(&held.subject).await.unwrap().runs_made, 0);
        store.commit(&held, &Index::default(), &writes).await.unwrap();
        assert_eq!(store.memory(&held.subject).await.unwrap().runs_made, 7);
    }

    #[tokio::test]
    async fn locks_are_taken_all_together_or_not_at_all() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(dir.path(), None).await.unwrap();
        let taking = |number, names: &[&str]| {
            let locks_taken = names.iter().map(|name| (Address((*name).into()), PullNumber(number))).collect();
            Writes { locks_taken, ..Writes::default() }
        };
        let (one, two) = (leased(&store, 1).await, leased(&store, 2).await);
        store.commit(&one, &Index::default(), &taking(1, &["b"])).await.unwrap();
        assert!(store.commit(&two, &Index::default(), &taking(2, &["a", "b"])).await.unwrap_err().is::<Conflict>());
        let (records, _) = store.records(&two.subject).await.unwrap();
        assert_eq!(records.locks, [(Address("b".into()), PullNumber(1))].into());
    }

    #[tokio::test]
    async fn a_wake_during_a_pass_earns_another() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(dir.path(), None).await.unwrap();
        let lease = leased(&store, 1).await;
        store.wake(std::slice::from_ref(&lease.subject), Urgency::Prompt).await.unwrap();
        store.release(&lease, None, 0).await.unwrap();
        let again = store.claim_subject().await.unwrap().unwrap();
        store.release(&again, None, 0).await.unwrap();
        assert!(store.claim_subject().await.unwrap().is_none());
    }
}
