//! The audit trail.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Overview, Page, Place, RunInfo, Time};
use crate::store::Filter;

/// One decision to allow or refuse a change, or an action such as an unlock or a cancellation.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "AuditEntry")]
pub struct AuditInfo {
    pub at: Time,
    /// `user LOGIN`, `rule` or `operator`.
    pub actor: String,
    /// Such as `apply`, `destroy`, `override`, `cancel`, `unlock` or `forget`.
    pub action: String,
    #[serde(flatten)]
    pub place: Place,
    pub project: Option<String>,
    /// The environment's id.
    pub environment: Option<String>,
    pub plan_id: Option<String>,
    pub commit: Option<String>,
    pub allowed: bool,
    /// Why it was refused, in Markdown.
    pub refusal: Option<String>,
    /// The id of the run that it started or cancelled, while that is stored.
    pub run: Option<String>,
    /// That run's `status`, which is kept for good.
    pub run_status: Option<String>,
    /// The id of the run that made the plan, while that is stored.
    pub plan_run: Option<String>,
}

impl Overview<'_> {
    pub async fn audit(&self, filter: &Filter) -> Result<Page<AuditInfo>> {
        let entries = self.store.audit_rows(&self.scope_of(filter), filter).await?;
        let runs =
            self.store.run_rows_by_id(entries.rows.iter().filter_map(|entry| entry.run.clone()).collect()).await?;
        let status = |id: &String| Some(RunInfo::status_of(runs.get(id)?).to_owned());
        Ok(Page::of(entries, |entry| AuditInfo {
            run: entry.run.clone().filter(|id| runs.contains_key(id)),
            run_status: entry.run.as_ref().and_then(status).or(entry.run_status.clone()),
            plan_run: entry.plan_run.clone(),
            at: Time(entry.at),
            actor: entry.actor.clone(),
            action: entry.action.clone(),
            place: self.place_of(&entry.subject),
            project: self.hide_some(entry.project.as_ref()),
            environment: entry.state_id.clone(),
            plan_id: self.hide_some(entry.plan_id.as_ref()),
            commit: entry.commit.clone(),
            allowed: entry.refusal.is_none(),
            refusal: self.hide_some(entry.refusal.as_ref()),
        }))
    }
}
