//! Finds one run or environment for a viewer. What they may not read is answered as if it did not exist.

use std::sync::Arc;

use axum::http::StatusCode;

use super::problem::{Problem, Result};
use super::visit::Visit;
use crate::decide::Environment;
use crate::model::{RunId, StateId};
use crate::service::{Service, Viewer, links};
use crate::store::{KnownRepo, RunRow};

const NO_RUN: &str = "There is no such run, or you may not read its repository. Old runs are deleted in time.";
pub(super) const NO_ENVIRONMENT: &str = "There is no such environment, or you may not read its repository.";

pub(super) async fn run(service: &Arc<Service>, visit: &Visit, id: &RunId) -> Result<(RunRow, KnownRepo)> {
    let viewer = visit.rights.viewer()?;
    let row = service.store.run_row(id).await?.ok_or_else(|| Problem::not_found(NO_RUN))?;
    let repo = service.readable(viewer, &row.run.subject.repo).await?.ok_or_else(|| Problem::not_found(NO_RUN))?;
    Ok((row, repo))
}

/// The same, or for anyone who has its signed link.
pub(super) async fn linked_run(service: &Arc<Service>, visit: &Visit, id: &RunId) -> Result<RunRow> {
    let key = visit.parameter("key");
    let is_signed = links::opens_run(&service.store, &key, id);
    if is_signed {
        let row = service.store.run_row(id).await?.ok_or_else(|| Problem::not_found(NO_RUN))?;
        if links::has_keys(service, &row.run.subject.repo).await? {
            return Ok(row);
        }
    }
    if !(is_signed || key.is_empty() || visit.rights.is_known()) {
        return Err(Problem::dead_link());
    }
    Ok(run(service, visit, id).await?.0)
}

/// Cancels it, if the viewer may. `false` if it has already ended.
pub(super) async fn cancel(service: &Arc<Service>, visit: &Visit, id: &RunId) -> Result<bool> {
    let ((row, repo), viewer) = (run(service, visit, id).await?, visit.rights.viewer()?);
    if !service.may_cancel(viewer, &repo).await? {
        let why = match viewer {
            Viewer::Token(_) => "This token is read-only.",
            _ => "That needs write access to the repository.",
        };
        return Err(Problem::new(StatusCode::FORBIDDEN, why));
    }
    Ok(service.halt(&row.run, visit.rights.person()).await?)
}

pub(super) async fn environment(service: &Arc<Service>, visit: &Visit, id: &StateId) -> Result<Option<Environment>> {
    let Some(environment) = service.store.environment(id).await? else { return Ok(None) };
    Ok(service.readable(visit.rights.viewer()?, &environment.repo).await?.map(|_| environment))
}
