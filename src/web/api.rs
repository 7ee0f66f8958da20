//! `/api/v1`. `openapi` describes it.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use schemars::JsonSchema;
use serde::Serialize;

use super::parameters::{OF_ENVIRONMENTS, OF_PULLS, OF_RECORDS, OF_RUNS, filter};
use super::problem::{Problem, Result};
use super::visit::Visit;
use super::{App, openapi};
use crate::decide::Environment;
use crate::model::{RunId, StateId};
use crate::service::Service;
use crate::service::overview::{AuditInfo, EnvironmentInfo, LockInfo, OutputInfo, Page, PullInfo, RunInfo};
use crate::store::RunRow;

pub(super) const ROOT: &str = "/api/v1";

/// As the state had them when it was last seen.
#[derive(Serialize, JsonSchema)]
pub(super) struct Outputs {
    items: Vec<OutputInfo>,
}

pub(super) fn router() -> Router<Arc<Service>> {
    Router::new()
        .route("/openapi.json", get(|| async { Json(openapi::description()) }))
        .route("/runs", get(runs))
        .route("/runs/{id}", get(run))
        .route("/runs/{id}/report", get(report))
        .route("/runs/{id}/log", get(log))
        .route("/runs/{id}/cancel", post(cancel))
        .route("/environments", get(environments))
        .route("/environments/{id}", get(environment))
        .route("/environments/{id}/outputs", get(outputs))
        .route("/pulls", get(pulls))
        .route("/locks", get(locks))
        .route("/audit", get(audit))
        .fallback(|| async { Problem::not_found("There is no such route. /api/v1/openapi.json lists them.") })
}

async fn runs(service: App, visit: Extension<Visit>) -> Result<Json<Page<RunInfo>>> {
    let filter = filter(visit.parameters(), OF_RUNS)?;
    Ok(Json(service.overview().await?.runs(&filter).await?))
}

async fn run(service: App, Path(id): Path<RunId>) -> Result<Json<RunInfo>> {
    let row = find_run(&service, &id).await?;
    Ok(Json(service.overview().await?.run(&row)))
}

async fn report(service: App, Path(id): Path<RunId>) -> Result<impl IntoResponse> {
    let row = find_run(&service, &id).await?;
    Ok(([(header::CONTENT_TYPE, "text/markdown; charset=utf-8")], service.read_run(&row.run).await?.report().await?))
}

async fn log(service: App, Path(id): Path<RunId>) -> Result<String> {
    Ok(service.run_log(&find_run(&service, &id).await?.run).await?)
}

async fn cancel(
    service: App,
    visit: Extension<Visit>,
    Path(id): Path<RunId>,
    headers: HeaderMap,
) -> Result<impl IntoResponse> {
    visit.rights.confirm(&headers, None)?;
    if !service.halt(&find_run(&service, &id).await?.run).await? {
        return Err(Problem::new(StatusCode::CONFLICT, "This run has ended, so there is nothing to cancel."));
    }
    Ok((StatusCode::ACCEPTED, run(service, Path(id)).await?))
}

async fn environments(service: App, visit: Extension<Visit>) -> Result<Json<Page<EnvironmentInfo>>> {
    let filter = filter(visit.parameters(), OF_ENVIRONMENTS)?;
    Ok(Json(service.overview().await?.environments(&filter).await?))
}

async fn environment(service: App, Path(id): Path<StateId>) -> Result<Json<EnvironmentInfo>> {
    let found = find_environment(&service, &id).await?;
    Ok(Json(service.overview().await?.environment(&found)))
}

async fn outputs(service: App, Path(id): Path<StateId>) -> Result<Json<Outputs>> {
    let found = find_environment(&service, &id).await?;
    Ok(Json(Outputs { items: service.overview().await?.outputs(&found).await? }))
}

async fn pulls(service: App, visit: Extension<Visit>) -> Result<Json<Page<PullInfo>>> {
    let filter = filter(visit.parameters(), OF_PULLS)?;
    Ok(Json(service.overview().await?.pulls(&filter).await?))
}

async fn locks(service: App, visit: Extension<Visit>) -> Result<Json<Page<LockInfo>>> {
    let filter = filter(visit.parameters(), OF_RECORDS)?;
    Ok(Json(service.overview().await?.locks(&filter).await?))
}

async fn audit(service: App, visit: Extension<Visit>) -> Result<Json<Page<AuditInfo>>> {
    let filter = filter(visit.parameters(), OF_RECORDS)?;
    Ok(Json(service.overview().await?.audit(&filter).await?))
}

pub(super) async fn find_run(service: &Service, id: &RunId) -> Result<RunRow> {
    let missing = || Problem::not_found("No run has this id. A run is deleted once it is old and no report needs it.");
    service.store.run_row(id).await?.ok_or_else(missing)
}

pub(super) async fn find_environment(service: &Service, id: &StateId) -> Result<Environment> {
    let missing = || Problem::not_found("No environment has this id. It may have been destroyed or forgotten.");
    service.store.environment(id).await?.ok_or_else(missing)
}
