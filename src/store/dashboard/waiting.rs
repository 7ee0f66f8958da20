//! What waits in a set of repositories: for a worker, or for a person.

use anyhow::Result;
use jiff::Timestamp;

use super::paging::Scope;
use crate::model::{AwaitedApproval, IssueNumber, Subject};
use crate::store::sql::Select;
use crate::store::{Store, timestamp};

pub struct Counts {
    pub queued: u64,
    pub running: u64,
    /// Running runs whose replica is unreachable.
    pub unreachable: u64,
    pub locks: u64,
    pub oldest_queued: Option<Timestamp>,
}

/// A subject that waits for an approval, has an open drift issue, or cannot be processed.
pub struct WaitingSubject {
    pub subject: Subject,
    /// With the time since which it has waited.
    pub approval: Option<(AwaitedApproval, Timestamp)>,
    pub issue: Option<IssueNumber>,
    /// How many passes in a row have failed.
    pub failures: u64,
}

impl Store {
    pub async fn counts(&self, scope: &Scope) -> Result<Counts> {
        let runs =
            "SELECT COUNT(CASE WHEN status = 'queued' THEN 1 END), COUNT(CASE WHEN status = 'running' THEN 1 END),
                 COUNT(CASE WHEN silent = 1 THEN 1 END), MIN(CASE WHEN status = 'queued' THEN created_at END)
             FROM runs WHERE status IN ('queued', 'running')";
        let (runs, locks) = (Select::new(runs).within(scope).sql(), "SELECT COUNT(*) FROM locks WHERE 1 = 1");
        let (queued, running, unreachable, oldest): (i64, i64, i64, Option<i64>) =
            runs.rows(&self.readers).await?.pop().unwrap_or_default();
        let locks = Select::new(locks).within(scope).sql();
        let locks: i64 = locks.value(&self.readers).await?.unwrap_or(0);
        let [queued, running, unreachable, locks] = [queued, running, unreachable, locks].map(i64::cast_unsigned);
        Ok(Counts { queued, running, unreachable, locks, oldest_queued: oldest.map(timestamp) })
    }

    pub async fn waiting_subjects(&self, scope: &Scope) -> Result<Vec<WaitingSubject>> {
        type Row = (String, Option<String>, Option<i64>, Option<i64>, i64);
        let select = "SELECT subject, approval, approval_since, issue, failures FROM subjects
             WHERE (approval IS NOT NULL OR issue IS NOT NULL OR failures > 0)";
        let select = Select::new(select).within(scope).sql();
        let read = |(subject, approval, since, issue, failures): Row| {
            let approval = approval.as_deref().map(serde_json::from_str).transpose()?;
            Ok(WaitingSubject {
                subject: subject.parse()?,
                approval: approval.zip(since.map(timestamp)),
                issue: issue.map(|number| IssueNumber(number.cast_unsigned())),
                failures: failures.cast_unsigned(),
            })
        };
        select.rows(&self.readers).await?.into_iter().map(read).collect()
    }
}
