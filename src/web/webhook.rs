//! Where the forges' webhooks come in.

use axum::body::Bytes;
use axum::extract::{FromRequest, Path, Request};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::App;
use crate::forge::WebhookError;
use crate::reconcile::Rejection;

/// The most that GitHub and GitLab send.
pub(super) const BODY_LIMIT: usize = 25 << 20;

pub(super) async fn receive(service: App, Path(forge): Path<String>, request: Request) -> Response {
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
