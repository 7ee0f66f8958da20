//! Read models of the store, for the dashboard, the API and outgoing webhooks.
//!
//! Stored types hold secrets, so none is serialised directly. Each type here lists its fields explicitly, and its doc
//! comments become the API's descriptions. An [`Overview`] lists only the repositories of its scope.

mod attention;
mod audit;
mod environments;
mod neighbours;
mod pulls;
mod runs;
mod search;

use std::collections::HashMap;
use std::fmt;

use anyhow::Result;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

pub use attention::Section;
pub use audit::AuditInfo;
pub use environments::{EnvironmentInfo, LockInfo, OutputInfo, STATES};
pub use neighbours::{Neighbour, Neighbours};
pub use pulls::PullInfo;
pub use runs::RunInfo;

use super::Service;
use crate::config::ServerConfig;
use crate::model::{PullNumber, RepoKey, Subject, clock, roughly};
use crate::store::{Counts, Filter, Paged, Scope, Store};

pub struct Overview<'a> {
    config: &'a ServerConfig,
    store: &'a Store,
    scope: Scope,
    /// Of the repositories in that scope.
    paths: HashMap<RepoKey, String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass it as `after` for the next page. Null on the last one.
    pub next: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Place {
    /// The forge's name in the server file.
    pub forge: String,
    /// Such as `acme/infra`.
    pub repository: String,
    /// The pull request's number, if there is one.
    pub pull: Option<u64>,
    /// The pull request's page on the forge.
    pub pull_url: Option<String>,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[schemars(inline, extend("format" = "date-time"))]
pub struct Time(#[schemars(with = "String")] pub Timestamp);

impl Service {
    pub async fn overview(&self, scope: Scope) -> Result<Overview<'_>> {
        let repos = self.store.repos().await?.into_iter().filter(|repo| scope.has(&repo.key));
        let paths = repos.map(|repo| (repo.key, repo.path)).collect();
        Ok(Overview { config: &self.config, store: &self.store, scope, paths })
    }

    pub async fn overview_of(&self, repo: &RepoKey) -> Result<Overview<'_>> {
        self.overview(Scope::Only([repo.clone()].into())).await
    }
}

impl Overview<'_> {
    pub fn has_repositories(&self) -> bool {
        !self.paths.is_empty()
    }

    pub async fn counts(&self) -> Result<Counts> {
        self.store.counts(&self.scope).await
    }

    /// Its scope, narrowed to the filter's `repository`.
    fn scope_of(&self, filter: &Filter) -> Scope {
        let Some(typed) = filter.repository.as_ref().map(|name| format!("/{name}")) else { return self.scope.clone() };
        let is_meant =
            |(key, path): &(&RepoKey, &String)| format!("/{}/{path}", key.forge).to_lowercase().ends_with(&typed);
        Scope::Only(self.paths.iter().filter(is_meant).map(|(key, _)| key.clone()).collect())
    }

    pub fn place_of(&self, subject: &Subject) -> Place {
        self.place(&subject.repo, subject.topic.pull())
    }

    fn place(&self, repo: &RepoKey, pull: Option<PullNumber>) -> Place {
        let repository = self.paths.get(repo).cloned().unwrap_or_else(|| repo.id.to_string());
        Place {
            forge: repo.forge.clone(),
            pull: pull.map(|number| number.0),
            pull_url: pull.and_then(|number| self.config.pull_page(&repo.forge, &repository, number)),
            repository,
        }
    }

    /// Redacts the server's secrets. Use it on any text that comes from a repository or a person.
    fn hide(&self, text: &str) -> String {
        self.config.secrets.redact(text)
    }

    fn hide_some(&self, text: Option<&String>) -> Option<String> {
        text.map(|text| self.hide(text))
    }
}

impl<T> Page<T> {
    pub fn empty() -> Self {
        Self { items: Vec::new(), next: None }
    }

    fn of<Row>(paged: Paged<Row>, show: impl Fn(&Row) -> T) -> Self {
        Self { items: paged.rows.iter().map(show).collect(), next: paged.next.map(|cursor| cursor.to_string()) }
    }
}

impl Place {
    pub fn label(&self) -> String {
        self.pull.map_or_else(|| self.repository.clone(), |number| format!("{} #{number}", self.repository))
    }
}

impl Time {
    pub fn clock(self) -> String {
        clock(self.0)
    }

    /// Such as "5m ago" or "in 2d".
    pub fn relative(self) -> String {
        let passed = Timestamp::now().duration_since(self.0);
        if passed.as_secs() < 0 { format!("in {}", roughly(passed.abs())) } else { format!("{} ago", roughly(passed)) }
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}", self.0)
    }
}
