//! The whole report of a pull request or a drift issue, with its runs.

use std::sync::Arc;

use askama::Template;
use axum::Extension;
use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;

use super::{Shown, off_thread, render};
use crate::model::{RunId, Subject};
use crate::service::overview::{Page, Place, RunInfo};
use crate::service::{Service, links};
use crate::store::Filter;
use crate::web::App;
use crate::web::markup::Search;
use crate::web::parameters::{Parameter, filter};
use crate::web::problem::{Problem, Result};
use crate::web::visit::Visit;

#[derive(Template)]
#[template(path = "report.html", config = "src/web/askama.toml")]
struct ReportPage {
    visit: Visit,
    place: Place,
    report: Option<String>,
    runs: Page<RunInfo>,
    search: Search,
}

pub async fn for_viewer(service: App, Extension(visit): Extension<Visit>) -> Shown {
    let subject = visit.parameter("of").parse().ok().filter(|_| !visit.parameter("of").contains('\0'));
    let subject = readable(&service, &visit, subject).await?;
    page(&service, visit, subject, None).await
}

async fn readable(service: &Arc<Service>, visit: &Visit, subject: Option<Subject>) -> Result<Subject> {
    let missing = || Problem::not_found("There is no such report, or you may not read its repository.");
    let subject = subject.ok_or_else(missing)?;
    service.readable(visit.rights.viewer()?, &subject.repo).await?.map(|_| subject).ok_or_else(missing)
}

/// A page for a browser, and plain text with the logs for any other client.
pub async fn by_link(service: App, Extension(visit): Extension<Visit>, Path(token): Path<String>) -> Result<Response> {
    let (subject, expires) = links::linked_subject(&service.store, &token).ok_or_else(Problem::dead_link)?;
    let (subject, expires) = match links::has_keys(&service, &subject.repo).await? {
        true => (subject, Some(expires)),
        false => (readable(&service, &visit, Some(subject)).await?, None),
    };
    if visit.header("accept").contains("text/html") {
        return Ok(page(&service, visit, subject, expires).await?.into_response());
    }
    let text = service.reports(&subject).text(false).await?;
    Ok(text.ok_or_else(|| Problem::not_found("There is no report yet, or it has been deleted."))?.into_response())
}

/// `expires` is the expiry of the signed link that opened the page. The page's links to runs expire with it.
async fn page(service: &Service, visit: Visit, subject: Subject, expires: Option<Timestamp>) -> Shown {
    let (overview, report) = (service.overview_of(&subject.repo).await?, service.reports(&subject).markdown().await?);
    let place = overview.place_of(&subject);
    let after = filter(visit.parameters().filter(|(name, _)| name == "after"), &[Parameter::After])?;
    let mut runs = overview.runs(&Filter { subject: Some(subject), ..after }).await?;
    runs.items.retain(|run| !run.by_operator || expires.is_none());
    for run in &mut runs.items {
        run.key = expires.map(|at| links::run_key(&service.store, &RunId(run.id.clone()), at)).transpose()?;
    }
    off_thread(move || {
        let mut search = Search::new(&visit.parameter("q"));
        let report = report.map(|report| search.markdown(&report));
        render(&ReportPage { visit, place, report, runs, search })
    })
    .await
}
