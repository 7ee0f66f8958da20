//! Looks for findings in a plan that has just ended, and carries out the runs that prove their fixes.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result};
use tokio::runtime::Handle;

use super::executor::{Executor, TrialLost};
use super::handle::RunHandle;
use super::secrets::stored_plan;
use crate::findings::{self, EngineOutput, Evidence, Source, Trial};
use crate::model::{
    Analysis, DEFAULT_WORKSPACE, MatchedPlan, Operation, OperationResult, PlanOperation, ProofTask, RunId,
    SourceArchive, StateStorage, Verdict,
};
use crate::plan::Diagnostic;
use crate::runner::{RunResult, RunSpec};
use crate::runtime::{blocking, retrying};
use crate::store::Store;

/// Fills in a plan's analysis, without running the engine. It retries through a database outage, since a finding may be
/// all that stops an automatic apply.
pub async fn analyse(handle: &RunHandle, executor: &dyn Executor, result: &mut RunResult) {
    let (Some(planned), Some(OperationResult::Plan(plan))) =
        (handle.spec.operation.as_plan(), &mut result.outcome.result)
    else {
        return;
    };
    if !matches!(result.outcome.verdict, Verdict::Succeeded | Verdict::Failed) {
        return;
    }
    let observed = Arc::new(std::mem::take(&mut result.observed));
    match retrying("look for findings", || first_analysis(handle, executor, planned, observed.clone())).await {
        Ok(analysis) => plan.analysis = analysis,
        Err(error) => {
            tracing::warn!("cannot look for findings: {error:#}");
            plan.analysis.notes.push("furrow could not look for findings in this plan. Its log says why.".to_owned());
        }
    }
    result.observed = Arc::into_inner(observed).expect("the analysis has let go of it");
}

async fn first_analysis(
    handle: &RunHandle,
    executor: &dyn Executor,
    planned: &PlanOperation,
    observed: Arc<EngineOutput>,
) -> Result<Analysis> {
    let (store, spec) = (&handle.runs.store, handle.spec.clone());
    let (secrets, options, engine) = (executor.given_secrets().await?, planned.clone(), spec.source.engine);
    let mut evidence = blocking(move || Ok(Evidence::read(&observed, &secrets, options, engine))).await?;
    evidence.checkout = Some(spec.checkout_name());
    if evidence.needs_sources() {
        let archives = [store.source(&spec.source.archive).await?, before(store, planned).await?];
        evidence = blocking(move || with_sources(evidence, &spec, archives.each_ref().map(Option::as_deref))).await?;
    }
    blocking(move || Ok(findings::inspect(&evidence))).await
}

pub async fn prove(
    handle: &Arc<RunHandle>,
    executor: &Arc<dyn Executor>,
    plan: &RunId,
    planned: PlanOperation,
) -> Result<RunResult> {
    let task = match &handle.spec.operation {
        Operation::Prove { scope, .. } => scope.task.clone(),
        _ => None,
    };
    if let Some(ProofTask::Match(plans)) = task {
        return match_plans(handle, plans).await;
    }
    let (store, source, secrets) = (&handle.runs.store, handle.source().await?, executor.given_secrets().await?);
    let (plan_json, before) = (store.blob(&plan.plan_json()).await?, before(store, &planned).await?);
    let is_unplanned = *plan == RunId::default();
    let (handle, executor) = (handle.clone(), executor.clone());
    let proof = move || {
        let RunHandle { spec, cancelled, .. } = &*handle;
        let lost = OnceCell::new();
        let run = |trial: &Trial| match cancelled.load(Ordering::SeqCst) || lost.get().is_some() {
            true => EngineOutput::default(),
            false => Handle::current().block_on(executor.trial(trial.into())).unwrap_or_else(|error| {
                tracing::warn!("cannot try a fix: {error:#}");
                error.downcast().into_iter().for_each(|TrialLost(cause)| drop(lost.set(cause.redacted(&secrets))));
                EngineOutput::default()
            }),
        };
        let unless_stopped = |result| match (cancelled.load(Ordering::SeqCst), lost.get()) {
            (true, _) => RunResult::bare(Verdict::Cancelled, None),
            (_, Some(cause)) => RunResult::bare(Verdict::Failed, Some(Diagnostic::clone(cause))),
            _ => result,
        };
        // A plan would create a missing workspace, and furrow may have no record by which to remove it again.
        let may_lack_workspace =
            is_unplanned && spec.source.workspace != DEFAULT_WORKSPACE && spec.source.storage != StateStorage::Local;
        let has_no_state = match may_lack_workspace.then(|| run(&Trial::State).state) {
            Some(None) => return Ok(unless_stopped(failed("The state could not be read"))),
            Some(Some(state)) => state.trim_ascii().is_empty(),
            None => false,
        };
        let mut try_out = |trial: &Trial| match *trial {
            Trial::Again if has_no_state => run(&Trial::PlanFromNothing { edits: &[] }),
            Trial::Plan { edits, .. } if has_no_state => run(&Trial::PlanFromNothing { edits }),
            _ => run(trial),
        };
        let observed = match plan_json {
            Some(json) => EngineOutput { plan: Some(json), ..EngineOutput::default() },
            None if matches!(task, Some(ProofTask::Confirm { .. })) => EngineOutput::default(),
            // The store has neither the JSON nor the state of a plan that failed or was never made.
            None => try_out(&Trial::Again),
        };
        let evidence = Evidence::read(&observed, &secrets, planned, spec.source.engine);
        let evidence = with_sources(evidence, spec, [Some(&*source), before.as_deref()])?;
        let analysis = match &task {
            Some(task) => Some(findings::take_part(&evidence, task, &mut try_out)),
            None => findings::prove(&evidence, &mut try_out),
        };
        Ok(unless_stopped(analysis.map_or_else(|| failed("The plan could not be made again"), succeeded)))
    };
    blocking(proof).await
}

async fn match_plans(handle: &RunHandle, wanted: Vec<MatchedPlan>) -> Result<RunResult> {
    let (known, mut plans) = (handle.credentials().await?.secrets.clone(), Vec::new());
    for one in wanted {
        let Some(plan) = stored_plan(&handle.runs.store, &known, Some(&one.run)).await? else {
            return Ok(failed("A plan to compare with is no longer stored"));
        };
        plans.push((one, plan));
    }
    blocking(move || Ok(succeeded(findings::match_plans(&plans)))).await
}

fn succeeded(analysis: Analysis) -> RunResult {
    let mut result = RunResult::bare(Verdict::Succeeded, None);
    result.outcome.result = Some(OperationResult::Proof(analysis));
    result
}

fn failed(why: &str) -> RunResult {
    RunResult::bare(Verdict::Failed, Some(Diagnostic::error(why, "")))
}

async fn before(store: &Store, planned: &PlanOperation) -> Result<Option<Box<dyn SourceArchive>>> {
    match &planned.before {
        Some(id) => store.source(id).await?.with_context(|| format!("the store no longer has {id}")).map(Some),
        None => Ok(None),
    }
}

fn with_sources(
    evidence: Evidence,
    spec: &RunSpec,
    [planned, before]: [Option<&dyn SourceArchive>; 2],
) -> Result<Evidence> {
    let read = |archive: Option<&dyn SourceArchive>| {
        archive.map(|it| Source::unpack(it.open(), (&spec.source).into())).transpose()
    };
    Ok(Evidence { source: read(planned)?, before: read(before)?, checkout: Some(spec.checkout_name()), ..evidence })
}
