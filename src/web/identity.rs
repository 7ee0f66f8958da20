//! The OpenID Connect documents, from which clouds learn the keys of identity tokens. They need no token.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use serde_json::Value;

use super::App;
use super::problem::Result;
use crate::identity::documents;

pub(super) async fn discovery(service: App) -> Response {
    document(service.config.issuer().map(documents::discovery))
}

pub(super) async fn keys(service: App) -> Result<Response> {
    let Some(_) = service.config.issuer() else { return Ok(document(None)) };
    Ok(document(Some(documents::keys(&service.store.signing_keys().await?, Timestamp::now()))))
}

fn document(json: Option<Value>) -> Response {
    match json {
        Some(json) => ([(header::CACHE_CONTROL, "public, max-age=300")], Json(json)).into_response(),
        None => (StatusCode::NOT_FOUND, "the server file has neither `public_url` nor `issuer`\n").into_response(),
    }
}
