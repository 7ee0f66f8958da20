//! The page of one environment, which stays when the environment has gone.

use std::num::NonZeroUsize;

use askama::Template;
use axum::Extension;
use axum::extract::Path;

use super::graph::Graph;
use super::{Shown, render};
use crate::model::StateId;
use crate::service::overview::{AuditInfo, EnvironmentInfo, LockInfo, OutputInfo, Page, Place, RunInfo};
use crate::store::Filter;
use crate::web::problem::Problem;
use crate::web::visit::Visit;
use crate::web::{App, found};

const RECENT: usize = 10;
const RESOURCES_SHOWN: usize = 2_000;

#[derive(Template)]
#[template(config = "src/web/askama.toml")]
enum EnvironmentPage<'a> {
    #[template(path = "environment.html")]
    Present {
        visit: Visit,
        id: StateId,
        environment: &'a EnvironmentInfo,
        lock: Option<LockInfo>,
        graph: Option<Graph>,
        resources: Vec<String>,
        /// How many more its state has.
        unlisted: Option<NonZeroUsize>,
        outputs: Vec<OutputInfo>,
        runs: Page<RunInfo>,
    },
    #[template(path = "gone.html")]
    Gone { visit: Visit, id: StateId, name: String, place: Place, audit: Vec<AuditInfo>, runs: Page<RunInfo> },
}

pub async fn show(service: App, Extension(visit): Extension<Visit>, Path(id): Path<StateId>) -> Shown {
    let own = Filter { environment: Some(id.clone()), limit: RECENT, ..Filter::default() };
    let Some(record) = found::environment(&service, &visit, &id).await? else {
        let overview = visit.overview(&service).await?;
        let (name, place) = overview.name_of(&id).await?.ok_or_else(|| Problem::not_found(found::NO_ENVIRONMENT))?;
        let (audit, runs) = (overview.audit(&own).await?.items, overview.runs(&own).await?);
        return render(&EnvironmentPage::Gone { visit, id, name, place, audit, runs });
    };
    let overview = service.overview_of(&record.repo).await?;
    let (environment, mut resources) = (&overview.environment(&record), overview.resources(&record).await?);
    resources.truncate(RESOURCES_SHOWN);
    let page = EnvironmentPage::Present {
        lock: overview.locks(&own).await?.items.pop(),
        graph: Graph::of(environment, overview.neighbours(&record).await?),
        unlisted: NonZeroUsize::new(environment.resources.unwrap_or(0).saturating_sub(resources.len())),
        outputs: overview.outputs(&record).await?,
        runs: overview.runs(&own).await?,
        visit,
        id,
        environment,
        resources,
    };
    render(&page)
}
