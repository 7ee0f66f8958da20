//! The audit trail.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Overview, Page, Place, Time};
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
}

impl Overview<'_> {
    pub async fn audit(&self, filter: &Filter) -> Result<Page<AuditInfo>> {
        Ok(Page::of(self.store.audit_rows(filter).await?, |entry| AuditInfo {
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
