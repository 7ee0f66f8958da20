//! The dashboard's pages. Their templates escape all text, except the HTML from `markup`.

pub(super) mod attention;
pub(super) mod environment;
mod filters;
mod graph;
pub(super) mod lists;
pub(super) mod reports;
pub(super) mod run;

use askama::Template;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};

use super::markup::Search;
use super::problem::{Problem, Result};
use super::visit::Visit;
use crate::config::ForgeConfig;
use crate::service::Service;

const MENU: [(&str, &str); 7] = [
    ("", "To do"),
    ("environments", "Environments"),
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
    /// Each forge that has `oauth`: its host, and the address at which its sign-in begins.
    forges: Vec<(&'a str, String)>,
    has_admin_token: bool,
    next: &'a str,
    notice: Option<&'a str>,
}

#[derive(Template)]
#[template(path = "problem.html", config = "src/web/askama.toml")]
struct ErrorPage<'a> {
    visit: &'a Visit,
    title: &'a str,
    problem: &'a Problem,
}

fn render(page: &impl Template) -> Shown {
    Ok(Html(page.render().map_err(anyhow::Error::from)?))
}

pub(super) fn problem(service: &Service, visit: &Visit, problem: &Problem) -> Response {
    // After sign-in, return to the page that had the form, because the form's own URL accepts only POST.
    let (run_page, here) = (visit.here().strip_suffix("/cancel"), visit.here().trim_start_matches("sign-out"));
    let title = match (problem.status, run_page) {
        (StatusCode::UNAUTHORIZED, Some(page)) => {
            let notice = "Nothing was cancelled, because your session has ended. Sign in, and cancel the run again.";
            return sign_in(service, visit, page, Some(notice));
        }
        (StatusCode::UNAUTHORIZED, None) => return sign_in(service, visit, here, None),
        // The store may have taken the cancel before it failed.
        (status, Some(_)) if status.is_client_error() => "Nothing was cancelled",
        (status, _) => status.canonical_reason().unwrap_or_default(),
    };
    (problem.status, render(&ErrorPage { visit, title, problem })).into_response()
}

/// The ways to sign in, or how to turn the dashboard on.
pub(super) fn sign_in(service: &Service, visit: &Visit, next: &str, notice: Option<&str>) -> Response {
    let config = &service.config;
    // At `public_url`, since the forge sends people back there, and their cookie has to be there too.
    let start = |forge: &ForgeConfig| {
        let query = form_urlencoded::Serializer::new(String::new()).append_pair("next", next).finish();
        format!("{}/login/{}?{query}", config.public_root().unwrap_or_default(), forge.name)
    };
    let forges = config.forges.iter().filter(|forge| forge.oauth.is_some());
    let forges = Vec::from_iter(forges.map(|forge| (forge.url.authority(), start(forge))));
    let has_admin_token = config.admin_token.is_some();
    let is_welcome = forges.is_empty() && !has_admin_token && next.is_empty() && notice.is_none();
    let status = if is_welcome { StatusCode::OK } else { StatusCode::UNAUTHORIZED };
    (status, render(&SignInPage { visit, forges, has_admin_token, next, notice })).into_response()
}

/// For templates.
fn markdown(text: &str) -> String {
    Search::default().markdown(text)
}

/// For templates: a person's login, or the words for `rule` and `operator`.
fn who(actor: &str) -> &str {
    match actor {
        "rule" => "a rule",
        "operator" => "the operator",
        person => person.strip_prefix("user ").unwrap_or(person),
    }
}

/// For templates: the first 8 characters of a commit or an id.
fn short(commit: &str) -> &str {
    commit.get(..8).unwrap_or(commit)
}

/// Renders on a blocking thread, because a report can be megabytes long and webhooks must not wait for it.
async fn off_thread(render: impl FnOnce() -> Shown + Send + 'static) -> Shown {
    tokio::task::spawn_blocking(render).await.map_err(anyhow::Error::from)?
}
