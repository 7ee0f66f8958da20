//! Cancels a run from the dashboard or the API. That needs no pass.

use anyhow::Result;

use crate::model::{Actor, AuditEntry, Digest, Run, User};
use crate::store::database::Flush;
use crate::store::sql::sql;
use crate::store::{Store, audit, now};

impl Store {
    /// Cancels a run so that it is not retried. Repeating it adds no second audit row. `false` if the run has ended.
    /// Without `by`, it is the operator who cancels.
    pub async fn halt(&self, run: &Run, by: Option<&User>) -> Result<bool> {
        let mut tx = self.write([&run.subject.repo], Flush::Now).await?;
        let update =
            "UPDATE runs SET cancelled = 1, halted = 1, halted_by = CASE WHEN halted = 0 THEN $2 ELSE halted_by END
             WHERE id = $1 AND status <> 'finished'";
        if !sql(update, &[&run.id.0, &by.map(serde_json::to_string).transpose()?]).changes(&mut tx).await? {
            return Ok(false);
        }
        let entry = AuditEntry {
            key: Digest::of(&("cancel", &run.id)),
            actor: by.cloned().map_or(Actor::Operator, Actor::Person),
            action: "cancel",
            project: Some(run.project.clone()),
            state_id: Some(run.state_id.clone()),
            plan_id: run.as_apply().map(|apply| apply.plan_id.clone()),
            commit: Some(run.source.commit.clone()),
            refusal: None,
            starts_a_run: false,
            run: Some(run.id.clone()),
            plan_run: run.as_apply().map(|apply| apply.plan.clone()),
        };
        audit::add(&mut tx, &run.subject, &entry, now(), 0).await?;
        self.announce_cancel(tx).await.map(|()| true)
    }
}
