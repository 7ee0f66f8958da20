//! The lease on a repository's sweep, and what a sweep needs to know of its subjects.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::{Urgency, parse_all, wake};
use crate::model::{Period, RepoKey, Subject};
use crate::store::database::{Flush, skipping_locked};
use crate::store::repos::{self, KnownRepo};
use crate::store::{Conflict, LEASE_MS, Store, milliseconds, timestamp};

impl Store {
    /// Takes a repository that no replica is sweeping, or has swept within `interval`.
    pub async fn claim_sweep(&self, interval: Period) -> Result<Option<KnownRepo>> {
        let claim = sqlx::query_as(skipping_locked!(
            self,
            "UPDATE repos SET sweep_lease_until = (SELECT now FROM clock) + $2, sweeper = $3
             WHERE repo = (
                 SELECT repo FROM repos AS candidate
                 WHERE sweep_lease_until < (SELECT now FROM clock) AND sweep_ended_at + $1 <= (SELECT now FROM clock)
                 ORDER BY sweep_ended_at LIMIT 1",
            ") RETURNING forge, forge_id, path, known_since, swept_at",
        ));
        let claim = claim.bind(milliseconds(interval.duration())).bind(LEASE_MS).bind(&self.replica);
        Ok(claim.fetch_all(&mut *self.autocommit().await?).await?.pop().map(repos::from_row))
    }

    /// Fails with [`Conflict`] if the sweep has gone to another replica.
    pub async fn renew_sweep(&self, repo: &RepoKey) -> Result<()> {
        let update = sqlx::query(
            "UPDATE repos SET sweep_lease_until = (SELECT now FROM clock) + $3 WHERE repo = $1 AND sweeper = $2",
        );
        let update = update.bind(repo.to_string()).bind(&self.replica).bind(LEASE_MS);
        ensure!(update.execute(&mut *self.autocommit().await?).await?.rows_affected() == 1, Conflict);
        Ok(())
    }

    pub async fn end_sweep(&self, repo: &RepoKey) -> Result<()> {
        let update = sqlx::query(
            "UPDATE repos SET sweep_lease_until = 0, sweep_ended_at = (SELECT now FROM clock)
             WHERE repo = $1 AND sweeper = $2",
        );
        self.execute(update.bind(repo.to_string()).bind(&self.replica)).await
    }

    /// Wakes what a sweep that began `at` has found, and moves the repository's cursor there.
    pub async fn mark_swept(&self, repo: &RepoKey, at: Timestamp, due: &[Subject]) -> Result<()> {
        // In batches, so that webhooks do not wait behind thousands.
        for part in due.chunks(50) {
            let mut tx = self.write([repo], Flush::Later).await?;
            for subject in part {
                wake(&mut tx, subject, Urgency::Idle).await?;
                let update = sqlx::query("UPDATE subjects SET visited_at = $2 WHERE subject = $1");
                update.bind(subject.to_string()).bind(at.as_millisecond()).execute(&mut *tx).await?;
            }
            self.announce(tx).await?;
        }
        let update = sqlx::query("UPDATE repos SET swept_at = $2 WHERE repo = $1");
        self.execute(update.bind(repo.to_string()).bind(at.as_millisecond())).await
    }

    /// When the sweep last woke each subject, of those that it has woken `since`.
    pub async fn visits(&self, repo: &RepoKey, since: Timestamp) -> Result<HashMap<Subject, Timestamp>> {
        let select = sqlx::query_as("SELECT subject, visited_at FROM subjects WHERE repo = $1 AND visited_at >= $2");
        let rows: Vec<(String, i64)> =
            select.bind(repo.to_string()).bind(since.as_millisecond()).fetch_all(&self.readers).await?;
        rows.into_iter().map(|(subject, at)| Ok((subject.parse()?, timestamp(at)))).collect()
    }

    /// The subjects that have a lock or an issue, or are blocked.
    pub async fn involved(&self, repo: &RepoKey) -> Result<Vec<Subject>> {
        let select = sqlx::query_scalar(
            "SELECT repo || '/pull/' || pull FROM locks WHERE repo = $1
             UNION SELECT subject FROM subjects WHERE repo = $1 AND (issue IS NOT NULL OR is_blocked = 1)",
        );
        parse_all(select.bind(repo.to_string()).fetch_all(&self.readers).await?)
    }

    /// The subjects that own an environment, and whether that is a live preview. Those that
    /// the sweep has not visited for longest come first.
    pub async fn owners(&self, repo: &RepoKey) -> Result<Vec<(Subject, bool)>> {
        let select = sqlx::query_as(
            "SELECT keeper, MAX(counted) FROM environments LEFT JOIN subjects ON subject = keeper
             WHERE environments.repo = $1 AND keeper IS NOT NULL GROUP BY keeper ORDER BY MAX(COALESCE(visited_at, 0))",
        );
        let rows: Vec<(String, i64)> = select.bind(repo.to_string()).fetch_all(&self.readers).await?;
        rows.into_iter().map(|(owner, live)| Ok((owner.parse()?, live == 1))).collect()
    }
}
