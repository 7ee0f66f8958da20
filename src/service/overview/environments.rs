//! Environments, their outputs, and the locks on them.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Overview, Page, Place, Time};
use crate::decide::{self, Environment};
use crate::model::{RepoKey, StateSummary, Subject};
use crate::plan::Output;
use crate::service::redaction::except_names;
use crate::store::{Cursor, Filter, Paged};

/// Every value of [`Environment::phase`].
pub const STATES: [&str; 7] = ["planned", "applying", "live", "parking", "parked", "terminating", "unmanaged"];

/// One Terraform state, and what furrow knows about it.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Environment")]
pub struct EnvironmentInfo {
    pub id: String,
    /// Such as `prod` or `preview/pr-7`.
    pub name: String,
    /// `pull` is set for an ephemeral one only.
    #[serde(flatten)]
    pub place: Place,
    pub project: String,
    pub dir: String,
    pub workspace: String,
    #[schemars(extend("enum" = STATES))]
    pub state: &'static str,
    /// What it is waiting for, as text that may change between releases.
    pub waits_for: Option<String>,
    /// The number of resources in its state when that was last read. Null if furrow has not seen the state.
    pub resources: Option<usize>,
    /// The pull request's head, while an ephemeral one is live and known to match that commit.
    pub up_to_date_with: Option<String>,
    /// The commit of the last apply, whether or not that succeeded.
    pub applied_commit: Option<String>,
    pub applied_at: Option<Time>,
    pub created_at: Time,
    pub expires_at: Option<Time>,
    /// The id of the run that may be changing it now.
    pub active_run: Option<String>,
    /// The id of a backend lock that a crashed run left behind.
    pub state_lock: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Output")]
pub struct OutputInfo {
    pub name: String,
    pub sensitive: bool,
    /// Null if it is sensitive. In any other, a copy of a secret reads `(sensitive value)`.
    #[schemars(with = "Value")]
    pub value: Box<RawValue>,
    #[serde(skip)]
    pub text: String,
    /// The value, if it is safe to link to.
    #[serde(skip)]
    pub url: Option<String>,
}

/// A pull request's lock on a standing environment.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Lock")]
pub struct LockInfo {
    /// The environment's id.
    pub environment: String,
    pub project: Option<String>,
    #[serde(flatten)]
    pub place: Place,
    pub since: Time,
}

impl Overview<'_> {
    /// Sorted by repository and name. The fields to sort and filter by are encrypted, so SQL cannot do it.
    pub async fn environments(&self, filter: &Filter) -> Result<Page<EnvironmentInfo>> {
        let all = self.store.environments().await?;
        let placed = all.iter().filter(|own| self.passes(own, filter)).map(|own| (self.cursor(own), own));
        let mut rows: Vec<_> = placed.filter(|(cursor, _)| Some(cursor) > filter.after.as_ref()).collect();
        rows.sort_by(|(one, _), (other, _)| one.cmp(other));
        Ok(Page::of(Paged::cut(rows, filter.limit), |own| self.environment(own)))
    }

    fn passes(&self, environment: &Environment, filter: &Filter) -> bool {
        let Place { forge, repository, .. } = self.place(&environment.repo, None);
        let names = [format!("{forge}/{repository}").to_lowercase(), repository.to_lowercase()];
        filter.repository.as_ref().is_none_or(|name| names.contains(name))
            && filter.pull.is_none_or(|number| environment.pull == Some(number))
            && filter.project.as_ref().is_none_or(|project| *project == environment.project)
            && filter.state.as_ref().is_none_or(|state| state == environment.phase())
    }

    fn cursor(&self, environment: &Environment) -> Cursor {
        let (path, project) = (self.place(&environment.repo, None).repository, self.hide(&environment.project));
        let pull = environment.pull.map_or(0, |number| number.0);
        Cursor(0, 0, format!("{path}\n{project}\n{pull:020}\n{}", environment.state_id))
    }

    pub fn environment(&self, environment: &Environment) -> EnvironmentInfo {
        let (applied, state) = (environment.applied.as_ref(), environment.phase());
        EnvironmentInfo {
            id: environment.state_id.to_string(),
            name: self.hide(&environment.label()),
            place: self.place(&environment.repo, environment.pull),
            project: self.hide(&environment.project),
            dir: self.hide(&environment.dir),
            workspace: self.hide(&environment.workspace),
            state,
            waits_for: decide::waiting_for(environment).map(|words| self.hide(words)),
            resources: environment.resource_count(),
            up_to_date_with: environment.serves.as_ref().filter(|_| state == "live").map(ToString::to_string),
            applied_commit: applied.map(|applied| applied.commit.to_string()),
            applied_at: applied.map(|applied| Time(applied.at)),
            created_at: Time(environment.created_at),
            expires_at: environment.expires_at().filter(|_| environment.teardown().is_none()).map(Time),
            active_run: environment.writer.as_ref().map(ToString::to_string),
            state_lock: environment.state_lock.as_ref().map(|lock| self.hide(&lock.id)),
        }
    }

    pub async fn outputs(&self, environment: &Environment) -> Result<Vec<OutputInfo>> {
        let subject = environment.owner().map(|topic| environment.repo.subject(topic));
        self.outputs_in(&environment.last_seen, &environment.repo, subject.as_ref()).await
    }

    /// The outputs are redacted again, since another project may have marked a value as sensitive after this state was
    /// read.
    pub async fn outputs_in(
        &self,
        state: &StateSummary,
        repo: &RepoKey,
        subject: Option<&Subject>,
    ) -> Result<Vec<OutputInfo>> {
        let names = state.outputs.iter().map(|output| output.name.as_str());
        let mut secrets = except_names(&self.store.secrets(repo, subject).await?, names);
        secrets.merge(&self.config.secrets);
        let outputs = state.outputs.iter().map(|output| output.redacted(&secrets));
        outputs.map(|output| OutputInfo::of(&output)).collect()
    }

    pub async fn locks(&self, filter: &Filter) -> Result<Page<LockInfo>> {
        Ok(Page::of(self.store.lock_rows(filter).await?, |lock| LockInfo {
            environment: lock.state_id.to_string(),
            project: self.hide_some(lock.environment.as_ref().map(|environment| &environment.project)),
            place: self.place_of(&lock.holder),
            since: Time(lock.since),
        }))
    }
}

impl OutputInfo {
    fn of(output: &Output) -> Result<Self> {
        let json = output.json().unwrap_or_else(|| Value::Null.to_string());
        Ok(Self {
            name: output.name.clone(),
            sensitive: output.value.is_none(),
            text: match &output.value {
                Some(value) if output.exact.is_none() => {
                    value.as_str().map_or_else(|| format!("{value:#}"), Into::into)
                }
                _ => json.clone(),
            },
            url: output.url().map(str::to_owned),
            value: RawValue::from_string(json)?,
        })
    }
}
