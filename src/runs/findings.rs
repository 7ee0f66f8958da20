//! Looks for findings in a plan that has just ended, and carries out the runs that prove their fixes.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Result;

use super::executor::Executor;
use super::handle::RunHandle;
use crate::findings::{self, EngineOutput, Evidence, Source, Trial};
use crate::model::{Analysis, OperationResult, PlanOperation, RunId, Verdict};
use crate::plan::Diagnostic;
use crate::runner::{RunResult, RunSpec};
use crate::runtime::{blocking, retrying};
use crate::store::Store;

/// Fills in a plan's analysis, without running the engine. It retries through a database outage, since a finding may be
/// all that stops an automatic apply.
pub async fn analyse(handle: &RunHandle<'_>, result: &mut RunResult) {
    let (Some(planned), Some(OperationResult::Plan(plan))) =
        (handle.spec.operation.as_plan(), &mut result.outcome.result)
    else {
        return;
    };
    if !matches!(result.outcome.verdict, Verdict::Succeeded | Verdict::Failed) {
        return;
    }
    let observed = Arc::new(std::mem::take(&mut result.observed));
    match retrying("look for findings", || first_analysis(handle, planned, observed.clone())).await {
        Ok(analysis) => plan.analysis = analysis,
        Err(error) => {
            tracing::warn!("cannot look for findings: {error:#}");
            plan.analysis.notes.push("furrow could not look for findings in this plan. Its log says why.".to_owned());
        }
    }
    result.observed = Arc::into_inner(observed).expect("the analysis has let go of it");
}

async fn first_analysis(
    handle: &RunHandle<'_>,
    planned: &PlanOperation,
    observed: Arc<EngineOutput>,
) -> Result<Analysis> {
    let (store, spec) = (&handle.runs.store, handle.spec.clone());
    let (credentials, options, engine) = (handle.credentials().await?, planned.clone(), spec.source.engine);
    let mut evidence = blocking(move || Ok(Evidence::read(&observed, &credentials.secrets, options, engine))).await?;
    evidence.checkout = Some(spec.checkout_name());
    if evidence.needs_sources() {
        let archives = [store.blob(&spec.source.archive).await?, before(store, planned).await?];
        evidence = blocking(move || with_sources(evidence, &spec, archives.each_ref().map(Option::as_deref))).await?;
    }
    blocking(move || Ok(findings::inspect(&evidence))).await
}

pub async fn prove(handle: &RunHandle<'_>, plan: &RunId, planned: PlanOperation) -> Result<RunResult> {
    let (store, inputs, cancelled) = (&handle.runs.store, handle.inputs().await?, handle.cancelled.clone());
    let (plan_json, before) = (store.blob(&plan.plan_json()).await?, before(store, &planned).await?);
    let proof = move |executor: &dyn Executor, spec: &RunSpec| {
        let mut try_out = |trial: &Trial| match cancelled.load(Ordering::SeqCst) {
            true => EngineOutput::default(),
            false => executor.trial(spec, &inputs, trial).unwrap_or_else(|error| {
                tracing::warn!("cannot try a fix: {error:#}");
                EngineOutput::default()
            }),
        };
        // The store has neither the JSON nor the state of a plan that failed, so it is planned again.
        let observed = match plan_json {
            Some(json) => EngineOutput { plan: Some(json), ..EngineOutput::default() },
            None => try_out(&Trial::Again),
        };
        let evidence = Evidence::read(&observed, &inputs.credentials.secrets, planned, spec.source.engine);
        let evidence = with_sources(evidence, spec, [Some(&inputs.source), before.as_deref()])?;
        Ok(match findings::prove(&evidence, &mut try_out) {
            _ if cancelled.load(Ordering::SeqCst) => RunResult::bare(Verdict::Cancelled, None),
            None => RunResult::bare(Verdict::Failed, Some(Diagnostic::error("The plan could not be made again", ""))),
            Some(analysis) => {
                let mut result = RunResult::bare(Verdict::Succeeded, None);
                result.outcome.result = Some(OperationResult::Proof(analysis));
                result
            }
        })
    };
    handle.call(proof).await
}

async fn before(store: &Store, planned: &PlanOperation) -> Result<Option<Vec<u8>>> {
    match &planned.before {
        Some(id) => Ok(Some(store.needed_blob(id).await?)),
        None => Ok(None),
    }
}

fn with_sources(evidence: Evidence, spec: &RunSpec, [planned, before]: [Option<&[u8]>; 2]) -> Result<Evidence> {
    let read =
        |archive: Option<&[u8]>| archive.map(|archive| Source::unpack(archive, (&spec.source).into())).transpose();
    Ok(Evidence { source: read(planned)?, before: read(before)?, checkout: Some(spec.checkout_name()), ..evidence })
}
