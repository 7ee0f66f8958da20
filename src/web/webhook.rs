//! Receives the forges' webhooks, at `/webhooks/<forge name>`.

use axum::Extension;
use axum::body::Body;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;

use super::App;
use super::connections::Connection;
use crate::forge::WebhookError;
use crate::service::Rejection;

/// The largest body that GitHub and GitLab send.
const BODY_LIMIT: usize = 25 << 20;
const TOO_LARGE: (StatusCode, &str) = (StatusCode::PAYLOAD_TOO_LARGE, "the body is over the limit of 25 MB\n");
const CUT_OFF: (StatusCode, &str) = (StatusCode::BAD_REQUEST, "the body was cut off\n");

pub(super) async fn receive(
    service: App,
    Path(forge): Path<String>,
    Extension(connection): Extension<Connection>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    if !service.forges.contains_key(&forge) {
        return rejected(&Rejection::UnknownForge);
    }
    let declared = headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
    if declared > Some(BODY_LIMIT) {
        return TOO_LARGE.into_response();
    }
    let response = match read(body, &connection).await {
        Ok(body) => match service.receive(&forge, &headers, &body).await {
            Ok(true) => (StatusCode::ACCEPTED, "accepted\n").into_response(),
            Ok(false) => (StatusCode::OK, "ignored\n").into_response(),
            Err(rejection) => rejected(&rejection),
        },
        Err(refusal) => refusal.into_response(),
    };
    connection.set_buffered(0);
    response
}

/// The signature can only be checked once the whole body is read, so until then anyone can make furrow buffer it.
async fn read(body: Body, connection: &Connection) -> Result<Vec<u8>, (StatusCode, &'static str)> {
    let (mut parts, mut whole) = (body.into_data_stream(), Vec::new());
    while let Some(part) = parts.try_next().await.map_err(|_| CUT_OFF)? {
        if whole.len() + part.len() > BODY_LIMIT {
            return Err(TOO_LARGE);
        }
        whole.extend_from_slice(&part);
        connection.set_buffered(whole.len());
    }
    Ok(whole)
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
