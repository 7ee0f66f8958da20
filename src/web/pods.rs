//! The routes of runs' pods. Each checks the pod's key before it reads a body.

use std::sync::Arc;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{DefaultBodyLimit, FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, post};
use axum::{Extension, Json, Router};
use serde::Deserialize;
use tokio_util::io::ReaderStream;

use super::App;
use crate::pod::protocol::{RESULT_LIMIT, Report, TARGET_HEADER, Take};
use crate::runner::GitRequest;
use crate::runs::{PodSession, ProviderEntry, SharedProvider};
use crate::service::Service;
use crate::store::{Conflict, is_outage};

const TAKE_LIMIT: usize = 4 << 10;
/// A report holds a megabyte each of events and of output, as JSON, and the run's secrets.
const BODY_LIMIT: usize = 32 << 20;
const CHUNK: usize = 256 << 10;

pub(super) fn router() -> Router {
    Router::new()
        .route("/take", post(take).layer(DefaultBodyLimit::max(TAKE_LIMIT)))
        .route("/begin", post(async |Pod(pod): Pod| Ok::<_, Failure>(Json(pod.begin().await?))))
        .route("/identity", post(async |Pod(pod): Pod| Ok::<_, Failure>(Json(pod.identity().await?))))
        .route(
            "/report",
            post(async |Pod(pod): Pod, Json(report): Json<Report>| Ok::<_, Failure>(Json(pod.report(report).await?))),
        )
        .route("/result", post(result))
        .route("/git", any(git))
        .route("/providers/{name}", any(provider))
        .layer(DefaultBodyLimit::max(BODY_LIMIT))
}

#[derive(Deserialize)]
struct Names {
    job: String,
    #[serde(default)]
    name: String,
}

struct Pod(PodSession);

/// A pod tries again after any status but 410 and 422.
struct Failure(anyhow::Error);

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        match self.0 {
            error if error.is::<Conflict>() => (StatusCode::GONE, "furrow has no run for this pod").into_response(),
            error if is_outage(&error) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
            error => {
                tracing::warn!("cannot serve a run's pod: {error:#}");
                (StatusCode::UNPROCESSABLE_ENTITY, format!("{error:#}")).into_response()
            }
        }
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Pod {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Response> {
        let (Extension(service), Path(Names { job, .. })) =
            <(Extension<Arc<Service>>, Path<Names>)>::from_request_parts(parts, state).await?;
        match PodSession::open(&service.runs, plain(&job), bearer(&parts.headers)).await {
            Ok(session) => Ok(Self(session)),
            Err(error) if error.is::<Conflict>() => Err(Failure(error).into_response()),
            Err(_) => Err(StatusCode::SERVICE_UNAVAILABLE.into_response()),
        }
    }
}

fn bearer(headers: &HeaderMap) -> &str {
    let value = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    value.and_then(|value| value.strip_prefix("Bearer ")).unwrap_or_default()
}

/// PostgreSQL's text cannot hold a NUL, and no Job's name has one.
fn plain(job: &str) -> &str {
    if job.contains('\0') { "" } else { job }
}

async fn take(
    service: App,
    Path(names): Path<Names>,
    headers: HeaderMap,
    Json(take): Json<Take>,
) -> Result<Body, Failure> {
    Ok(PodSession::take(&service.runs, plain(&names.job), bearer(&headers), &take).await?)
}

/// The pod has only this result, so it is told to try again whatever went wrong.
async fn result(Pod(pod): Pod, body: Body) -> StatusCode {
    let stored = async { pod.result(to_bytes(body, RESULT_LIMIT).await?.into()).await };
    let warn = |error: &anyhow::Error| tracing::warn!("cannot take the result of a run's pod: {error:#}");
    stored.await.inspect_err(warn).map_or(StatusCode::SERVICE_UNAVAILABLE, |()| StatusCode::NO_CONTENT)
}

async fn git(Pod(pod): Pod, method: Method, headers: HeaderMap, body: Bytes) -> Result<Response, Failure> {
    let target = headers.get(TARGET_HEADER).and_then(|target| target.to_str().ok()).unwrap_or_default();
    Ok(pod.git(GitRequest::new(method, target, &headers, body)).await?)
}

async fn provider(
    _: Pod,
    service: App,
    Path(names): Path<Names>,
    method: Method,
    body: Body,
) -> Result<Response, Failure> {
    let provider = SharedProvider::new(&service.config.data_dir, &names.name)?;
    match method {
        Method::PUT => provider.put(body).await?,
        Method::DELETE => provider.release(),
        _ => match provider.get()? {
            ProviderEntry::Ready(file) => {
                return Ok(Body::from_stream(ReaderStream::with_capacity(file, CHUNK)).into_response());
            }
            ProviderEntry::Awaited => return Ok(StatusCode::ACCEPTED.into_response()),
            ProviderEntry::Missing => {}
        },
    }
    Ok(StatusCode::NO_CONTENT.into_response())
}
