//! Looks for findings in a plan that has just ended, and carries out the runs that prove their fixes.

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::blocking;
use super::materials::{materials, secrets};
use super::patience::patiently;
use crate::config::ServerConfig;
use crate::engine::{Harvest, RunDir};
use crate::findings::{self, Evidence, Observed, Source, Trial};
use crate::model::{Insight, Outcome, PlanTask, Run, Task, Verdict};
use crate::plan::Diagnostic;
use crate::store::Store;

/// Fills in a plan's insight. It starts no engine, and waits out an outage, since a finding may be
/// all that keeps a rule from applying the plan.
pub(super) async fn inspect(config: &ServerConfig, store: &Store, run: &Run, dir: &RunDir, harvest: &mut Harvest) {
    let outcome = &mut harvest.outcome;
    let Some(task) = run.plan_task().filter(|_| matches!(outcome.verdict, Verdict::Succeeded | Verdict::Failed)) else {
        return;
    };
    match patiently("look for findings", || first_insight(config, store, run, task, dir)).await {
        Ok(insight) => outcome.insight = insight,
        Err(error) => {
            tracing::warn!("cannot look for findings: {error:#}");
            outcome.insight.notes.push("furrow could not look for findings in this plan. Its log says why.".to_owned());
        }
    }
}

async fn first_insight(
    config: &ServerConfig,
    store: &Store,
    run: &Run,
    task: &PlanTask,
    dir: &RunDir,
) -> Result<Insight> {
    let (known, dir, planned, engine) =
        (secrets(config, store, run).await?, dir.clone(), task.clone(), run.recipe.engine);
    let mut evidence = blocking(move || Ok(Evidence::read(&dir.observed(), &known, planned, engine))).await?;
    if evidence.calls_for_sources() {
        let archives = [store.blob(&run.recipe.source).await?, before(store, task).await?];
        let run = run.clone();
        evidence = blocking(move || with_sources(evidence, &run, archives.each_ref().map(Option::as_deref))).await?;
    }
    blocking(move || Ok(findings::inspect(&evidence))).await
}

pub(super) async fn prove(config: &ServerConfig, store: &Store, run: &Run, dir: &RunDir) -> Result<Harvest> {
    let Task::Prove { plan, planned } = run.task.clone() else { bail!("this run proves nothing") };
    let mut materials = materials(config, store, run).await?;
    materials.bundle = store.blob(&plan.bundle()).await?;
    let (plan_json, before) = (store.blob(&plan.plan_json()).await?, before(store, &planned).await?);
    let (known, run, dir) = (secrets(config, store, run).await?, run.clone(), dir.clone());
    blocking(move || {
        let mut is_cancelled = false;
        let mut bench = |trial: &Trial| {
            is_cancelled |= dir.is_cancelled();
            if is_cancelled {
                return Observed::default();
            }
            dir.run_trial(&run, &planned, &materials, trial).unwrap_or_else(|error| {
                tracing::warn!("cannot try a fix: {error:#}");
                Observed::default()
            })
        };
        // Of a plan that failed, the store has neither the JSON nor the state.
        let observed = match plan_json {
            Some(json) => Observed { plan: Some(json), ..Observed::default() },
            None => bench(&Trial::Again),
        };
        let evidence = Evidence::read(&observed, &known, planned.clone(), run.recipe.engine);
        let evidence = with_sources(evidence, &run, [Some(&materials.source), before.as_deref()])?;
        let insight = findings::prove(&evidence, &mut bench);
        Ok(match insight {
            _ if is_cancelled || dir.is_cancelled() => Harvest::failure(Verdict::Cancelled, Vec::new()),
            None => Harvest::failure(Verdict::Failed, vec![Diagnostic::error("The plan could not be made again", "")]),
            Some(insight) => Outcome { insight, ..Outcome::new(Verdict::Succeeded, Timestamp::now()) }.into(),
        })
    })
    .await
}

async fn before(store: &Store, task: &PlanTask) -> Result<Option<Vec<u8>>> {
    match &task.before {
        Some(id) => Ok(Some(store.needed_blob(id).await?)),
        None => Ok(None),
    }
}

fn with_sources(evidence: Evidence, run: &Run, [planned, before]: [Option<&[u8]>; 2]) -> Result<Evidence> {
    let read =
        |archive: Option<&[u8]>| archive.map(|archive| Source::unpack(archive, (&run.recipe).into())).transpose();
    Ok(Evidence { source: read(planned)?, before: read(before)?, ..evidence })
}
