//! The outbox of comments, and the commit statuses that are desired and posted.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::model::{CommitStatus, Message, Sha, StatusValue, Subject};
use crate::store::database::Flush;
use crate::store::{Conflict, Lease, Store, Tx, now};

/// Only pull requests that share a commit ever wait for each other.
const TURN_POLL: Duration = Duration::from_millis(50);

impl Store {
    pub(super) async fn queue_messages(&self, tx: &mut Tx, subject: &Subject, messages: &[Message]) -> Result<()> {
        let at = now();
        for (position, message) in (0_i64..).zip(messages) {
            sqlx::query(
                "INSERT INTO messages (subject, key, created_at, position, data)
                 VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
            )
            .bind(subject.to_string())
            .bind(&message.key)
            .bind(at)
            .bind(position)
            .bind(self.seal.close("message", message)?)
            .execute(&mut **tx)
            .await?;
        }
        Ok(())
    }

    /// Oldest first.
    pub async fn unsent(&self, subject: &Subject) -> Result<Vec<Message>> {
        let select = sqlx::query_scalar(
            "SELECT data FROM messages WHERE subject = $1 AND data IS NOT NULL ORDER BY created_at, position",
        );
        let rows: Vec<Vec<u8>> = select.bind(subject.to_string()).fetch_all(&self.readers).await?;
        rows.iter().map(|data| self.seal.open("message", data)).collect()
    }

    pub async fn mark_sent(&self, subject: &Subject, message: &Message) -> Result<()> {
        let update = sqlx::query("UPDATE messages SET data = NULL WHERE subject = $1 AND key = $2");
        self.execute(update.bind(subject.to_string()).bind(&message.key)).await
    }

    /// Waits until no other pass, on any replica, is setting statuses on `head` or on a commit where this subject has
    /// set some. Other passes then wait until this one ends.
    pub async fn take_status_turn(&self, lease: &Lease, head: &Sha) -> Result<()> {
        let key = lease.subject.to_string();
        loop {
            let mut tx = self.write([&lease.subject.repo], Flush::Later).await?;
            let rival = sqlx::query(
                "SELECT subject FROM subjects AS other
                 WHERE lease_until >= (SELECT now FROM clock) AND repo = $2 AND subject <> $1 AND posting_on IS NOT NULL
                     AND NOT EXISTS (SELECT 1 FROM subjects WHERE subject = $1 AND posting_on = $3)
                     AND (posting_on = $3 OR posting_on IN (SELECT commit_id FROM posted_statuses WHERE subject = $1)
                         OR $3 IN (SELECT commit_id FROM posted_statuses WHERE subject = other.subject))",
            );
            let rival = rival.bind(&key).bind(lease.subject.repo.to_string()).bind(head.as_str());
            if rival.fetch_all(&mut *tx).await?.is_empty() {
                let take = sqlx::query("UPDATE subjects SET posting_on = $3 WHERE subject = $1 AND fence = $2");
                let taken = take.bind(&key).bind(lease.fence).bind(head.as_str()).execute(&mut *tx).await?;
                ensure!(taken.rows_affected() == 1, Conflict);
                return Ok(tx.commit().await?);
            }
            tx.rollback().await?;
            tokio::time::sleep(TURN_POLL).await;
        }
    }

    /// Replaces a pull request's desired statuses.
    pub async fn want_statuses(&self, subject: &Subject, wanted: &[CommitStatus]) -> Result<()> {
        let mut tx = self.write([&subject.repo], Flush::Later).await?;
        let delete = sqlx::query("DELETE FROM wanted_statuses WHERE subject = $1");
        delete.bind(subject.to_string()).execute(&mut *tx).await?;
        for status in wanted {
            let insert =
                "INSERT INTO wanted_statuses (subject, repo, commit_id, context, signal) VALUES ($1, $2, $3, $4, $5)";
            put(&mut tx, insert, subject, status).await?;
        }
        Ok(tx.commit().await?)
    }

    /// The desired statuses of all open pull requests on `head`, and on the commits where `subject` has posted.
    pub async fn wanted_statuses(&self, subject: &Subject, head: &Sha) -> Result<Vec<CommitStatus>> {
        let select = "SELECT commit_id, context, signal FROM wanted_statuses
                      WHERE repo = $2 AND (commit_id = $3
                       OR commit_id IN (SELECT commit_id FROM posted_statuses WHERE subject = $1))";
        self.statuses(select, subject, head).await
    }

    /// The posted statuses on `head`, and those on any commit that `subject` was the last to post.
    pub async fn posted_statuses(&self, subject: &Subject, head: &Sha) -> Result<Vec<CommitStatus>> {
        let select = "SELECT commit_id, context, signal FROM posted_statuses
                      WHERE subject = $1 OR (repo = $2 AND commit_id = $3)";
        self.statuses(select, subject, head).await
    }

    /// Call it before posting a status: if the forge's answer is lost, either value may be showing.
    pub async fn mark_unconfirmed(&self, subject: &Subject, (commit, context, _): &CommitStatus) -> Result<()> {
        self.mark_posted(subject, &(commit.clone(), context.clone(), StatusValue::UNCONFIRMED)).await
    }

    /// Makes the subject's next pass post its statuses again.
    pub(in crate::store) async fn unconfirm_statuses(&self, subject: &Subject) -> Result<()> {
        let mut tx = self.write([&subject.repo], Flush::Later).await?;
        let update = sqlx::query(
            "UPDATE posted_statuses SET signal = $2 WHERE (repo, commit_id, context)
                 IN (SELECT repo, commit_id, context FROM wanted_statuses WHERE subject = $1)",
        );
        update
            .bind(subject.to_string())
            .bind(serde_json::to_string(&StatusValue::UNCONFIRMED)?)
            .execute(&mut *tx)
            .await?;
        Ok(tx.commit().await?)
    }

    pub async fn mark_posted(&self, subject: &Subject, status: &CommitStatus) -> Result<()> {
        let mut tx = self.write([&subject.repo], Flush::Later).await?;
        let upsert =
            "INSERT INTO posted_statuses (subject, repo, commit_id, context, signal) VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (repo, commit_id, context) DO UPDATE SET subject = excluded.subject, signal = excluded.signal";
        put(&mut tx, upsert, subject, status).await?;
        Ok(tx.commit().await?)
    }

    async fn statuses(&self, select: &'static str, subject: &Subject, head: &Sha) -> Result<Vec<CommitStatus>> {
        let query = sqlx::query_as(select).bind(subject.to_string()).bind(subject.repo.to_string()).bind(head.as_str());
        let rows: Vec<(String, String, String)> = query.fetch_all(&self.readers).await?;
        rows.into_iter()
            .map(|(commit, context, signal)| Ok((commit.parse()?, context, serde_json::from_str(&signal)?)))
            .collect()
    }
}

async fn put(
    tx: &mut Tx,
    statement: &'static str,
    subject: &Subject,
    (commit, context, signal): &CommitStatus,
) -> Result<()> {
    sqlx::query(statement)
        .bind(subject.to_string())
        .bind(subject.repo.to_string())
        .bind(commit.as_str())
        .bind(context)
        .bind(serde_json::to_string(signal)?)
        .execute(&mut **tx)
        .await?;
    Ok(())
}
