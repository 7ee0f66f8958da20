//! Writes the audit log.

use anyhow::Result;

use super::{Tx, storable};
use crate::model::{AuditEntry, Subject};

/// Safe to repeat: an entry's key is unique. `position` orders the entries that share the time `at`.
pub(super) async fn add(tx: &mut Tx, subject: &Subject, entry: &AuditEntry, at: i64, position: i64) -> Result<()> {
    sqlx::query(
        "INSERT INTO audit (key, at, subject, actor, action, project, address, plan_id, commit_id, refusal, position)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT DO NOTHING",
    )
    .bind(&entry.key.0)
    .bind(at)
    .bind(subject.to_string())
    .bind(entry.actor.to_string())
    .bind(entry.action)
    .bind(entry.project.as_deref().map(storable))
    .bind(entry.state_id.as_ref().map(ToString::to_string))
    .bind(entry.plan_id.as_ref().map(ToString::to_string))
    .bind(entry.commit.as_ref().map(ToString::to_string))
    .bind(entry.refusal.as_deref().map(storable))
    .bind(position)
    .execute(&mut **tx)
    .await?;
    Ok(())
}
