//! `/readyz` and `/metrics`, for load balancers and Prometheus. They need no token, so they never name a repository.

use axum::http::{StatusCode, header};
use axum::response::IntoResponse;

use super::App;
use super::problem::Result;

pub(super) async fn ready(service: App) -> impl IntoResponse {
    match service.why_not_ready().await {
        None => (StatusCode::OK, "ready\n".to_owned()),
        Some(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {why}\n")),
    }
}

pub(super) async fn metrics(service: App) -> Result<impl IntoResponse> {
    let format = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, format)], service.metrics().await?))
}
