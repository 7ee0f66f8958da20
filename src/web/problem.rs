//! An error response. It is JSON in the API, and `middleware` turns it into a page everywhere else.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::Serialize;

use crate::service::Unanswered;

pub(super) type Result<T> = std::result::Result<T, Problem>;

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[schemars(rename = "Error")]
pub(super) struct Problem {
    #[serde(skip)]
    pub status: StatusCode,
    /// The cause, and what to do about it.
    pub error: String,
}

impl Problem {
    pub fn new(status: StatusCode, error: impl Into<String>) -> Self {
        Self { status, error: error.into() }
    }

    pub fn not_found(error: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, error)
    }

    pub fn dead_link() -> Self {
        Self::not_found("This link is wrong or has expired. Comment `furrow plan` for a new one.")
    }

    pub fn too_many_guesses() -> Self {
        let error = "Too many wrong tokens are being tried, so this one was not checked. Try again shortly.";
        Self::new(StatusCode::TOO_MANY_REQUESTS, error)
    }

    pub fn forged() -> Self {
        let error = "This form has expired, or was sent from another site. Reload the page, and try again.";
        Self::new(StatusCode::FORBIDDEN, error)
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        tracing::error!("cannot answer a request: {error:#}");
        let what = match error.is::<Unanswered>() {
            true => "The forge cannot be asked what you may see",
            false => "The store cannot be read",
        };
        Self::new(StatusCode::SERVICE_UNAVAILABLE, format!("{what} just now. The server's log says why."))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Extension(self.clone()), Json(self)).into_response()
    }
}

pub(super) async fn no_such_page() -> Problem {
    Problem::not_found("There is nothing at this address.")
}
