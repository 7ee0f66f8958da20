//! Runs, without their source and variables.

use anyhow::Result;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Overview, Page, Place, Time};
use crate::decide::state_changes;
use crate::model::{Run, roughly};
use crate::plan::Counts;
use crate::service::search::Query;
use crate::store::{Filter, RunRow};

/// One run of OpenTofu or Terraform.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Run")]
pub struct RunInfo {
    pub id: String,
    /// `destroy` applies a plan that empties the state, and `cleanup` verifies that. `prove` tries the fixes of
    /// findings, `read` reads outputs for a dependant, `inspect` asks the engine where a state is or which states a
    /// root reads, and `exec` is an engine command such as `force-unlock`.
    #[schemars(extend("enum" = ["plan", "apply", "destroy", "cleanup", "prove", "read", "inspect", "exec"]))]
    pub kind: &'static str,
    /// The reason for the plan that it makes or applies.
    #[schemars(extend("enum" = ["proposal", "catch_up", "take_back", "drift", "teardown", null]))]
    pub purpose: Option<&'static str>,
    /// `silent`: its replica no longer answers. `interrupted`: its process died.
    #[schemars(extend("enum" = [
        "queued", "running", "cancelling", "silent", "succeeded", "failed", "cancelled", "interrupted"
    ]))]
    pub status: &'static str,
    #[serde(flatten)]
    pub place: Place,
    pub project: String,
    /// The id of its environment, whose record may be gone.
    pub environment: String,
    pub branch: String,
    pub commit: String,
    /// The id under which an apply was approved.
    pub plan_id: Option<String>,
    /// The run that made the plan which it applies.
    pub plan_run: Option<String>,
    /// `user LOGIN`, `rule` or `operator`.
    pub approved_by: Option<String>,
    /// What a plan that succeeded would change.
    pub changes: Option<Changes>,
    /// What an apply did, as the engine counts it.
    pub applied: Option<Applied>,
    pub engine_version: Option<String>,
    pub created_at: Time,
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
    /// `changes` or `applied`, in a few words.
    pub summary: Option<String>,
    /// In a search, the addresses that were found.
    pub matches: Option<Matches>,
    /// Signs the link to its page, for a reader who has not signed in.
    #[serde(skip)]
    pub key: Option<String>,
    #[serde(skip)]
    pub by_operator: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Changes {
    pub create: usize,
    pub update: usize,
    pub replace: usize,
    pub delete: usize,
    /// Nothing changes at all: no output, move or import either.
    pub empty: bool,
    pub destructive: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Applied {
    pub added: usize,
    pub changed: usize,
    pub destroyed: usize,
}

#[derive(Serialize, JsonSchema)]
pub struct Matches {
    pub count: usize,
    /// The first five.
    pub first: Vec<Match>,
}

#[derive(Serialize, JsonSchema)]
pub struct Match {
    pub address: String,
    /// What the run did to it, or for a plan would do.
    #[schemars(extend("enum" = ["create", "update", "replace", "delete", "forget", "import", "move", "other"]))]
    pub action: &'static str,
}

impl Overview<'_> {
    pub async fn runs(&self, filter: &Filter) -> Result<Page<RunInfo>> {
        match filter.text.as_deref().and_then(Query::parse) {
            Some(query) => self.search(&query, filter).await,
            None => Ok(Page::of(self.store.run_rows(&self.scope_of(filter), filter).await?, |row| self.run(row))),
        }
    }

    pub async fn queue(&self, limit: usize) -> Result<Vec<RunInfo>> {
        Ok(self.store.queue_rows(&self.scope, limit).await?.iter().map(|row| self.run(row)).collect())
    }

    pub fn run(&self, row: &RunRow) -> RunInfo {
        let run = &row.run;
        let (outcome, apply) = (run.outcome.as_ref(), run.as_apply());
        let applied = run.apply_result().and_then(|result| result.applied);
        let applied = applied.map(|[added, changed, destroyed]| Applied { added, changed, destroyed });
        RunInfo {
            id: run.id.to_string(),
            kind: run.kind(),
            purpose: run.as_plan().or(apply.map(|apply| &apply.planned)).map(|operation| operation.purpose.into()),
            status: RunInfo::status_of(row),
            place: self.place_of(&run.subject),
            project: self.hide(&run.project),
            environment: run.state_id.to_string(),
            branch: self.hide(&run.source.branch),
            commit: run.source.commit.to_string(),
            plan_id: apply.map(|apply| apply.plan_id.to_string()),
            plan_run: apply.map(|apply| apply.plan.to_string()),
            approved_by: apply.map(|apply| apply.actor.to_string()),
            changes: run.changes().map(|changes| {
                let Counts { create, update, replace, delete, .. } = changes.counts;
                Changes { create, update, replace, delete, empty: changes.empty, destructive: changes.destructive }
            }),
            summary: run.changes().map(|changes| changes.counts.headline()).or_else(|| what_it_did(run, &applied)),
            applied,
            matches: None,
            key: None,
            by_operator: row.by_operator,
            engine_version: outcome.and_then(|outcome| outcome.engine_version.clone()),
            created_at: Time(run.created_at),
            started_at: row.began_at.map(Time),
            finished_at: outcome.map(|outcome| Time(outcome.finished_at)),
        }
    }
}

impl RunInfo {
    pub fn status_of(row: &RunRow) -> &'static str {
        match &row.run.outcome {
            Some(outcome) => outcome.verdict.into(),
            None if row.is_unreachable => "silent",
            None if row.is_cancelled => "cancelling",
            None if row.is_queued => "queued",
            None => "running",
        }
    }

    /// The words before its project's name in a heading, as in "Check drift of prod".
    pub fn label(&self) -> &'static str {
        match (self.kind, self.purpose) {
            ("plan", Some("drift")) => "Check drift of",
            ("plan", Some("teardown")) => "Plan teardown of",
            ("plan", _) => "Plan",
            ("apply", _) => "Apply",
            ("destroy", _) => "Destroy",
            ("cleanup", _) => "Clean up",
            ("prove", _) => "Try fixes for",
            ("read", _) => "Read outputs of",
            ("inspect", _) => "Inspect",
            _ => "Run a command on",
        }
    }

    pub fn is_destructive(&self) -> bool {
        self.changes.as_ref().is_some_and(|changes| changes.destructive)
    }

    pub fn is_active(&self) -> bool {
        self.finished_at.is_none()
    }

    /// How long it ran, or has been running.
    pub fn took(&self) -> Option<String> {
        let took = self.finished_at.map_or_else(Timestamp::now, |at| at.0).duration_since(self.started_at?.0);
        Some(if took.as_secs() < 1 { "<1s".to_owned() } else { roughly(took) })
    }
}

fn what_it_did(run: &Run, applied: &Option<Applied>) -> Option<String> {
    let counts =
        applied.iter().flat_map(|it| [(it.added, "added"), (it.changed, "changed"), (it.destroyed, "destroyed")]);
    let counts = counts.filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}"));
    let all = state_changes(run).into_iter().chain(counts).reduce(|list, part| format!("{list}, {part}"));
    all.or_else(|| applied.as_ref().map(|_| "no resource changed".to_owned()))
}
