//! Writes the audit log.

use anyhow::Result;

use super::sql::sql;
use super::{Tx, storable};
use crate::model::{AuditEntry, Subject};

/// Safe to repeat: an entry's key is unique. `position` orders the entries that share the time `at`.
pub(super) async fn add(tx: &mut Tx, subject: &Subject, entry: &AuditEntry, at: i64, position: i64) -> Result<()> {
    let insert =
        "INSERT INTO audit (key, at, subject, actor, action, project, address, plan_id, commit_id, refusal, position,
             repo, run, plan_run)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14) ON CONFLICT DO NOTHING";
    sql(
        insert,
        &[
            &entry.key.0,
            &at,
            subject,
            &entry.actor.to_string(),
            &entry.action,
            &entry.project.as_deref().map(storable),
            &entry.state_id.as_ref().map(ToString::to_string),
            &entry.plan_id.as_ref().map(ToString::to_string),
            &entry.commit.as_ref().map(ToString::to_string),
            &entry.refusal.as_deref().map(storable),
            &position,
            &subject.repo,
            &entry.run.as_ref().map(ToString::to_string),
            &entry.plan_run.as_ref().map(ToString::to_string),
        ],
    )
    .run(tx)
    .await
}
