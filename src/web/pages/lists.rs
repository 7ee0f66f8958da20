//! The pages that are lists.

use askama::Template;
use axum::Extension;
use axum::response::IntoResponse;

use super::filters::Filters;
use super::{Shown, render};
use crate::service::overview::{AuditInfo, EnvironmentInfo, LockInfo, Page, PullInfo, RunInfo, Time};
use crate::store::Counts;
use crate::web::App;
use crate::web::parameters::{OF_AUDIT, OF_ENVIRONMENTS, OF_LOCKS, OF_PULLS, OF_RUNS};
use crate::web::problem::Result;
use crate::web::visit::Visit;

const QUEUE_SHOWN: usize = 200;

#[derive(Template)]
#[template(config = "src/web/askama.toml")]
enum ListPage {
    #[template(path = "environments.html")]
    Environments { visit: Visit, filters: Filters, page: Page<EnvironmentInfo> },
    #[template(path = "pulls.html")]
    Pulls { visit: Visit, filters: Filters, page: Page<PullInfo> },
    #[template(path = "queue.html")]
    Queue { visit: Visit, counts: Counts, runs: Vec<RunInfo>, oldest: Option<Time>, left_out: u64 },
    #[template(path = "runs.html")]
    Runs { visit: Visit, filters: Filters, page: Page<RunInfo> },
    #[template(path = "locks.html")]
    Locks { visit: Visit, filters: Filters, page: Page<LockInfo> },
    #[template(path = "audit.html")]
    Audit { visit: Visit, filters: Filters, page: Page<AuditInfo> },
}

/// The handler of a filtered list, which the overview's method of the same name reads.
macro_rules! list {
    ($name:ident, $page:ident, $parameters:ident) => {
        pub async fn $name(service: App, Extension(visit): Extension<Visit>) -> Result<impl IntoResponse> {
            let overview = visit.overview(&service).await?;
            let filters = Filters::of(&visit, $parameters, &overview).await?;
            let page = match &filters.filter {
                Some(filter) => overview.$name(filter).await?,
                None => Page::empty(),
            };
            Ok((filters.status(), render(&ListPage::$page { visit, filters, page })?))
        }
    };
}

list!(environments, Environments, OF_ENVIRONMENTS);
list!(pulls, Pulls, OF_PULLS);
list!(runs, Runs, OF_RUNS);
list!(locks, Locks, OF_LOCKS);
list!(audit, Audit, OF_AUDIT);

pub async fn queue(service: App, Extension(visit): Extension<Visit>) -> Shown {
    let overview = visit.overview(&service).await?;
    let (runs, counts) = (overview.queue(QUEUE_SHOWN).await?, overview.counts().await?);
    let left_out = (counts.queued + counts.running).saturating_sub(QUEUE_SHOWN as u64);
    render(&ListPage::Queue { visit, oldest: counts.oldest_queued.map(Time), counts, runs, left_out })
}
