//! Environments, their outputs, and the locks on them.

use anyhow::Result;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Overview, Page, Place, Time};
use crate::decide::{self, Environment};
use crate::model::{RepoKey, StateId, StateSummary, Subject};
use crate::plan::{Output, block_address};
use crate::service::redaction::except_names;
use crate::store::{Cursor, Filter, Paged, RunRow};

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
    /// Whether its last apply, or its teardown, has failed and nothing has made up for that.
    #[schemars(extend("enum" = ["apply", "teardown", null]))]
    pub failed: Option<&'static str>,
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
    /// Whether that pull request is still open.
    pub open: bool,
    pub since: Time,
}

impl Overview<'_> {
    /// Sorted by repository and name. The fields to sort and filter by are encrypted, so SQL cannot do it.
    pub async fn environments(&self, filter: &Filter) -> Result<Page<EnvironmentInfo>> {
        let all = self.store.environments_in(&self.scope_of(filter)).await?;
        let placed = all.iter().filter(|own| self.passes(own, filter)).map(|own| (self.cursor(own), own));
        let mut rows: Vec<_> = placed.filter(|(cursor, _)| Some(cursor) > filter.after.as_ref()).collect();
        rows.sort_by(|(one, _), (other, _)| one.cmp(other));
        Ok(Page::of(Paged::cut(rows, filter.limit), |own| self.environment(own)))
    }

    fn passes(&self, environment: &Environment, filter: &Filter) -> bool {
        let name = self.hide(&environment.label()).to_lowercase();
        filter.pull.is_none_or(|number| environment.pull == Some(number))
            && filter.project.as_ref().is_none_or(|project| *project == environment.project.to_lowercase())
            && filter.text.iter().flat_map(|text| text.split_whitespace()).all(|word| name.contains(word))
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
            failed: match environment.teardown() {
                Some(teardown) if teardown.failures > 0 => Some("teardown"),
                _ => environment.failed_apply.as_ref().map(|_| "apply"),
            },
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

    /// The addresses in its state, sorted. They may be fewer than its `resources`, until a run next reads the state.
    pub async fn resources(&self, environment: &Environment) -> Result<Vec<String>> {
        let (stored, count) = (self.store.resources(&environment.state_id).await?, environment.resource_count());
        let mut addresses = match stored {
            Some(all) if Some(all.len()) == count => all,
            _ if count == Some(environment.last_seen.resource_count) => environment.last_seen.resources.clone(),
            _ => Vec::new(),
        };
        let subject = environment.owner().map(|topic| environment.repo.subject(topic));
        let remembered = self.store.secrets(&environment.repo, subject.as_ref()).await?;
        let mut secrets = except_names(&remembered, addresses.iter().map(|it| block_address(it)).unique());
        secrets.merge(&self.config.secrets);
        addresses.iter_mut().for_each(|address| *address = secrets.redact(address));
        addresses.sort();
        Ok(addresses)
    }

    /// The name and the origin of the environment with this id, from its record or else from its history.
    pub async fn name_of(&self, state_id: &StateId) -> Result<Option<(String, Place)>> {
        if let Some(own) = self.store.environment(state_id).await?.filter(|own| self.scope.has(&own.repo)) {
            return Ok(Some((self.hide(&own.label()), self.place(&own.repo, own.pull))));
        }
        let last = Filter { environment: Some(state_id.clone()), limit: 1, ..Filter::default() };
        if let Some(RunRow { run, .. }) = self.store.run_rows(&self.scope, &last).await?.rows.pop() {
            let pull = run.subject.topic.pull().filter(|_| run.source.ephemeral);
            return Ok(Some((self.hide(&decide::label(&run.project, pull)), self.place(&run.subject.repo, pull))));
        }
        let entry = self.store.audit_rows(&self.scope, &last).await?.rows.pop();
        Ok(entry.and_then(|entry| Some((self.hide(&entry.project?), self.place_of(&entry.subject)))))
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
        Ok(Page::of(self.store.lock_rows(&self.scope_of(filter), filter).await?, |lock| LockInfo {
            environment: lock.state_id.to_string(),
            project: self.hide_some(lock.environment.as_ref().map(|environment| &environment.project)),
            place: self.place_of(&lock.holder),
            open: lock.is_holder_open,
            since: Time(lock.since),
        }))
    }
}

impl EnvironmentInfo {
    /// Its state for people, to whom a failed apply must not read as "live".
    pub fn badge(&self) -> &'static str {
        match self.failed {
            _ if self.active_run.is_some() => self.state,
            Some("teardown") => "teardown failed",
            Some(_) => "apply failed",
            None => self.state,
        }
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
