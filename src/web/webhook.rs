//! Where the forges' webhooks come in.

use axum::Extension;
use axum::body::Body;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;

use super::App;
use super::clients::Client;
use crate::forge::WebhookError;
use crate::service::Rejection;

/// The most that GitHub and GitLab send.
const BODY_LIMIT: usize = 25 << 20;
const TOO_LARGE: (StatusCode, &str) = (StatusCode::PAYLOAD_TOO_LARGE, "the body is over the limit of 25 MB\n");
const CUT_OFF: (StatusCode, &str) = (StatusCode::BAD_REQUEST, "the body stopped before its end\n");

pub(super) async fn receive(
    service: App,
    Path(forge): Path<String>,
    Extension(client): Extension<Client>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    if !service.has_forge(&forge) {
        return rejected(&Rejection::UnknownForge);
    }
    let declared = headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
    if declared > Some(BODY_LIMIT) {
        return TOO_LARGE.into_response();
    }
    let response = match read(body, &client).await {
        Ok(body) => match service.receive(&forge, &headers, &body).await {
            Ok(true) => (StatusCode::ACCEPTED, "accepted\n").into_response(),
            Ok(false) => (StatusCode::OK, "ignored\n").into_response(),
            Err(rejection) => rejected(&rejection),
        },
        Err(refusal) => refusal.into_response(),
    };
    client.hold(0);
    response
}

/// A signature can only be checked on the whole body, so until then its bytes are a stranger's.
async fn read(body: Body, client: &Client) -> Result<Vec<u8>, (StatusCode, &'static str)> {
    let (mut parts, mut whole) = (body.into_data_stream(), Vec::new());
    while let Some(part) = parts.try_next().await.map_err(|_| CUT_OFF)? {
        if whole.len() + part.len() > BODY_LIMIT {
            return Err(TOO_LARGE);
        }
        whole.extend_from_slice(&part);
        client.hold(whole.len());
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
