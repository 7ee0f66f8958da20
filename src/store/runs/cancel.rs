//! Cancels a run for the operator. That needs no pass, so it works while the forge is down.

use anyhow::Result;

use crate::model::{Actor, AuditEntry, Digest, Run};
use crate::store::database::Flush;
use crate::store::sql::sql;
use crate::store::{Store, audit, now};

impl Store {
    /// Cancels a run so that it is not retried. Repeating it adds no second audit row. `false` if the run has ended.
    pub async fn halt(&self, run: &Run) -> Result<bool> {
        let mut tx = self.write([&run.subject.repo], Flush::Now).await?;
        let update = "UPDATE runs SET cancelled = 1, halted = 1 WHERE id = $1 AND status <> 'finished'";
        if !sql(update, &[&run.id.0]).changes(&mut tx).await? {
            return Ok(false);
        }
        let entry = AuditEntry {
            key: Digest::of(&("cancel", &run.id)),
            actor: Actor::Operator,
            action: "cancel",
            project: Some(run.project.clone()),
            state_id: Some(run.state_id.clone()),
            plan_id: run.as_apply().map(|apply| apply.plan_id.clone()),
            commit: Some(run.source.commit.clone()),
            refusal: None,
        };
        audit::add(&mut tx, &run.subject, &entry, now(), 0).await?;
        self.announce_cancel(tx).await.map(|()| true)
    }
}
