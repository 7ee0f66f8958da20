//! Which projects must be applied before another.

use std::collections::BTreeSet;

use super::status::ProjectStatus;
use crate::decide::pass_state::PassState;

/// The names of the projects whose changes must be in place before `project` is applied.
pub fn applied_before<'a>(
    pass: &'a PassState,
    _projects: &'a [ProjectStatus],
    project: &'a ProjectStatus,
) -> BTreeSet<&'a str> {
    project.ancestors(pass.facts)
}
