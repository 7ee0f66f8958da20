//! The first page: what needs somebody.

use askama::Template;
use axum::Extension;
use axum::response::IntoResponse;

use super::filters::Filters;
use super::render;
use crate::service::overview::Section;
use crate::store::{Counts, Filter};
use crate::web::App;
use crate::web::parameters::Parameter;
use crate::web::problem::Result;
use crate::web::visit::Visit;

/// In each section, until someone asks for all.
const MOST_LISTED: usize = 25;

#[derive(Template)]
#[template(path = "attention.html", config = "src/web/askama.toml")]
struct AttentionPage {
    visit: Visit,
    filters: Filters,
    counts: Counts,
    sections: Vec<Section>,
    has_repositories: bool,
}

pub async fn show(service: App, Extension(visit): Extension<Visit>) -> Result<impl IntoResponse> {
    let overview = visit.overview(&service).await?;
    let filters = Filters::of(&visit, &[Parameter::Repository], &overview).await?;
    let limit = if visit.parameter("all").is_empty() { MOST_LISTED } else { usize::MAX };
    let sections = overview.attention(&Filter { limit, ..filters.filter.clone().unwrap_or_default() }).await?;
    let (counts, has_repositories) = (overview.counts().await?, overview.has_repositories());
    render(&AttentionPage { visit, filters, counts, sections, has_repositories })
}
