//! Reads the audit trail.

use anyhow::Result;
use jiff::Timestamp;
use sqlx::Row;
use sqlx::any::AnyRow;

use super::lists::subject;
use super::paging::{Filter, Paged, Scope, list_of};
use crate::model::Subject;
use crate::store::sql::sql;
use crate::store::{Store, storable, timestamp};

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
    /// The run that it started or cancelled, which may have been deleted since.
    pub run: Option<String>,
    /// How that run ended.
    pub run_status: Option<String>,
    /// The run that made the plan, while that is stored.
    pub plan_run: Option<String>,
}

impl Store {
    pub async fn audit_rows(&self, scope: &Scope, filter: &Filter) -> Result<Paged<AuditRow>> {
        let mut select = list_of!(
            "SELECT at, position AS place, key, repo, subject, address, actor, action, project, plan_id, commit_id,
                 refusal, run, run_status, (SELECT id FROM runs WHERE id = plan_run) AS plan_run
             FROM audit"
        );
        if let Some(person) = filter.person.as_deref().map(storable) {
            select.among("lower(actor)", [format!("user {person}"), person]);
        }
        if let Some(project) = &filter.project {
            // SQLite lowers only ASCII letters.
            let all = sql("SELECT DISTINCT project FROM audit WHERE project IS NOT NULL", &[]);
            let all: Vec<String> = all.values(&self.readers).await?;
            select.among("project", all.into_iter().filter(|name| name.to_lowercase() == *project));
        }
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
                run: row.try_get("run")?,
                run_status: row.try_get("run_status")?,
                plan_run: row.try_get("plan_run")?,
            })
        };
        self.page(&mut select, (scope, filter), read).await
    }
}
