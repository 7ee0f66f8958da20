//! What the dashboard and the API read: runs, pull requests, locks and the audit trail.

use anyhow::Result;
use jiff::Timestamp;
use sqlx::Row;
use sqlx::any::AnyRow;

use super::paging::{Filter, Paged, page_of};
use crate::decide::Environment;
use crate::model::{Run, RunId, StateId, StatusValue, Subject};
use crate::store::sql::sql;
use crate::store::{Store, storable, timestamp};

pub struct RunRow {
    pub run: Run,
    pub is_queued: bool,
    pub is_cancelled: bool,
    pub is_unreachable: bool,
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
    pub since: Timestamp,
    pub environment: Option<Environment>,
}

pub struct AuditRow {
    pub at: Timestamp,
    pub subject: Subject,
    pub actor: String,
    pub action: String,
    pub project: Option<String>,
    pub state_id: Option<String>,
    pub plan_id: Option<String>,
    pub commit: Option<String>,
    pub refusal: Option<String>,
}

macro_rules! runs {
    () => {
        "SELECT created_at AS at, sequence AS place, id AS key, subject, address,
             status, cancelled, silent, began_at, data FROM runs "
    };
}

impl Store {
    pub async fn run_row(&self, id: &RunId) -> Result<Option<RunRow>> {
        let select = concat!(runs!(), "WHERE id = $1");
        sql(select, &[&storable(&id.0)]).fetch(&self.readers).await?.pop().map(|row| self.read_run(&row)).transpose()
    }

    pub async fn run_rows(&self, filter: &Filter) -> Result<Paged<RunRow>> {
        let select = page_of!(concat!(
            runs!(),
            "WHERE $8 IN ('', status) OR ($8 = 'needed' AND retired = 0 AND by_operator = 0)"
        ));
        self.page(select, filter, |row| self.read_run(row)).await
    }

    /// The running runs, and then the first of the queued ones.
    pub async fn queue_rows(&self, limit: usize) -> Result<Vec<RunRow>> {
        let select = concat!(
            runs!(),
            "WHERE status IN ('queued', 'running') ORDER BY status DESC, priority, turn, created_at, sequence LIMIT $1"
        );
        let rows = sql(select, &[&i64::try_from(limit)?]).fetch(&self.readers).await?;
        rows.iter().map(|row| self.read_run(row)).collect()
    }

    fn read_run(&self, row: &AnyRow) -> Result<RunRow> {
        Ok(RunRow {
            run: self.seal.open("run", &row.try_get::<Vec<u8>, _>("data")?)?,
            is_queued: row.try_get::<String, _>("status")? == "queued",
            is_cancelled: row.try_get::<i64, _>("cancelled")? == 1,
            is_unreachable: row.try_get::<i64, _>("silent")? == 1,
            began_at: row.try_get::<Option<i64>, _>("began_at")?.map(timestamp),
        })
    }

    /// Pull requests that are open, or that furrow has not finished with.
    pub async fn pull_rows(&self, filter: &Filter) -> Result<Paged<PullRow>> {
        let select = page_of!(
            "SELECT COALESCE((SELECT MAX(created_at) FROM runs WHERE subject = subjects.subject), 0) AS at,
                 is_open AS place, subject AS key, subject, '' AS address, failures, head_branch, base_branch
             FROM subjects WHERE substr(subject, length(repo) + 1, 6) = '/pull/'
                 AND (is_open = 1 OR failures > 0 OR subject IN (SELECT keeper FROM environments))"
        );
        let read = |row: &AnyRow| {
            Ok(PullRow {
                subject: subject(row)?,
                is_open: row.try_get::<i64, _>("place")? == 1,
                failures: row.try_get::<i64, _>("failures")?.cast_unsigned(),
                head_branch: row.try_get("head_branch")?,
                base_branch: row.try_get("base_branch")?,
                last_run_at: Some(row.try_get::<i64, _>("at")?).filter(|at| *at > 0).map(timestamp),
                statuses: Vec::new(),
            })
        };
        let mut page = self.page(select, filter, read).await?;
        for pull in &mut page.rows {
            let select = "SELECT context, signal FROM wanted_statuses WHERE subject = $1 ORDER BY context DESC";
            let rows: Vec<(String, String)> = sql(select, &[&pull.subject]).rows(&self.readers).await?;
            for (context, value) in rows {
                pull.statuses.push((context, serde_json::from_str(&value)?));
            }
        }
        Ok(page)
    }

    pub async fn lock_rows(&self, filter: &Filter) -> Result<Paged<LockRow>> {
        let select = page_of!(
            "SELECT since AS at, pull AS place, address AS key, locks.repo || '/pull/' || pull AS subject, address, data
             FROM locks LEFT JOIN environments USING (address)"
        );
        let read = |row: &AnyRow| {
            let data: Option<Vec<u8>> = row.try_get("data")?;
            Ok(LockRow {
                state_id: StateId(row.try_get("address")?),
                holder: subject(row)?,
                since: timestamp(row.try_get("at")?),
                environment: data.map(|data| self.open_environment((0, data))).transpose()?,
            })
        };
        self.page(select, filter, read).await
    }

    pub async fn audit_rows(&self, filter: &Filter) -> Result<Paged<AuditRow>> {
        let select = page_of!(
            "SELECT at, position AS place, key, subject, address, actor, action, project, plan_id, commit_id, refusal
             FROM audit"
        );
        let read = |row: &AnyRow| {
            Ok(AuditRow {
                at: timestamp(row.try_get("at")?),
                subject: subject(row)?,
                actor: row.try_get("actor")?,
                action: row.try_get("action")?,
                project: row.try_get("project")?,
                state_id: row.try_get("address")?,
                plan_id: row.try_get("plan_id")?,
                commit: row.try_get("commit_id")?,
                refusal: row.try_get("refusal")?,
            })
        };
        self.page(select, filter, read).await
    }

    pub async fn environment(&self, state_id: &StateId) -> Result<Option<Environment>> {
        self.environment_in(&mut self.read().await?, &StateId(storable(&state_id.0))).await
    }
}

fn subject(row: &AnyRow) -> Result<Subject> {
    Ok(row.try_get::<String, _>("subject")?.parse()?)
}
