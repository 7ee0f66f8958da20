//! The dashboard's pages. Their templates escape all text, except the HTML from `markup`.

pub(super) mod detail;
pub(super) mod lists;
pub(super) mod reports;

use askama::Template;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};

use super::auth::Rights;
use super::markup::Search;
use super::parameters::{self, Parameter};
use super::problem::{Problem, Result};
use super::visit::Visit;
use crate::store::Filter;

const MENU: [(&str, &str); 6] = [
    ("", "Environments"),
    ("pulls", "Pull requests"),
    ("queue", "Queue"),
    ("runs", "Runs"),
    ("locks", "Locks"),
    ("audit", "Audit"),
];

type Shown = Result<Html<String>>;

#[derive(Template)]
#[template(path = "sign_in.html", config = "src/web/askama.toml")]
struct SignInPage<'a> {
    visit: &'a Visit,
    is_off: bool,
    next: &'a str,
    was_wrong: bool,
}

#[derive(Template)]
#[template(path = "problem.html", config = "src/web/askama.toml")]
struct ErrorPage<'a> {
    visit: &'a Visit,
    problem: &'a Problem,
}

fn show(page: &impl Template) -> Shown {
    Ok(Html(page.render().map_err(anyhow::Error::from)?))
}

pub(super) fn problem(visit: &Visit, problem: &Problem) -> Response {
    match problem.status {
        // After sign-in, return to the page that had the form, because the form's own URL accepts only POST.
        StatusCode::UNAUTHORIZED => {
            let page = visit.here().trim_end_matches("/cancel").trim_start_matches("sign-out");
            sign_in(visit, page, false)
        }
        status => (status, show(&ErrorPage { visit, problem })).into_response(),
    }
}

/// The sign-in form, or how to turn the dashboard on.
pub(super) fn sign_in(visit: &Visit, next: &str, was_wrong: bool) -> Response {
    let is_off = matches!(visit.rights, Rights::Off);
    let status = if is_off && next.is_empty() && !was_wrong { StatusCode::OK } else { StatusCode::UNAUTHORIZED };
    (status, show(&SignInPage { visit, is_off, next, was_wrong })).into_response()
}

/// Unlike the API, a page ignores empty form fields, and unknown parameters such as `utm_source`.
fn filter(visit: &Visit, known: &[Parameter]) -> Result<Filter> {
    let is_used =
        |(name, value): &(String, String)| !value.trim().is_empty() && known.iter().any(|own| own.to_string() == *name);
    parameters::filter(visit.parameters().filter(is_used), known)
}

/// For templates.
fn markdown(text: &str) -> String {
    Search::default().markdown(text)
}

/// For templates: the first 8 characters of a commit or an id.
fn short(commit: &str) -> &str {
    commit.get(..8).unwrap_or(commit)
}

/// Renders on a blocking thread, because a report can be megabytes long and webhooks must not wait for it.
async fn off_thread(render: impl FnOnce() -> Shown + Send + 'static) -> Shown {
    tokio::task::spawn_blocking(render).await.map_err(anyhow::Error::from)?
}
