//! The HTTP routes. Handlers only convert requests and responses; `reconcile` makes every decision.

mod api;
mod assets;
mod auth;
mod connections;
mod found;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod identity;
mod login;
mod manual;
mod markup;
mod middleware;
mod openapi;
mod pages;
mod parameters;
mod pods;
mod probes;
mod problem;
mod server;
mod session;
mod throttle;
mod visit;
mod webhook;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::{get, post};
use axum::{Extension, Router};

use self::pages::{attention, environment, lists, reports, run};
pub use self::server::{bind, serve};
use crate::identity::documents;
use crate::service::{Reloader, Service};

const API_ROOT: &str = "/api/v1";
/// The largest form holds only a token and a URL.
const FORM_LIMIT: usize = 64 << 10;

/// The service, as it was when the request came.
type App = Extension<Arc<Service>>;

fn router(reloader: Arc<Reloader>) -> Router {
    // Each of these shows only what `Visit::overview` or `found` gives it.
    let for_viewers = Router::new()
        .route("/", get(attention::show))
        .route("/environments", get(lists::environments))
        .route("/pulls", get(lists::pulls))
        .route("/queue", get(lists::queue))
        .route("/runs", get(lists::runs))
        .route("/locks", get(lists::locks))
        .route("/audit", get(lists::audit))
        .route("/report", get(reports::for_viewer))
        .route("/environments/{id}", get(environment::show))
        .route("/runs/{id}/cancel", post(run::cancel))
        .route("/sign-out", post(session::sign_out))
        .nest(API_ROOT, api::router())
        .layer(from_fn(middleware::viewers_only));
    // Each of these either shows no stored data, or checks for a viewer or a signed link itself.
    let for_anyone = Router::new()
        .route("/sign-in", get(session::go_home).post(session::sign_in))
        .route("/login/{forge}", get(login::visit))
        .route("/assets/{name}", get(assets::serve))
        .route("/manual/findings", get(manual::findings))
        .route("/runs/{id}", get(run::show))
        .route("/runs/{id}/log", get(run::log))
        .route("/reports/{token}", get(reports::by_link))
        .fallback(problem::no_such_page);
    (for_viewers.merge(for_anyone))
        .layer(DefaultBodyLimit::max(FORM_LIMIT))
        .layer(from_fn(middleware::around_handler))
        .layer(Extension(throttle::Throttle::new()))
        .route("/readyz", get(probes::ready))
        .route("/metrics", get(probes::metrics))
        .route("/webhooks/{forge}", post(webhook::receive))
        .route(documents::DISCOVERY, get(identity::discovery))
        .route(documents::KEYS, get(identity::keys))
        .nest("/pods/{job}", pods::router())
        .layer(from_fn_with_state(reloader, middleware::with_current_service))
        .route("/healthz", get(|| async { "ok\n" }))
}
