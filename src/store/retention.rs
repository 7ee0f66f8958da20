//! Deletes old history and unused blobs.
//!
//! Never deleted: environments and what their teardown needs, locks, the audit trail, whatever is
//! unsent or unfinished, and the ids of the comments that were read as commands.

use anyhow::Result;

use super::database::Flush;
use super::sql::sql;
use super::subjects::parse_all;
use super::{Store, milliseconds, now};
use crate::model::{Period, Subject, SubjectState};

const DAY_MS: i64 = 24 * 3600 * 1000;
/// The retention of runs that no report needs, and of a closed pull request's history.
const HISTORY_MS: i64 = 30 * DAY_MS;
/// Limits, for each repository, on the secrets of environments that are gone, with their history. The newest stay.
const MAX_OLD_SECRET_ROWS: i64 = 1_000;
const MAX_OLD_SECRET_BYTES: i64 = 8 << 20;

/// Closed subjects that have had no pass for `$1` milliseconds, and have nothing left to do.
macro_rules! dormant {
    () => {
        " is_open = 0 AND passed_at < (SELECT now FROM clock) - $1
          AND due_at IS NULL AND lease_until IS NULL AND is_blocked = 0 AND issue IS NULL
          AND NOT EXISTS (SELECT 1 FROM environments WHERE keeper = subjects.subject)
          AND NOT EXISTS (SELECT 1 FROM locks
                          WHERE repo = subjects.repo AND repo || '/pull/' || pull = subjects.subject)
          AND NOT EXISTS (SELECT 1 FROM runs WHERE subject = subjects.subject AND status <> 'finished')
          AND NOT EXISTS (SELECT 1 FROM messages WHERE subject = subjects.subject AND data IS NOT NULL) "
    };
}

impl Store {
    /// `keep_history` is how long the runs that changed a standing environment stay, with their plans.
    pub async fn collect(&self, keep_history: Period) -> Result<()> {
        let dormant = concat!("SELECT subject FROM subjects WHERE", dormant!());
        for subject in parse_all(sql(dormant, &[&HISTORY_MS]).values(&self.readers).await?)? {
            self.collect_subject(&subject).await?;
        }
        self.execute(sql("DELETE FROM sessions WHERE expires_at < $1", &[&now()])).await?;
        self.collect_runs(keep_history).await?;
        self.collect_index().await?;
        self.collect_secrets().await?;
        self.collect_observed_roots().await?;
        self.collect_blobs().await?;
        let grants = "DELETE FROM module_grants WHERE NOT EXISTS (SELECT 1 FROM blobs WHERE id = module_grants.source)";
        self.execute(sql(grants, &[])).await
    }

    async fn collect_subject(&self, subject: &Subject) -> Result<()> {
        let mut tx = self.write([&subject.repo], Flush::Later).await?;
        let mark = concat!("UPDATE subjects SET passed_at = NULL WHERE subject = $2 AND", dormant!());
        if !sql(mark, &[&HISTORY_MS, subject]).changes(&mut tx).await? {
            return Ok(());
        }
        let before = self.subject_state_in(&mut tx, subject).await?;
        let subject_state = SubjectState {
            plan_set: None,
            shown: None,
            view: None,
            published: None,
            cancelled_by_writer: [].into(),
            ..before
        };
        let update = "UPDATE subjects SET memory = $2 WHERE subject = $1";
        sql(update, &[subject, &self.seal.close("memory", &subject_state)?]).run(&mut tx).await?;
        for statement in [
            "DELETE FROM blob_uses WHERE holder IN (SELECT id FROM runs WHERE subject = $1 AND abandoned = 0)",
            "UPDATE runs SET retired = 1 WHERE subject = $1 AND abandoned = 0",
            "DELETE FROM messages WHERE subject = $1",
            "DELETE FROM wanted_statuses WHERE subject = $1",
            "DELETE FROM posted_statuses WHERE subject = $1",
            "UPDATE orders SET data = substr(data, 1, 0) WHERE subject = $1 AND answered = 1",
        ] {
            sql(statement, &[subject]).run(&mut tx).await?;
        }
        Ok(tx.commit().await?)
    }

    async fn collect_runs(&self, keep_history: Period) -> Result<()> {
        let mut tx = self.write([], Flush::Later).await?;
        for statement in [
            "DELETE FROM blob_uses WHERE holder IN (
                 SELECT id FROM runs WHERE retired = 0 AND created_at < $1 AND by_operator = 1 AND status = 'finished')",
            "UPDATE runs SET retired = 1 WHERE retired = 0 AND created_at < $1 AND by_operator = 1 AND status = 'finished'",
        ] {
            sql(statement, &[&(now() - DAY_MS)]).run(&mut tx).await?;
        }
        // An apply's row prevents its plan from being applied twice, so it stays until that plan is retired. The plan
        // stays as long as its apply. Until a run is indexed, the audit trail does not know how it ended.
        let delete = "DELETE FROM runs WHERE retired = 1 AND created_at < $1 AND status = 'finished' AND abandoned = 0
             AND (is_lasting = 0 OR created_at < $2) AND EXISTS (SELECT 1 FROM search_runs WHERE run = runs.id)
             AND NOT EXISTS (SELECT 1 FROM runs AS planned WHERE planned.id = runs.plan AND planned.retired = 0)
             AND NOT EXISTS (SELECT 1 FROM runs AS apply WHERE apply.plan = runs.id)";
        let (old, very_old) = (now() - HISTORY_MS, now() - milliseconds(keep_history.duration()));
        while sql(delete, &[&old, &very_old]).changes(&mut tx).await? {}
        let unused = "DELETE FROM blob_uses
             WHERE holder LIKE 'history/%' AND NOT EXISTS (SELECT 1 FROM runs WHERE id = substr(holder, 9))";
        sql(unused, &[]).run(&mut tx).await?;
        Ok(tx.commit().await?)
    }

    /// In batches, so that webhooks do not wait behind gigabytes.
    async fn collect_blobs(&self) -> Result<()> {
        loop {
            let mut connection = self.autocommit().await?;
            let unlist = "DELETE FROM blob_uses
                 WHERE substr(blob, 1, 5) = 'part/' AND NOT EXISTS (SELECT 1 FROM blobs WHERE id = holder)";
            sql(unlist, &[]).run(&mut connection).await?;
            let delete = "DELETE FROM blobs WHERE keep_until < $1 AND id IN (
                     SELECT id FROM blobs
                     WHERE keep_until < $1 AND NOT EXISTS (SELECT 1 FROM blob_uses WHERE blob = blobs.id) LIMIT 50)";
            let deleted = sql(delete, &[&now()]).changes(&mut connection).await?;
            if !self.is_shared() {
                sqlx::raw_sql("PRAGMA incremental_vacuum(4096)").execute(&mut *connection).await?;
            }
            if !deleted {
                return Ok(());
            }
        }
    }

    async fn collect_secrets(&self) -> Result<()> {
        let delete = "DELETE FROM secrets WHERE (repo, address) IN (
                 SELECT repo, address FROM (
                     SELECT repo, address, ROW_NUMBER() OVER newest AS place, SUM(length(data)) OVER newest AS size
                     FROM secrets WHERE NOT EXISTS (SELECT 1 FROM environments WHERE address = secrets.address)
                         AND NOT EXISTS (SELECT 1 FROM runs WHERE address = secrets.address AND is_lasting = 1)
                     WINDOW newest AS (PARTITION BY repo ORDER BY changed_at DESC, address)) AS gone
                 WHERE place > $1 OR size > $2)";
        self.execute(sql(delete, &[&MAX_OLD_SECRET_ROWS, &MAX_OLD_SECRET_BYTES])).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_the_oldest_secrets_of_environments_that_are_gone_are_collected() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(dir.path(), None).await.unwrap().upgraded().await.unwrap();
        let rows = "INSERT INTO environments VALUES ('live', 'a', NULL, 0, 0, x'00');
            INSERT INTO secrets VALUES ('a', 'live', 0, x'00'), ('b', 'old', 1, x'00'),
                ('b', 'large', 2, zeroblob(5 << 20)), ('b', 'new', 3, zeroblob(5 << 20));
            WITH RECURSIVE pulls (n) AS (SELECT 1 UNION SELECT n + 1 FROM pulls WHERE n < 1001)
                INSERT INTO secrets SELECT 'a', 'pr-' || n, n, x'00' FROM pulls";
        sqlx::raw_sql(rows).execute(&store.writer).await.unwrap();
        store.collect(Period::days(365)).await.unwrap();
        let oldest = sqlx::query_scalar("SELECT address FROM secrets WHERE changed_at <= 3 ORDER BY address");
        let oldest: Vec<String> = oldest.fetch_all(&store.readers).await.unwrap();
        assert_eq!(oldest, ["live", "new", "pr-2", "pr-3"]);
    }
}
