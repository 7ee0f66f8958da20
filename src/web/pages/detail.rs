//! The page of one run, and of one environment.

use askama::Template;
use axum::extract::Path;
use axum::response::{IntoResponse, Redirect};
use axum::{Extension, Form};

use super::{Shown, show};
use crate::model::{RunId, StateId, Subject};
use crate::service::overview::{EnvironmentInfo, OutputInfo, Page, RunInfo};
use crate::service::{Service, links};
use crate::store::{Filter, RunRow};
use crate::web::App;
use crate::web::api::{find_environment, find_run};
use crate::web::markup::{Log, Search};
use crate::web::problem::{Problem, Result};
use crate::web::visit::{Confirmation, Visit};

const RECENT_RUNS: usize = 10;

#[derive(Template)]
#[template(path = "run.html", config = "src/web/askama.toml")]
struct RunPage {
    visit: Visit,
    run: RunInfo,
    subject: Subject,
    /// `None` while there is nothing to report.
    report: Option<String>,
    log: Log,
    search: Search,
}

#[derive(Template)]
#[template(path = "environment.html", config = "src/web/askama.toml")]
struct EnvironmentPage {
    visit: Visit,
    environment: EnvironmentInfo,
    outputs: Vec<OutputInfo>,
    runs: Page<RunInfo>,
}

pub async fn run(service: App, Extension(visit): Extension<Visit>, Path(id): Path<RunId>) -> Shown {
    let row = authorised_run(&service, &visit, &id).await?;
    let (report, log) = if row.run.is_active() {
        let is_apply = row.run.as_apply().is_some();
        let plan = if is_apply { Some(service.read_run(&row.run).await?.report().await?) } else { None };
        (plan, service.log_of(&row.run).await?)
    } else {
        let reader = service.read_run(&row.run).await?;
        (Some(reader.report().await?), reader.log().await?)
    };
    let (run, mut search) = (service.overview().await?.run(&row), Search::new(&visit.parameter("q")));
    super::off_thread(move || {
        let (report, log) = (report.map(|report| search.markdown(&report)), search.log(&log));
        show(&RunPage { visit, run, subject: row.run.subject, report, log, search })
    })
    .await
}

/// The log as plain text. `live.js` polls it, and reloads the page when the `furrow-run-status` header changes.
pub async fn log(service: App, visit: Extension<Visit>, Path(id): Path<RunId>) -> Result<impl IntoResponse> {
    let row = authorised_run(&service, &visit, &id).await?;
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
    let run = find_run(&service, &id).await?.run;
    service.halt(&run).await?;
    Ok(Redirect::to(&format!("../{}", run.id)))
}

pub async fn environment(service: App, Extension(visit): Extension<Visit>, Path(id): Path<StateId>) -> Shown {
    let (found, overview) = (find_environment(&service, &id).await?, service.overview().await?);
    let runs = overview.runs(&Filter { environment: Some(id), limit: RECENT_RUNS, ..Filter::default() }).await?;
    let (environment, outputs) = (overview.environment(&found), overview.outputs(&found).await?);
    show(&EnvironmentPage { visit, environment, outputs, runs })
}

/// Finds the run for an admin, or for someone with its signed link. Nobody else learns whether it exists.
async fn authorised_run(service: &Service, visit: &Visit, id: &RunId) -> Result<RunRow> {
    match visit.parameter("key") {
        key if key.is_empty() || visit.rights.is_admin() => visit.rights.need_admin()?,
        key if links::opens_run(&service.store, &key, id) => {}
        _ => return Err(Problem::dead_link()),
    }
    find_run(service, id).await
}
