//! The HTTP routes. They translate, and leave every decision to `reconcile`.

mod manual;

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, Path, Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};

use crate::forge::WebhookError;
use crate::reconcile::{Rejection, Service, linked_subject, whole_report};

/// The most that GitHub and GitLab send.
const BODY_LIMIT: usize = 25 << 20;

pub fn router(service: Arc<Service>) -> Router {
    Router::new()
        .route("/healthz", get(|| async { "ok\n" }))
        .route("/webhooks/{forge}", post(webhook).layer(DefaultBodyLimit::max(BODY_LIMIT)))
        .route("/manual/findings", get(manual::findings))
        .route("/reports/{token}", get(report))
        .with_state(service)
}

async fn webhook(State(service): State<Arc<Service>>, Path(forge): Path<String>, request: Request) -> Response {
    if !service.has_forge(&forge) {
        return rejected(&Rejection::UnknownForge);
    }
    let headers = request.headers().clone();
    let declared = headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
    if declared > Some(BODY_LIMIT) {
        return (StatusCode::PAYLOAD_TOO_LARGE, "the body is over the limit of 25 MB\n").into_response();
    }
    let body = match Bytes::from_request(request, &()).await {
        Ok(body) => body,
        Err(rejection) => return rejection.into_response(),
    };
    match service.receive(&forge, &headers, &body).await {
        Ok(true) => (StatusCode::ACCEPTED, "accepted\n").into_response(),
        Ok(false) => (StatusCode::OK, "ignored\n").into_response(),
        Err(rejection) => rejected(&rejection),
    }
}

fn rejected(rejection: &Rejection) -> Response {
    let status = match rejection {
        Rejection::UnknownForge => StatusCode::NOT_FOUND,
        Rejection::Webhook(WebhookError::Unauthentic) => StatusCode::UNAUTHORIZED,
        Rejection::Webhook(WebhookError::Malformed(_)) => StatusCode::BAD_REQUEST,
        Rejection::NotStored(error) => {
            tracing::error!("cannot store a webhook: {error:#}");
            StatusCode::SERVICE_UNAVAILABLE
        }
    };
    tracing::info!(%status, "a webhook was refused");
    (status, format!("{rejection}\n")).into_response()
}

/// Plain text, which no browser may take for markup.
async fn report(State(service): State<Arc<Service>>, Path(token): Path<String>) -> Response {
    let found = match linked_subject(&service.store, &token) {
        Some(subject) => whole_report(&service.config, &service.store, &subject, false).await,
        None => Ok(None),
    };
    let headers = [
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    match found {
        Ok(Some(text)) => (headers, text).into_response(),
        Ok(None) => {
            (StatusCode::NOT_FOUND, "This link is wrong or has expired. Comment `furrow plan` for a new one.\n")
                .into_response()
        }
        Err(error) => {
            tracing::error!("cannot read a report: {error:#}");
            (StatusCode::SERVICE_UNAVAILABLE, "The report cannot be read just now.\n").into_response()
        }
    }
}
