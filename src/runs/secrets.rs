//! The secrets that are known before a run, and those that it reveals.

use anyhow::Result;
use jiff::Timestamp;

use crate::config::ServerConfig;
use crate::model::{HookKind, Purpose, Run, RunId, StateStorage};
use crate::plan::{Origin, Plan, Secrets};
use crate::runner::{RunResult, secrets_of_step};
use crate::runtime::blocking;
use crate::store::Store;

const SECONDS_A_DAY: i64 = 24 * 3600;

/// An apply's own output does not say which values are sensitive, but its plan does.
pub async fn known_secrets(config: &ServerConfig, store: &Store, run: &Run) -> Result<Secrets> {
    let plan = stored_plan(store, &config.secrets, run.as_apply().map(|apply| &apply.plan)).await?;
    let mut secrets = plan.map_or_else(|| config.secrets.clone(), |plan| plan.secrets.clone());
    if let StateStorage::Http { password, .. } = &run.source.storage {
        secrets.merge(&Secrets::new(password.clone()));
    }
    for step in &run.source.steps {
        if let HookKind::Value(name) = &step.kind {
            secrets.merge(&secrets_of_step(name, &step.command));
        }
    }
    run.source.sensitive_inputs().iter().for_each(|input| secrets.add_json(&input.json));
    Ok(secrets)
}

pub async fn remember_secrets(config: &ServerConfig, store: &Store, run: &Run, result: &RunResult) -> Result<()> {
    let is_of_branch = run.as_plan().is_some_and(|plan| matches!(plan.purpose, Purpose::Drift | Purpose::CatchUp));
    let origin = Origin {
        subject: run.subject.to_string(),
        is_deployed: !run.source.ephemeral && (is_of_branch || run.as_apply().is_some()),
        is_whole: result.observed.plan.is_some() && result.outcome.succeeded(),
        day: Timestamp::now().as_second() / SECONDS_A_DAY,
        history_days: config.keep_history.duration().as_secs().cast_signed() / SECONDS_A_DAY,
    };
    store.remember_secrets(run, &result.learnt, &origin).await
}

/// A run's plan, with the `known` secrets and its own hidden. `None` if it has none, or a teardown has deleted it.
pub async fn stored_plan(store: &Store, known: &Secrets, run: Option<&RunId>) -> Result<Option<Plan>> {
    let Some(run) = run else { return Ok(None) };
    let (json, known) = (store.blob(&run.plan_json()).await?, known.clone());
    blocking(move || Ok(json.map(|json| Plan::read(&json, &known)).transpose()?)).await
}
