//! The routes of the JSON API, under `/api/v1`.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Extension, Json, Router};
use schemars::JsonSchema;
use serde::Serialize;

use super::openapi::Api;
use super::parameters::{OF_AUDIT, OF_ENVIRONMENTS, OF_LOCKS, OF_PULLS, OF_RUNS};
use super::problem::{Problem, Result};
use super::visit::Visit;
use super::{App, found};
use crate::decide::Environment;
use crate::model::{RunId, StateId};
use crate::service::overview::{EnvironmentInfo, OutputInfo, RunInfo};

/// An environment's outputs, from the last time that furrow read its state.
#[derive(Serialize, JsonSchema)]
struct Outputs {
    items: Vec<OutputInfo>,
}

pub(super) fn router() -> Router {
    Api::new()
        .list(("/runs", "listRuns", "Runs, newest first"), OF_RUNS, |service, scope, filter| async move {
            service.overview(scope).await?.runs(&filter).await
        })
        .item(("/runs/{id}", "getRun", "One run"), run)
        .text(("/runs/{id}/report", "getReport", "A run's whole report"), "text/markdown", report)
        .text(("/runs/{id}/log", "getLog", "A run's log, or its progress until it has ended"), "text/plain", log)
        .action::<RunInfo>(("/runs/{id}/cancel", "cancelRun", "Cancel a run; 409 if it has ended"), post(cancel))
        .list(
            ("/environments", "listEnvironments", "Environments, by name"),
            OF_ENVIRONMENTS,
            |service, scope, filter| async move { service.overview(scope).await?.environments(&filter).await },
        )
        .item(("/environments/{id}", "getEnvironment", "One environment"), environment)
        .item(("/environments/{id}/outputs", "getOutputs", "An environment's outputs"), outputs)
        .list(
            ("/pulls", "listPulls", "Pull requests, by repository and number"),
            OF_PULLS,
            |service, scope, filter| async move { service.overview(scope).await?.pulls(&filter).await },
        )
        .list(("/locks", "listLocks", "Locks, newest first"), OF_LOCKS, |service, scope, filter| async move {
            service.overview(scope).await?.locks(&filter).await
        })
        .list(("/audit", "listAudit", "The audit trail, newest first"), OF_AUDIT, |service, scope, filter| async move {
            service.overview(scope).await?.audit(&filter).await
        })
        .finish()
        .fallback(|| async { Problem::not_found("There is no such route. /api/v1/openapi.json lists them.") })
}

async fn run(service: App, visit: Extension<Visit>, Path(id): Path<RunId>) -> Result<Json<RunInfo>> {
    let (row, repo) = found::run(&service, &visit, &id).await?;
    Ok(Json(service.overview_of(&repo.key).await?.run(&row)))
}

async fn report(service: App, visit: Extension<Visit>, Path(id): Path<RunId>) -> Result<String> {
    let (row, _) = found::run(&service, &visit, &id).await?;
    Ok(service.read_run(&row.run).await?.report().await?)
}

async fn log(service: App, visit: Extension<Visit>, Path(id): Path<RunId>) -> Result<String> {
    let (row, _) = found::run(&service, &visit, &id).await?;
    Ok(service.log_of(&row.run).await?)
}

async fn cancel(service: App, visit: Extension<Visit>, Path(id): Path<RunId>) -> Result<impl IntoResponse> {
    visit.check_csrf(None)?;
    if !found::cancel(&service, &visit, &id).await? {
        return Err(Problem::new(StatusCode::CONFLICT, "This run has ended, so there is nothing to cancel."));
    }
    Ok((StatusCode::ACCEPTED, run(service, visit, Path(id)).await?))
}

async fn environment(service: App, visit: Extension<Visit>, Path(id): Path<StateId>) -> Result<Json<EnvironmentInfo>> {
    let own = existing(&service, &visit, &id).await?;
    Ok(Json(service.overview_of(&own.repo).await?.environment(&own)))
}

async fn outputs(service: App, visit: Extension<Visit>, Path(id): Path<StateId>) -> Result<Json<Outputs>> {
    let own = existing(&service, &visit, &id).await?;
    Ok(Json(Outputs { items: service.overview_of(&own.repo).await?.outputs(&own).await? }))
}

async fn existing(service: &App, visit: &Visit, id: &StateId) -> Result<Environment> {
    let missing = || Problem::not_found(&format!("{} It may have been destroyed or forgotten.", found::NO_ENVIRONMENT));
    found::environment(service, visit, id).await?.ok_or_else(missing)
}
