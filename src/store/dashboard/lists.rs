//! What the dashboard and the API read: runs, pull requests and locks.

use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;
use sqlx::Row;
use sqlx::any::AnyRow;

use super::paging::{Filter, Paged, Scope, list_of};
use crate::decide::Environment;
use crate::model::{Run, RunId, StateId, StatusValue, Subject};
use crate::store::sql::{Select, sql};
use crate::store::{Store, storable, timestamp};

pub struct RunRow {
    pub run: Run,
    pub is_queued: bool,
    pub is_cancelled: bool,
    pub is_unreachable: bool,
    /// `furrow envs` ran it.
    pub by_operator: bool,
    pub began_at: Option<Timestamp>,
}

pub struct PullRow {
    pub subject: Subject,
    pub is_open: bool,
    /// How many passes in a row have failed.
    pub failures: u64,
    /// `None` for a pull request from a fork.
    pub head_branch: Option<String>,
    pub base_branch: Option<String>,
    pub last_run_at: Option<Timestamp>,
    /// Its desired commit statuses, by context.
    pub statuses: Vec<(String, StatusValue)>,
}

pub struct LockRow {
    pub state_id: StateId,
    pub holder: Subject,
    pub is_holder_open: bool,
    pub since: Timestamp,
    pub environment: Option<Environment>,
}

macro_rules! runs {
    () => {
        "SELECT created_at AS at, sequence AS place, id AS key, repo, subject, address,
             status, cancelled, silent, by_operator, began_at, data FROM runs "
    };
}

impl Store {
    pub async fn run_row(&self, id: &RunId) -> Result<Option<RunRow>> {
        let select = concat!(runs!(), "WHERE id = $1");
        sql(select, &[&storable(&id.0)]).fetch(&self.readers).await?.pop().map(|row| self.read_run(&row)).transpose()
    }

    /// Those of `ids` that are still stored.
    pub async fn run_rows_by_id(&self, ids: Vec<String>) -> Result<HashMap<String, RunRow>> {
        let select = Select::new(concat!(runs!(), "WHERE 1 = 1")).among("id", ids).sql();
        select.fetch(&self.readers).await?.iter().map(|row| Ok((row.try_get("key")?, self.read_run(row)?))).collect()
    }

    pub async fn run_rows(&self, scope: &Scope, filter: &Filter) -> Result<Paged<RunRow>> {
        let mut select = list_of!(runs!());
        // As an expression, so that the index of the order is used, and not that of the status.
        select.with_any("AND status || '' =", filter.stage.clone());
        self.page(&mut select, (scope, filter), |row| self.read_run(row)).await
    }

    /// The running runs, and then the first of the queued ones.
    pub async fn queue_rows(&self, scope: &Scope, limit: usize) -> Result<Vec<RunRow>> {
        let select = Select::new(concat!(runs!(), "WHERE status IN ('queued', 'running')"))
            .within(scope)
            .with("ORDER BY status DESC, priority, turn, created_at, sequence LIMIT", i64::try_from(limit)?)
            .sql();
        select.fetch(&self.readers).await?.iter().map(|row| self.read_run(row)).collect()
    }

    fn read_run(&self, row: &AnyRow) -> Result<RunRow> {
        Ok(RunRow {
            run: self.seal.open("run", &row.try_get::<Vec<u8>, _>("data")?)?,
            is_queued: row.try_get::<String, _>("status")? == "queued",
            is_cancelled: row.try_get::<i64, _>("cancelled")? == 1,
            is_unreachable: row.try_get::<i64, _>("silent")? == 1,
            by_operator: row.try_get::<i64, _>("by_operator")? == 1,
            began_at: row.try_get::<Option<i64>, _>("began_at")?.map(timestamp),
        })
    }

    /// Pull requests that are open, or that furrow has not finished with. They are sorted by what never changes, so
    /// that none moves to a page that has been read.
    pub async fn pull_rows(&self, scope: &Scope, filter: &Filter) -> Result<Paged<PullRow>> {
        let mut select = list_of!(
            "SELECT forge_id AS at, subject AS key, repo, subject, is_open, failures, head_branch, base_branch,
                 CASE WHEN substr(subject, length(repo) + 1, 6) = '/pull/'
                     THEN CAST(substr(subject, length(repo) + 7) AS BIGINT) END AS place
             FROM subjects JOIN repos USING (repo) WHERE substr(subject, length(repo) + 1, 6) = '/pull/'
                 AND (is_open = 1 OR failures > 0 OR subject IN (SELECT keeper FROM environments)
                     OR subject IN (SELECT locks.repo || '/pull/' || pull FROM locks))"
        );
        let read = |row: &AnyRow| {
            Ok(PullRow {
                subject: subject(row)?,
                is_open: row.try_get::<i64, _>("is_open")? == 1,
                failures: row.try_get::<i64, _>("failures")?.cast_unsigned(),
                head_branch: row.try_get("head_branch")?,
                base_branch: row.try_get("base_branch")?,
                last_run_at: None,
                statuses: Vec::new(),
            })
        };
        let mut page = self.page(&mut select, (scope, filter), read).await?;
        for pull in &mut page.rows {
            let latest = sql("SELECT MAX(created_at) FROM runs WHERE subject = $1", &[&pull.subject]);
            pull.last_run_at = latest.value::<Option<i64>>(&self.readers).await?.flatten().map(timestamp);
            let select = "SELECT context, signal FROM wanted_statuses WHERE subject = $1 ORDER BY context DESC";
            let rows: Vec<(String, String)> = sql(select, &[&pull.subject]).rows(&self.readers).await?;
            for (context, value) in rows {
                pull.statuses.push((context, serde_json::from_str(&value)?));
            }
        }
        Ok(page)
    }

    pub async fn lock_rows(&self, scope: &Scope, filter: &Filter) -> Result<Paged<LockRow>> {
        let mut select = list_of!(
            "SELECT since AS at, pull AS place, address AS key, locks.repo, locks.repo || '/pull/' || pull AS subject,
                 address, data, (SELECT is_open FROM subjects WHERE subject = locks.repo || '/pull/' || pull) AS is_open
             FROM locks LEFT JOIN environments USING (address)"
        );
        let read = |row: &AnyRow| {
            let data: Option<Vec<u8>> = row.try_get("data")?;
            Ok(LockRow {
                state_id: StateId(row.try_get("address")?),
                holder: subject(row)?,
                is_holder_open: row.try_get::<Option<i64>, _>("is_open")? == Some(1),
                since: timestamp(row.try_get("at")?),
                environment: data.map(|data| self.open_environment((0, data))).transpose()?,
            })
        };
        self.page(&mut select, (scope, filter), read).await
    }

    pub async fn environment(&self, state_id: &StateId) -> Result<Option<Environment>> {
        self.environment_in(&mut self.read().await?, &StateId(storable(&state_id.0))).await
    }
}

pub(super) fn subject(row: &AnyRow) -> Result<Subject> {
    Ok(row.try_get::<String, _>("subject")?.parse()?)
}
