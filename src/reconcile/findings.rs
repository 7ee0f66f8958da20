//! Looks for findings in a plan that has just ended, and carries out the runs that prove their fixes.

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::blocking;
use super::materials::{materials, secrets};
use super::patience::retrying;
use crate::config::ServerConfig;
use crate::engine::{RunDir, RunResult};
use crate::findings::{self, Evidence, Observed, Source, Trial};
use crate::model::{Analysis, Operation, Outcome, PlanOperation, Run, Verdict};
use crate::plan::Diagnostic;
use crate::store::Store;

/// Fills in a plan's insight. It starts no engine, and waits out an outage, since a finding may be
/// all that keeps a rule from applying the plan.
pub(super) async fn inspect(config: &ServerConfig, store: &Store, run: &Run, dir: &RunDir, result: &mut RunResult) {
    let outcome = &mut result.outcome;
    let Some(operation) = run.as_plan().filter(|_| matches!(outcome.verdict, Verdict::Succeeded | Verdict::Failed))
    else {
        return;
    };
    match retrying("look for findings", || first_analysis(config, store, run, operation, dir)).await {
        Ok(analysis) => outcome.analysis = analysis,
        Err(error) => {
            tracing::warn!("cannot look for findings: {error:#}");
            outcome
                .analysis
                .notes
                .push("furrow could not look for findings in this plan. Its log says why.".to_owned());
        }
    }
}

async fn first_analysis(
    config: &ServerConfig,
    store: &Store,
    run: &Run,
    operation: &PlanOperation,
    dir: &RunDir,
) -> Result<Analysis> {
    let (known, dir, planned, engine) =
        (secrets(config, store, run).await?, dir.clone(), operation.clone(), run.source.engine);
    let mut evidence = blocking(move || Ok(Evidence::read(&dir.observed(), &known, planned, engine))).await?;
    if evidence.calls_for_sources() {
        let archives = [store.blob(&run.source.archive).await?, before(store, operation).await?];
        let run = run.clone();
        evidence = blocking(move || with_sources(evidence, &run, archives.each_ref().map(Option::as_deref))).await?;
    }
    blocking(move || Ok(findings::inspect(&evidence))).await
}

pub(super) async fn prove(config: &ServerConfig, store: &Store, run: &Run, dir: &RunDir) -> Result<RunResult> {
    let Operation::Prove { plan, planned } = run.operation.clone() else { bail!("this run proves nothing") };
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
        let evidence = Evidence::read(&observed, &known, planned.clone(), run.source.engine);
        let evidence = with_sources(evidence, &run, [Some(&materials.source), before.as_deref()])?;
        let analysis = findings::prove(&evidence, &mut bench);
        Ok(match analysis {
            _ if is_cancelled || dir.is_cancelled() => RunResult::failure(Verdict::Cancelled, Vec::new()),
            None => {
                RunResult::failure(Verdict::Failed, vec![Diagnostic::error("The plan could not be made again", "")])
            }
            Some(analysis) => Outcome { analysis, ..Outcome::new(Verdict::Succeeded, Timestamp::now()) }.into(),
        })
    })
    .await
}

async fn before(store: &Store, operation: &PlanOperation) -> Result<Option<Vec<u8>>> {
    match &operation.before {
        Some(id) => Ok(Some(store.needed_blob(id).await?)),
        None => Ok(None),
    }
}

fn with_sources(evidence: Evidence, run: &Run, [planned, before]: [Option<&[u8]>; 2]) -> Result<Evidence> {
    let read =
        |archive: Option<&[u8]>| archive.map(|archive| Source::unpack(archive, (&run.source).into())).transpose();
    Ok(Evidence { source: read(planned)?, before: read(before)?, ..evidence })
}
