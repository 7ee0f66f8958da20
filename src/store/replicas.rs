//! What a replica does when it starts and stops, and what the others do when it becomes unreachable.

use std::collections::BTreeSet;

use anyhow::Result;

use super::database::Flush;
use super::sql::sql;
use super::subjects::{self, Urgency, wake_where};
use super::{Claim, LEASE_MS, Store, Tx};
use crate::model::{RepoKey, RunId, Subject};

/// What has become of a run whose files a replica finds when it starts.
pub enum Leftover {
    /// It is still this replica's.
    Held,
    /// It went to another replica, or was abandoned. Its runner may be alive.
    Lost(Box<Claim>),
    /// Its result is stored, or the store has never heard of it.
    Over,
}

impl Store {
    /// At start-up: frees this replica's old leases, retries failed subjects at once, and makes every sweep and branch
    /// due, since the server file may have changed.
    pub async fn recover_at_start(&self) -> Result<()> {
        for repo in self.repos().await? {
            let mut tx = self.write([&repo.key], Flush::Later).await?;
            let key = &repo.key;
            let wake = concat!(
                wake_where!(),
                ", lease_until = NULL WHERE repo = $1 AND replica = $2 AND lease_until IS NOT NULL"
            );
            sql(wake, &[key, &self.replica]).run(&mut tx).await?;
            let wake =
                concat!(wake_where!(), "WHERE repo = $1 AND (failures > 0 OR substr(subject, 1, length($2)) = $2)");
            sql(wake, &[key, &format!("{key}/branch/")]).run(&mut tx).await?;
            let update = "UPDATE repos SET sweep_ended_at = 0,
                     sweep_lease_until = CASE WHEN sweeper <> $2 THEN sweep_lease_until ELSE 0 END
                 WHERE repo = $1";
            sql(update, &[key, &self.replica]).run(&mut tx).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    /// After a reload: makes due the open pull requests, the branches, whatever is failing or blocked, and every sweep.
    pub async fn wake_for_new_settings(&self) -> Result<()> {
        for repo in self.repos().await? {
            let (key, mut tx) = (&repo.key, self.write([&repo.key], Flush::Later).await?);
            let wake = concat!(
                wake_where!(),
                "WHERE repo = $1
                     AND (is_open = 1 OR is_blocked = 1 OR failures > 0 OR substr(subject, 1, length($2)) = $2)"
            );
            sql(wake, &[key, &format!("{key}/branch/")]).run(&mut tx).await?;
            sql("UPDATE repos SET sweep_ended_at = 0 WHERE repo = $1", &[key]).run(&mut tx).await?;
            self.announce(tx).await?;
        }
        Ok(())
    }

    /// At start-up: claims again the runs that this replica had when it stopped.
    pub async fn reclaim_runs(&self) -> Result<Vec<Claim>> {
        let update = "UPDATE runs SET lease_until = (SELECT now FROM clock) + $2, claims = claims + 1
             WHERE status = 'running' AND replica = $1 AND by_operator = 0 AND abandoned = 0
             RETURNING started, claims, data";
        let rows = sql(update, &[&self.replica, &LEASE_MS]).rows(&mut *self.autocommit().await?).await?;
        rows.into_iter().map(|row| self.open_claim(row)).collect()
    }

    pub async fn leftover(&self, id: &RunId) -> Result<Leftover> {
        let select = "SELECT status, replica, abandoned, started, claims, data FROM runs WHERE id = $1";
        let row: Option<(String, String, i64, i64, i64, Vec<u8>)> =
            sql(select, &[&id.0]).rows(&self.readers).await?.pop();
        let Some((status, replica, abandoned, started, fence, data)) = row else {
            return Ok(Leftover::Over);
        };
        Ok(match (status.as_str(), replica == self.replica && abandoned == 0) {
            ("running", true) => Leftover::Held,
            ("finished", true) => Leftover::Over,
            _ => Leftover::Lost(Box::new(self.open_claim((started, fence, data))?)),
        })
    }

    /// At shutdown: frees this replica's passes, sweeps, read-only runs and Jobs, so that others take them at once.
    pub async fn release_at_stop(&self) -> Result<()> {
        let mut tx = self.write([], Flush::Later).await?;
        for statement in [
            "UPDATE subjects SET lease_until = 0 WHERE replica = $1 AND lease_until IS NOT NULL",
            "UPDATE repos SET sweep_lease_until = 0 WHERE sweeper = $1 AND sweep_lease_until > 0",
            "UPDATE runs SET status = 'queued', lease_until = NULL, claims = claims + 1
             WHERE status = 'running' AND replica = $1 AND writes = 0 AND by_operator = 0",
            "UPDATE runs SET lease_until = 0, claims = claims + 1
             WHERE status = 'running' AND replica = $1 AND by_operator = 0
                 AND id IN (SELECT run FROM jobs WHERE is_closed = 0)",
        ] {
            sql(statement, &[&self.replica]).run(&mut tx).await?;
        }
        self.announce(tx).await
    }

    /// Marks the runs of unreachable replicas, and wakes their subjects. Those are runs whose leases have expired, and
    /// that no other replica may take over because they may have changed a state.
    pub async fn mark_unreachable(&self) -> Result<Vec<RunId>> {
        let select =
            "SELECT id, subject FROM runs WHERE status = 'running' AND writes = 1 AND silent = 0 AND replica <> $1
                 AND (started = 1 OR by_operator = 1) AND lease_until < (SELECT now FROM clock)
                 AND id NOT IN (SELECT run FROM jobs WHERE is_closed = 0)";
        let expired: Vec<(String, String)> = sql(select, &[&self.replica]).rows(&self.readers).await?;
        let mut marked = Vec::new();
        for (id, subject) in expired {
            let subject: Subject = subject.parse()?;
            let mut tx = self.write([&subject.repo], Flush::Later).await?;
            let update =
                "UPDATE runs SET silent = 1 WHERE id = $1 AND silent = 0 AND lease_until < (SELECT now FROM clock)";
            if sql(update, &[&id]).changes(&mut tx).await? {
                subjects::wake(&mut tx, &subject, Urgency::Prompt).await?;
                self.announce(tx).await?;
                marked.push(RunId(id));
            }
        }
        Ok(marked)
    }

    /// The abandoned runs that are not marked as finished yet.
    pub async fn abandoned_runs(&self) -> Result<Vec<Claim>> {
        let select = "SELECT started, claims, data FROM runs WHERE status = 'running' AND abandoned = 1";
        let rows = sql(select, &[]).rows(&self.readers).await?;
        rows.into_iter().map(|row| self.open_claim(row)).collect()
    }

    pub async fn unreachable_runs(&self, repo: &RepoKey) -> Result<BTreeSet<RunId>> {
        unreachable_in(&mut self.read().await?, repo).await
    }
}

pub(super) async fn unreachable_in(tx: &mut Tx, repo: &RepoKey) -> Result<BTreeSet<RunId>> {
    let select = "SELECT id FROM runs WHERE status = 'running' AND silent = 1 AND abandoned = 0
             AND substr(subject, 1, length($1)) = $1";
    Ok(sql(select, &[&format!("{repo}/")]).values(&mut **tx).await?.into_iter().map(RunId).collect())
}

/// Gives up on a run whose replica is still unreachable. Its environment's record and its source are saved, in case
/// the run turns out to have created something after the environment was dropped.
pub(super) async fn abandon(tx: &mut Tx, id: &RunId) -> Result<()> {
    let update =
        "UPDATE runs SET abandoned = 1, last_record = (SELECT data FROM environments WHERE address = runs.address)
         WHERE id = $1 AND status = 'running' AND silent = 1";
    sql(update, &[&id.0]).must_change(tx).await?;
    let insert =
        "INSERT INTO blob_uses SELECT 'late/' || holder, blob FROM blob_uses WHERE holder = $1 ON CONFLICT DO NOTHING";
    sql(insert, &[&id.0]).run(tx).await
}
