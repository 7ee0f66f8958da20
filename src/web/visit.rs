//! What every page and API call has in common: who asks, from where, and the headers of the answer.

use axum::Extension;
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::guesses::Guesses;
use super::problem::Problem;
use super::session::Rights;
use super::{App, api, pages};

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
     form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

#[derive(Clone)]
pub(super) struct Visit {
    pub rights: Rights,
    /// The way from this page to `/`. Links are relative, so that a proxy may serve furrow under any path.
    pub root: String,
    uri: Uri,
}

impl Visit {
    pub fn parameters(&self) -> impl Iterator<Item = (String, String)> {
        form_urlencoded::parse(self.uri.query().unwrap_or_default().as_bytes()).into_owned()
    }

    /// Empty if it is not given.
    pub fn parameter(&self, name: &str) -> String {
        self.parameters().find(|(own, _)| own == name).map(|(_, value)| value).unwrap_or_default()
    }

    /// This page's query with one parameter changed, or without it if `value` is empty.
    pub fn with(&self, name: &str, value: &str) -> String {
        let others = self.parameters().filter(|(own, _)| own != name && own != "after");
        let all = others.chain([(name.to_owned(), value.to_owned())]).filter(|(_, value)| !value.is_empty());
        format!("?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(all).finish())
    }

    /// This page's address, from the root.
    pub fn here(&self) -> &str {
        self.uri.path_and_query().map_or("", |here| here.as_str().trim_start_matches('/'))
    }

    pub fn is_narrowed(&self) -> bool {
        self.parameters().any(|(_, value)| !value.trim().is_empty())
    }

    pub fn is_in(&self, section: &str) -> bool {
        self.section() == section
    }

    /// The entry of the menu that it belongs to.
    pub fn section(&self) -> &str {
        match self.uri.path().split('/').nth(1).unwrap_or_default() {
            "environments" => "",
            "report" => "pulls",
            other => other,
        }
    }
}

pub(super) async fn attend(
    service: App,
    Extension(guesses): Extension<Guesses>,
    mut request: Request,
    next: Next,
) -> Response {
    let uri = request.uri().clone();
    let root = match uri.path().matches('/').count() {
        0 | 1 => "./".to_owned(),
        depth => "../".repeat(depth - 1),
    };
    let rights = Rights::of(&service, &guesses, request.headers()).await.unwrap_or_else(Rights::Unchecked);
    let visit = Visit { rights, root, uri };
    request.extensions_mut().insert(visit.clone());
    let mut response = next.run(request).await;
    if let Some(problem) = response.extensions_mut().remove::<Problem>()
        && !visit.uri.path().starts_with(api::ROOT)
    {
        response = pages::problem(&visit, &problem);
    }
    let challenge = (response.status() == StatusCode::UNAUTHORIZED).then_some((header::WWW_AUTHENTICATE, "Bearer"));
    let retry = (response.status() == StatusCode::TOO_MANY_REQUESTS).then_some((header::RETRY_AFTER, "10"));
    let always = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // A page's address may be a signed link.
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in always.into_iter().chain(challenge).chain(retry) {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub(super) async fn admins_only(Extension(visit): Extension<Visit>, request: Request, next: Next) -> Response {
    match visit.rights.need_admin() {
        Ok(()) => next.run(request).await,
        Err(problem) => problem.into_response(),
    }
}
