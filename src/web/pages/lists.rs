//! One page for each entry of the menu.

use askama::Template;
use axum::Extension;

use super::{Shown, filter, show};
use crate::model::roughly;
use crate::service::overview::{AuditInfo, EnvironmentInfo, LockInfo, Page, PullInfo, RunInfo, STATES};
use crate::store::QueueStats;
use crate::web::App;
use crate::web::parameters::{OF_ENVIRONMENTS, OF_PULLS, OF_RECORDS, OF_RUNS};
use crate::web::visit::Visit;

const QUEUE_SHOWN: usize = 200;

#[derive(Template)]
#[template(config = "src/web/askama.toml")]
enum ListPage {
    #[template(path = "environments.html")]
    Environments { visit: Visit, tally: QueueStats, page: Page<EnvironmentInfo>, states: &'static [&'static str] },
    #[template(path = "pulls.html")]
    Pulls { visit: Visit, page: Page<PullInfo> },
    #[template(path = "queue.html")]
    Queue { visit: Visit, tally: QueueStats, runs: Vec<RunInfo>, longest_wait: String, left_out: u64 },
    #[template(path = "runs.html")]
    Runs { visit: Visit, page: Page<RunInfo> },
    #[template(path = "locks.html")]
    Locks { visit: Visit, page: Page<LockInfo> },
    #[template(path = "audit.html")]
    Audit { visit: Visit, page: Page<AuditInfo> },
}

pub async fn environments(service: App, Extension(visit): Extension<Visit>) -> Shown {
    let page = service.overview().await?.environments(&filter(&visit, OF_ENVIRONMENTS)?).await?;
    let tally = service.store.tally().await?;
    show(&ListPage::Environments { visit, tally, page, states: &STATES })
}

pub async fn pulls(service: App, Extension(visit): Extension<Visit>) -> Shown {
    let page = service.overview().await?.pulls(&filter(&visit, OF_PULLS)?).await?;
    show(&ListPage::Pulls { visit, page })
}

pub async fn queue(service: App, Extension(visit): Extension<Visit>) -> Shown {
    let (runs, tally) = (service.overview().await?.queue(QUEUE_SHOWN).await?, service.store.tally().await?);
    let left_out = (tally.queued + tally.running).saturating_sub(QUEUE_SHOWN as u64);
    let longest_wait = roughly(tally.queue_age.try_into().unwrap_or_default());
    show(&ListPage::Queue { visit, tally, runs, longest_wait, left_out })
}

pub async fn runs(service: App, Extension(visit): Extension<Visit>) -> Shown {
    let page = service.overview().await?.runs(&filter(&visit, OF_RUNS)?).await?;
    show(&ListPage::Runs { visit, page })
}

pub async fn locks(service: App, Extension(visit): Extension<Visit>) -> Shown {
    let page = service.overview().await?.locks(&filter(&visit, OF_RECORDS)?).await?;
    show(&ListPage::Locks { visit, page })
}

pub async fn audit(service: App, Extension(visit): Extension<Visit>) -> Shown {
    let page = service.overview().await?.audit(&filter(&visit, OF_RECORDS)?).await?;
    show(&ListPage::Audit { visit, page })
}
