//! The outbox of comments, and the commit statuses that are desired and posted.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use crate::model::{CommitStatus, Message, Sha, StatusValue, Subject};
use crate::store::database::Flush;
use crate::store::sql::{Sql, sql};
use crate::store::{Lease, Store, Tx, now, timestamp};

/// Only pull requests that share a commit ever wait for each other.
const TURN_POLL: Duration = Duration::from_millis(50);

impl Store {
    pub(super) async fn queue_messages(&self, tx: &mut Tx, subject: &Subject, messages: &[Message]) -> Result<()> {
        let at = now();
        for (position, message) in (0_i64..).zip(messages) {
            let insert = "INSERT INTO messages (subject, key, created_at, position, data)
                 VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
            let data = self.seal.close("message", message)?;
            sql(insert, &[subject, &message.key, &at, &position, &data]).run(tx).await?;
        }
        Ok(())
    }

    /// Oldest first.
    pub async fn unsent(&self, subject: &Subject) -> Result<Vec<Message>> {
        let select = "SELECT data FROM messages WHERE subject = $1 AND data IS NOT NULL ORDER BY created_at, position";
        let rows: Vec<Vec<u8>> = sql(select, &[subject]).values(&self.readers).await?;
        rows.iter().map(|data| self.seal.open("message", data)).collect()
    }

    /// Whether the subject has nothing to post, `messages` included.
    pub async fn has_posted(&self, subject: &Subject, messages: &[Message]) -> Result<bool> {
        let select = "SELECT key, CASE WHEN data IS NULL THEN 1 ELSE 0 END FROM messages WHERE subject = $1";
        let known: Vec<(String, i64)> = sql(select, &[subject]).rows(&self.readers).await?;
        let is_known = |message: &Message| known.iter().any(|(key, _)| *key == message.key);
        Ok(known.iter().all(|(_, is_sent)| *is_sent == 1) && messages.iter().all(is_known))
    }

    pub async fn mark_sent(&self, subject: &Subject, message: &Message) -> Result<()> {
        let update = "UPDATE messages SET data = NULL WHERE subject = $1 AND key = $2";
        self.execute(sql(update, &[subject, &message.key])).await
    }

    /// Waits until no other pass, on any replica, is setting statuses on `head` or on a commit where this subject has
    /// set some. Other passes then wait until this one ends.
    pub async fn take_status_turn(&self, lease: &Lease, head: &Sha) -> Result<()> {
        loop {
            let mut tx = self.write([&lease.subject.repo], Flush::Later).await?;
            let rival = "SELECT subject FROM subjects AS other
                 WHERE lease_until >= (SELECT now FROM clock) AND repo = $2 AND subject <> $1 AND posting_on IS NOT NULL
                     AND NOT EXISTS (SELECT 1 FROM subjects WHERE subject = $1 AND posting_on = $3)
                     AND (posting_on = $3 OR posting_on IN (SELECT commit_id FROM posted_statuses WHERE subject = $1)
                         OR $3 IN (SELECT commit_id FROM posted_statuses WHERE subject = other.subject))";
            if !sql(rival, &[&lease.subject, &lease.subject.repo, &head.as_str()]).exists(&mut *tx).await? {
                let take = "UPDATE subjects SET posting_on = $3 WHERE subject = $1 AND fence = $2";
                sql(take, &[&lease.subject, &lease.fence, &head.as_str()]).must_change(&mut tx).await?;
                return Ok(tx.commit().await?);
            }
            tx.rollback().await?;
            tokio::time::sleep(TURN_POLL).await;
        }
    }

    /// Replaces a pull request's desired statuses.
    pub async fn want_statuses(&self, subject: &Subject, wanted: &[CommitStatus]) -> Result<()> {
        let mut tx = self.write([&subject.repo], Flush::Later).await?;
        let delete = "DELETE FROM wanted_statuses WHERE subject = $1";
        sql(delete, &[subject]).run(&mut tx).await?;
        for status in wanted {
            let insert =
                "INSERT INTO wanted_statuses (subject, repo, commit_id, context, signal) VALUES ($1, $2, $3, $4, $5)";
            put(insert, subject, status)?.run(&mut tx).await?;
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

    /// Has a subject's statuses posted again once `at` has come: those on one commit, or all of them.
    pub async fn repost_statuses(&self, subject: &Subject, commit: Option<&Sha>, at: Timestamp) -> Result<()> {
        let mut tx = self.write([&subject.repo], Flush::Later).await?;
        let update = "UPDATE posted_statuses SET repost_at = $4
             WHERE repo = $2 AND (commit_id = $3 OR ($3 = '' AND (subject = $1
                 OR commit_id IN (SELECT commit_id FROM wanted_statuses WHERE subject = $1))))
                 AND (repost_at IS NULL OR repost_at < $4)";
        let commit = commit.map_or("", Sha::as_str);
        sql(update, &[subject, &subject.repo, &commit, &at.as_millisecond()]).run(&mut tx).await?;
        Ok(tx.commit().await?)
    }

    /// When each of those that [`Self::posted_statuses`] lists is to be posted again, if it is.
    pub async fn reposts(&self, subject: &Subject, head: &Sha) -> Result<Vec<(Sha, String, Timestamp)>> {
        let select = "SELECT commit_id, context, repost_at FROM posted_statuses
                      WHERE (subject = $1 OR (repo = $2 AND commit_id = $3)) AND repost_at IS NOT NULL";
        let rows: Vec<(String, String, i64)> =
            sql(select, &[subject, &subject.repo, &head.as_str()]).rows(&self.readers).await?;
        rows.into_iter().map(|(commit, context, at)| Ok((commit.parse()?, context, timestamp(at)))).collect()
    }

    /// Call it for a repost that was due at `at`. One that has been put off since then stays.
    pub async fn mark_reposted(
        &self,
        subject: &Subject,
        (commit, context, at): &(Sha, String, Timestamp),
    ) -> Result<()> {
        let update = "UPDATE posted_statuses SET repost_at = NULL
             WHERE repo = $1 AND commit_id = $2 AND context = $3 AND repost_at = $4";
        self.execute(sql(update, &[&subject.repo, &commit.as_str(), context, &at.as_millisecond()])).await
    }

    pub async fn mark_posted(&self, subject: &Subject, status: &CommitStatus) -> Result<()> {
        let mut tx = self.write([&subject.repo], Flush::Later).await?;
        let upsert =
            "INSERT INTO posted_statuses (subject, repo, commit_id, context, signal) VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (repo, commit_id, context) DO UPDATE SET subject = excluded.subject, signal = excluded.signal";
        put(upsert, subject, status)?.run(&mut tx).await?;
        Ok(tx.commit().await?)
    }

    async fn statuses(&self, select: &'static str, subject: &Subject, head: &Sha) -> Result<Vec<CommitStatus>> {
        let rows: Vec<(String, String, String)> =
            sql(select, &[subject, &subject.repo, &head.as_str()]).rows(&self.readers).await?;
        rows.into_iter()
            .map(|(commit, context, value)| Ok((commit.parse()?, context, serde_json::from_str(&value)?)))
            .collect()
    }
}

fn put(statement: &'static str, subject: &Subject, (commit, context, value): &CommitStatus) -> Result<Sql> {
    Ok(sql(statement, &[subject, &subject.repo, &commit.as_str(), context, &serde_json::to_string(value)?]))
}
