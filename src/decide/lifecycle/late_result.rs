//! Updates a record when a run that was given up on, as on an unreachable replica, reports a result after all.

use super::after_run::after_run;
use super::environment::{Environment, Resources};
use super::work;
use crate::model::{Run, RunId};

/// `former` is the record from when the run was given up on. Returns `None` if nothing is to change.
///
/// Every plan made meanwhile goes stale. A record that was dropped meanwhile comes back if the
/// run left resources, so that they are not forgotten.
pub fn after_late_result(current: Option<Environment>, former: Option<Environment>, run: &Run) -> Option<Environment> {
    let outcome = run.outcome.as_ref()?;
    let left_resources =
        run.state().is_some_and(|state| state.resource_count > 0) || outcome.leaks.iter().flatten().next().is_some();
    let was_last_writer = |environment: &Environment| environment.writer.is_none() && environment.generation == run.id;
    let mut environment = match current {
        Some(current) if was_last_writer(&current) => after_run(current.clone(), run).unwrap_or(current),
        // Another run has written since, and nothing tells which of the two came last.
        Some(mut current) => {
            current.applied.iter_mut().for_each(|applied| applied.inputs = None);
            // The teardown stopped because of this run's possible leaks, so it may be tried again.
            if current.leaks.iter().any(|leak| leak.apply == run.id) {
                current.clear_failures();
            }
            work::follow_leaks(&mut current, run, outcome);
            if left_resources {
                current.resources = Resources::Live;
                current.source = current.source.or_else(|| former?.source);
            }
            current
        }
        None => after_run(former.filter(|_| left_resources)?, run)?,
    };
    environment.generation = RunId(format!("{}-late", run.id));
    Some(environment)
}
