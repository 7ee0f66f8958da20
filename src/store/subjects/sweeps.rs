//! The lease on a repository's sweep, and what a sweep needs to know of its subjects.

use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;

use super::{Urgency, parse_all, wake};
use crate::model::{Period, RepoKey, Subject};
use crate::store::database::{Flush, skipping_locked};
use crate::store::repos::{self, KnownRepo};
use crate::store::sql::sql;
use crate::store::{LEASE_MS, Store, milliseconds, timestamp};

impl Store {
    /// Takes a repository that no replica is sweeping, or has swept within `interval`.
    pub async fn claim_sweep(&self, interval: Period) -> Result<Option<KnownRepo>> {
        let claim = skipping_locked!(
            self,
            "UPDATE repos SET sweep_lease_until = (SELECT now FROM clock) + $2, sweeper = $3
             WHERE repo = (
                 SELECT repo FROM repos AS candidate
                 WHERE sweep_lease_until < (SELECT now FROM clock) AND sweep_ended_at + $1 <= (SELECT now FROM clock)
                 ORDER BY sweep_ended_at LIMIT 1",
            ") RETURNING forge, forge_id, path, known_since, skipped_until, swept_at, is_public",
        );
        let claim = sql(claim, &[&milliseconds(interval.duration()), &LEASE_MS, &self.replica]);
        Ok(self.claim(claim).await?.map(repos::from_row))
    }

    /// Fails with [`crate::store::Conflict`] if the sweep has gone to another replica.
    pub async fn renew_sweep(&self, repo: &RepoKey) -> Result<()> {
        let update =
            "UPDATE repos SET sweep_lease_until = (SELECT now FROM clock) + $3 WHERE repo = $1 AND sweeper = $2";
        sql(update, &[repo, &self.replica, &LEASE_MS]).must_change(&mut *self.autocommit().await?).await
    }

    pub async fn end_sweep(&self, repo: &RepoKey) -> Result<()> {
        let update = "UPDATE repos SET sweep_lease_until = 0, sweep_ended_at = (SELECT now FROM clock)
             WHERE repo = $1 AND sweeper = $2";
        self.execute(sql(update, &[repo, &self.replica])).await
    }

    /// Wakes what a sweep that began `at` has found, and moves the repository's cursor there.
    pub async fn mark_swept(&self, repo: &RepoKey, at: Timestamp, due: &[Subject]) -> Result<()> {
        // In batches, so that webhooks do not wait behind thousands.
        for part in due.chunks(50) {
            let mut tx = self.write([repo], Flush::Later).await?;
            for subject in part {
                wake(&mut tx, subject, Urgency::Idle).await?;
                let update = "UPDATE subjects SET visited_at = $2 WHERE subject = $1";
                sql(update, &[subject, &at.as_millisecond()]).run(&mut tx).await?;
            }
            self.announce(tx).await?;
        }
        self.execute(sql("UPDATE repos SET swept_at = $2 WHERE repo = $1", &[repo, &at.as_millisecond()])).await
    }

    /// When the sweep last woke each subject, of those that it has woken `since`.
    pub async fn visits(&self, repo: &RepoKey, since: Timestamp) -> Result<HashMap<Subject, Timestamp>> {
        let select = "SELECT subject, visited_at FROM subjects WHERE repo = $1 AND visited_at >= $2";
        let rows: Vec<(String, i64)> = sql(select, &[repo, &since.as_millisecond()]).rows(&self.readers).await?;
        rows.into_iter().map(|(subject, at)| Ok((subject.parse()?, timestamp(at)))).collect()
    }

    /// The subjects that have a lock or an issue, or are blocked.
    pub async fn involved(&self, repo: &RepoKey) -> Result<Vec<Subject>> {
        let select = "SELECT repo || '/pull/' || pull FROM locks WHERE repo = $1
             UNION SELECT subject FROM subjects WHERE repo = $1 AND (issue IS NOT NULL OR is_blocked = 1)";
        parse_all(sql(select, &[repo]).values(&self.readers).await?)
    }

    /// The subjects that own an environment, and whether that is a live preview. Those that
    /// the sweep has not visited for longest come first.
    pub async fn owners(&self, repo: &RepoKey) -> Result<Vec<(Subject, bool)>> {
        let select = "SELECT keeper, MAX(counted) FROM environments LEFT JOIN subjects ON subject = keeper
             WHERE environments.repo = $1 AND keeper IS NOT NULL GROUP BY keeper ORDER BY MAX(COALESCE(visited_at, 0))";
        let rows: Vec<(String, i64)> = sql(select, &[repo]).rows(&self.readers).await?;
        rows.into_iter().map(|(owner, live)| Ok((owner.parse()?, live == 1))).collect()
    }
}
