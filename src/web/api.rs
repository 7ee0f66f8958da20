//! The routes of the JSON API, under `/api/v1`.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Extension, Json, Router};
use schemars::JsonSchema;
use serde::Serialize;

use super::App;
use super::openapi::Api;
use super::parameters::{OF_ENVIRONMENTS, OF_PULLS, OF_RECORDS, OF_RUNS};
use super::problem::{Problem, Result};
use super::visit::Visit;
use crate::decide::Environment;
use crate::model::{RunId, StateId};
use crate::service::Service;
use crate::service::overview::{EnvironmentInfo, OutputInfo, RunInfo};
use crate::store::RunRow;

/// An environment's outputs, from the last time that furrow read its state.
#[derive(Serialize, JsonSchema)]
struct Outputs {
    items: Vec<OutputInfo>,
}

pub(super) fn router() -> Router {
    Api::new()
        .list(("/runs", "listRuns", "Runs, newest first"), OF_RUNS, |service, filter| async move {
            service.overview().await?.runs(&filter).await
        })
        .item(("/runs/{id}", "getRun", "One run"), run)
        .text(("/runs/{id}/report", "getReport", "A run's whole report"), "text/markdown", report)
        .text(("/runs/{id}/log", "getLog", "A run's log, or its progress until it has ended"), "text/plain", log)
        .action::<RunInfo>(("/runs/{id}/cancel", "cancelRun", "Cancel a run; 409 if it has ended"), post(cancel))
        .list(
            ("/environments", "listEnvironments", "Environments, by name"),
            OF_ENVIRONMENTS,
            |service, filter| async move { service.overview().await?.environments(&filter).await },
        )
        .item(("/environments/{id}", "getEnvironment", "One environment"), environment)
        .item(("/environments/{id}/outputs", "getOutputs", "An environment's outputs"), outputs)
        .list(("/pulls", "listPulls", "Pull requests, by their latest run"), OF_PULLS, |service, filter| async move {
            service.overview().await?.pulls(&filter).await
        })
        .list(("/locks", "listLocks", "Locks, newest first"), OF_RECORDS, |service, filter| async move {
            service.overview().await?.locks(&filter).await
        })
        .list(("/audit", "listAudit", "The audit trail, newest first"), OF_RECORDS, |service, filter| async move {
            service.overview().await?.audit(&filter).await
        })
        .finish()
        .fallback(|| async { Problem::not_found("There is no such route. /api/v1/openapi.json lists them.") })
}

async fn run(service: App, Path(id): Path<RunId>) -> Result<Json<RunInfo>> {
    let row = find_run(&service, &id).await?;
    Ok(Json(service.overview().await?.run(&row)))
}

async fn report(service: App, Path(id): Path<RunId>) -> Result<String> {
    Ok(service.read_run(&find_run(&service, &id).await?.run).await?.report().await?)
}

async fn log(service: App, Path(id): Path<RunId>) -> Result<String> {
    Ok(service.log_of(&find_run(&service, &id).await?.run).await?)
}

async fn cancel(service: App, visit: Extension<Visit>, Path(id): Path<RunId>) -> Result<impl IntoResponse> {
    visit.check_csrf(None)?;
    if !service.halt(&find_run(&service, &id).await?.run).await? {
        return Err(Problem::new(StatusCode::CONFLICT, "This run has ended, so there is nothing to cancel."));
    }
    Ok((StatusCode::ACCEPTED, run(service, Path(id)).await?))
}

async fn environment(service: App, Path(id): Path<StateId>) -> Result<Json<EnvironmentInfo>> {
    let found = find_environment(&service, &id).await?;
    Ok(Json(service.overview().await?.environment(&found)))
}

async fn outputs(service: App, Path(id): Path<StateId>) -> Result<Json<Outputs>> {
    let found = find_environment(&service, &id).await?;
    Ok(Json(Outputs { items: service.overview().await?.outputs(&found).await? }))
}

pub(super) async fn find_run(service: &Service, id: &RunId) -> Result<RunRow> {
    let missing = || Problem::not_found("No run has this id. A run is deleted once it is old and no report needs it.");
    service.store.run_row(id).await?.ok_or_else(missing)
}

pub(super) async fn find_environment(service: &Service, id: &StateId) -> Result<Environment> {
    let missing = || Problem::not_found("No environment has this id. It may have been destroyed or forgotten.");
    service.store.environment(id).await?.ok_or_else(missing)
}
