//! The names that a commit's statuses go by on Gitea.

use std::collections::BTreeMap;

use crate::forge::checks::worst_by_name;
use crate::forge::github_like::wire::Check;
use crate::model::CheckState;

/// Gitea Actions names a status `workflow / job (event)`. It is listed as `workflow / job` and as `job` too, unless
/// a status has that very name.
pub fn by_name(statuses: Vec<Check>) -> BTreeMap<String, CheckState> {
    let exact = Vec::from_iter(statuses.into_iter().map(Check::into_named_state));
    let short =
        exact.iter().flat_map(|(name, state)| short_names(name).into_iter().flatten().map(|it| (it.into(), *state)));
    let mut all = worst_by_name(short);
    all.extend(exact);
    all
}

fn short_names(name: &str) -> Option<[&str; 2]> {
    let (workflow_and_job, event) = name.strip_suffix(')')?.rsplit_once(" (")?;
    let (_, job) = workflow_and_job.split_once(" / ")?;
    event.chars().all(|c| c.is_ascii_lowercase() || c == '_').then_some([workflow_and_job, job])
}
