//! The dashboard's pages. Their templates escape all text but what `markup` has made.

pub(super) mod detail;
pub(super) mod lists;
pub(super) mod reports;

use askama::Template;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};

use super::markup::Search;
use super::parameters::{self, Parameter};
use super::problem::{Problem, Result};
use super::session::Rights;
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
#[template(path = "door.html", config = "src/web/askama.toml")]
struct Door<'a> {
    visit: &'a Visit,
    is_off: bool,
    next: &'a str,
    was_wrong: bool,
}

#[derive(Template)]
#[template(path = "problem.html", config = "src/web/askama.toml")]
struct Apology<'a> {
    visit: &'a Visit,
    problem: &'a Problem,
}

fn show(page: &impl Template) -> Shown {
    Ok(Html(page.render().map_err(anyhow::Error::from)?))
}

pub(super) fn problem(visit: &Visit, problem: &Problem) -> Response {
    match problem.status {
        // A form whose session has ended is not sent again, so its address is no place to go back to.
        StatusCode::UNAUTHORIZED => {
            let page = visit.here().trim_end_matches("/cancel").trim_start_matches("sign-out");
            door(visit, page, false)
        }
        status => (status, show(&Apology { visit, problem })).into_response(),
    }
}

/// The sign-in form, or how to turn the dashboard on.
pub(super) fn door(visit: &Visit, next: &str, was_wrong: bool) -> Response {
    let is_off = matches!(visit.rights, Rights::Off);
    let status = if is_off && next.is_empty() && !was_wrong { StatusCode::OK } else { StatusCode::UNAUTHORIZED };
    (status, show(&Door { visit, is_off, next, was_wrong })).into_response()
}

/// Unlike the API, a page passes over a form's empty fields, and what mail and chat add to a link.
fn filter(visit: &Visit, known: &[Parameter]) -> Result<Filter> {
    let counts =
        |(name, value): &(String, String)| !value.trim().is_empty() && known.iter().any(|own| own.name() == name);
    parameters::filter(visit.parameters().filter(counts), known)
}

/// For templates.
fn markdown(text: &str) -> String {
    Search::default().markdown(text)
}

/// For templates: a commit as people know it.
fn short(commit: &str) -> &str {
    commit.get(..8).unwrap_or(commit)
}

/// A whole report can be megabytes, and webhooks must not wait while it is marked up.
async fn off_thread(render: impl FnOnce() -> Shown + Send + 'static) -> Shown {
    tokio::task::spawn_blocking(render).await.map_err(anyhow::Error::from)?
}
