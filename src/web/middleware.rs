//! What runs around every page and API call: authentication, error pages and security headers.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;

use super::auth::Rights;
use super::problem::{Problem, Result};
use super::throttle::Throttle;
use super::visit::Visit;
use super::{API_ROOT, App, pages};
use crate::service::Reloader;

const CSP: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
     form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub(super) async fn with_current_service(reloader: State<Arc<Reloader>>, mut request: Request, next: Next) -> Response {
    request.extensions_mut().insert(reloader.current().await);
    next.run(request).await
}

pub(super) async fn around_handler(
    service: App,
    Extension(throttle): Extension<Throttle>,
    mut request: Request,
    next: Next,
) -> Response {
    let rights = Rights::of(&service, &throttle, request.headers()).await.unwrap_or_else(Rights::Unchecked);
    let visit = Visit::new(rights, &request);
    request.extensions_mut().insert(visit.clone());
    let mut response = next.run(request).await;
    if let Some(problem) = response.extensions_mut().remove::<Problem>()
        && !visit.uri.path().starts_with(API_ROOT)
    {
        response = pages::problem(&service, &visit, &problem);
    }
    let challenge = (response.status() == StatusCode::UNAUTHORIZED).then_some((header::WWW_AUTHENTICATE, "Bearer"));
    let retry = (response.status() == StatusCode::TOO_MANY_REQUESTS).then_some((header::RETRY_AFTER, "10"));
    let always = [
        (header::CONTENT_SECURITY_POLICY, CSP),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // A page's URL may be a signed link, which must not leak to other sites.
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in always.into_iter().chain(challenge).chain(retry) {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub(super) async fn viewers_only(Extension(visit): Extension<Visit>, request: Request, next: Next) -> Result<Response> {
    visit.rights.viewer()?;
    Ok(next.run(request).await)
}
