//! What to type next. It asks the gate first, so as not to suggest a command that would be refused.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::text::list;
use super::{locks, refusals};
use crate::decide::desired::ProjectStatus;
use crate::decide::gate::Refusal;
use crate::decide::pass_state::PassState;
use crate::decide::scheduling::{foresee, requirements};
use crate::model::PlanId;

/// With more projects than this, a command has `-p NAME` in place of their names.
const MOST_NAMED: usize = 5;

/// The projects that a bare `furrow apply ID` means.
pub fn by_comment(projects: &[ProjectStatus]) -> Vec<&ProjectStatus> {
    let has_edit = projects.iter().any(ProjectStatus::has_edit);
    let is_meant = |project: &&ProjectStatus| {
        project.approvable().is_some() && !project.waits_for_merge() && project.edit().is_some() == has_edit
    };
    projects.iter().filter(is_meant).collect()
}

/// `None` if no plan waits for a comment. It has no full stop, which a reader would copy with the command. `lead` is
/// the words before "comment", for when nothing is in the way.
pub fn to_apply(pass: &PassState, projects: &[ProjectStatus], lead: &str) -> Option<String> {
    to_apply_these(pass, projects, &by_comment(projects), lead)
}

pub fn to_apply_these(
    pass: &PassState,
    projects: &[ProjectStatus],
    chosen: &[&ProjectStatus],
    lead: &str,
) -> Option<String> {
    let id = pass.plan_id().filter(|_| chosen.iter().any(|project| project.has_changes()))?;
    let has_several_edits = projects.iter().filter(|project| project.has_edit()).count() > 1;
    let apply = if has_several_edits { command(id, chosen) } else { format!("`furrow apply {id}`") };
    let refused = foresee(pass, projects, chosen, None);
    let Some((_, first)) = refused.first() else {
        return Some(format!("{}{lead} comment {apply}", required(pass, chosen)));
    };
    let blocked: BTreeSet<_> = refused.iter().map(|(state_id, _)| state_id).collect();
    let is_free = |project: &&ProjectStatus| project.desired.state_id.as_ref().is_none_or(|it| !blocked.contains(it));
    let mut rest: Vec<_> = chosen.iter().copied().filter(is_free).filter(|project| project.has_changes()).collect();
    let dependants = foresee(pass, projects, &rest, None);
    rest.retain(|project| !dependants.iter().any(|(state_id, _)| project.is(state_id)));
    let advice = match first {
        _ if !rest.is_empty() => format!(" To apply the rest, comment {}", command(id, &rest)),
        Refusal::Locked { .. } if locks::circle(pass).is_some() => String::new(),
        Refusal::Locked { .. } | Refusal::Busy(_) => format!(" {}", refusals::remedy(first, Some(id))),
        _ => format!(" Once that has changed, comment {apply}"),
    };
    let what =
        if rest.is_empty() { "This plan cannot be applied yet" } else { "Not all of this plan can be applied yet" };
    Some(format!("{what}: {first}.{advice}").trim_end_matches('.').to_owned())
}

fn required(pass: &PassState, chosen: &[&ProjectStatus]) -> String {
    let of_project = |project: &&ProjectStatus| {
        project
            .approvable()
            .map(|(_, operation, spec)| requirements(pass, project, operation, spec))
            .unwrap_or_default()
    };
    let all: BTreeSet<_> = chosen.iter().flat_map(of_project).collect();
    if all.is_empty() {
        String::new()
    } else {
        format!("An apply requires {}. ", list(all.iter().map(ToString::to_string)))
    }
}

/// `code` would break the command up, as it does one that a user wrote. So only plain names go in.
fn command(id: &PlanId, projects: &[&ProjectStatus]) -> String {
    let names = || projects.iter().map(|project| &project.desired.name);
    let is_plain = |name: &String| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    match projects.len() <= MOST_NAMED && names().all(is_plain) {
        true => format!("`furrow apply {id} -p {}`", names().format(" -p ")),
        false => format!("`furrow apply {id} -p NAME`"),
    }
}
