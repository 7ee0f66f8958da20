//! The page of one run.

use askama::Template;
use axum::extract::Path;
use axum::response::{IntoResponse, Redirect};
use axum::{Extension, Form};

use super::{Shown, off_thread, render};
use crate::model::{RunId, Subject};
use crate::service::overview::RunInfo;
use crate::web::markup::{Log, Search};
use crate::web::problem::Result;
use crate::web::visit::{Confirmation, Visit};
use crate::web::{App, found};

#[derive(Template)]
#[template(path = "run.html", config = "src/web/askama.toml")]
struct RunPage {
    visit: Visit,
    run: RunInfo,
    subject: Subject,
    /// The viewer may read its repository, and not only this page.
    is_reader: bool,
    may_cancel: bool,
    /// `None` while there is nothing to report.
    report: Option<String>,
    log: Log,
    search: Search,
}

pub async fn show(service: App, Extension(visit): Extension<Visit>, Path(id): Path<RunId>) -> Shown {
    let row = found::linked_run(&service, &visit, &id).await?;
    let (report, log) = if row.run.is_active() {
        let is_apply = row.run.as_apply().is_some();
        let plan = if is_apply { Some(service.read_run(&row.run).await?.report().await?) } else { None };
        (plan, service.log_of(&row.run).await?)
    } else {
        let reader = service.read_run(&row.run).await?;
        (Some(reader.report().await?), reader.log().await?)
    };
    let (mut is_reader, mut may_cancel) = (false, false);
    if let Ok(viewer) = visit.rights.viewer()
        && let Some(repo) = service.readable(viewer, &row.run.subject.repo).await?
    {
        (is_reader, may_cancel) = (true, row.run.is_active() && service.may_cancel(viewer, &repo).await?);
    }
    let (run, mut search) =
        (service.overview_of(&row.run.subject.repo).await?.run(&row), Search::new(&visit.parameter("q")));
    off_thread(move || {
        let (report, log) = (report.map(|report| search.markdown(&report)), search.log(&log));
        render(&RunPage { visit, run, subject: row.run.subject, is_reader, may_cancel, report, log, search })
    })
    .await
}

/// The log as plain text. `live.js` polls it, and reloads the page when the `furrow-run-status` header changes.
pub async fn log(service: App, visit: Extension<Visit>, Path(id): Path<RunId>) -> Result<impl IntoResponse> {
    let row = found::linked_run(&service, &visit, &id).await?;
    Ok(([("furrow-run-status", RunInfo::status_of(&row))], service.log_of(&row.run).await?))
}

/// Cancelling a run that has already ended is not an error here, because its page shows how it ended.
pub async fn cancel(
    service: App,
    visit: Extension<Visit>,
    Path(id): Path<RunId>,
    Form(form): Form<Confirmation>,
) -> Result<Redirect> {
    visit.check_csrf(Some(&form))?;
    found::cancel(&service, &visit, &id).await?;
    Ok(Redirect::to(&format!("../{id}")))
}
