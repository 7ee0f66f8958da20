//! Pull requests, with their commit statuses.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Overview, Page, Place, Time};
use crate::model::StatusValue;
use crate::store::Filter;

/// A pull request that is open, or that furrow has not finished with.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Pull")]
pub struct PullInfo {
    #[serde(flatten)]
    pub place: Place,
    pub open: bool,
    /// Its head branch. Null if it comes from a fork.
    pub branch: Option<String>,
    pub base: Option<String>,
    pub statuses: Vec<Status>,
    /// How many times in a row furrow has failed to process it. The server's log says why.
    pub failures: u64,
    pub last_run_at: Option<Time>,
    #[serde(skip)]
    pub subject: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Status {
    /// Such as `furrow/plan`.
    pub name: String,
    #[schemars(extend("enum" = ["pending", "success", "failure", "abandoned"]))]
    pub state: &'static str,
    pub description: String,
}

impl Overview<'_> {
    pub async fn pulls(&self, filter: &Filter) -> Result<Page<PullInfo>> {
        Ok(Page::of(self.store.pull_rows(&self.scope_of(filter), filter).await?, |pull| PullInfo {
            place: self.place_of(&pull.subject),
            open: pull.is_open,
            branch: self.hide_some(pull.head_branch.as_ref()),
            base: self.hide_some(pull.base_branch.as_ref()),
            statuses: pull.statuses.iter().map(status).collect(),
            failures: pull.failures,
            last_run_at: pull.last_run_at.map(Time),
            subject: pull.subject.to_string(),
        }))
    }
}

fn status((name, value): &(String, StatusValue)) -> Status {
    Status { name: name.clone(), state: value.state.into(), description: value.description.clone() }
}
