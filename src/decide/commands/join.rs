//! Adds projects that a pull request does not change to its report, for `plan -p` and `plan --all`.

use std::collections::BTreeSet;

use crate::command::Selector;
use crate::decide::desired::{Goal, Pass, ProjectStatus, Skip};
use crate::model::LocatedProject;

pub(super) fn workspace(located: &LocatedProject) -> &String {
    located.location.as_ref().map_or(&located.entry.workspace, |location| &location.workspace)
}

fn is_planned(project: &ProjectStatus) -> bool {
    !matches!(project.desired.goal, Goal::Skip(Skip::NotPlanned))
}

/// The selected projects of an open pull request's repository that it does not plan.
pub fn unplanned<'a>(pass: &Pass<'a>, selector: &Selector) -> Vec<&'a LocatedProject> {
    let projects = pass.projects();
    let planned: BTreeSet<_> = projects.iter().filter(|it| is_planned(it)).map(|it| &it.desired.name).collect();
    let all = pass.facts.merged_tree().into_iter().flat_map(|tree| tree.located.iter());
    all.filter(|it| !planned.contains(&it.entry.name) && selector.selects(&it.entry.name, &it.entry.dir, workspace(it)))
        .collect()
}

/// `-d` adds a directory's projects only if none of them is planned yet, and `--all` adds no preview. A command that
/// `needs_one` project gets the repository's only one without naming it.
pub(super) fn join(pass: &mut Pass, selector: &Selector, needs_one: bool) {
    let (projects, others) = (pass.projects(), unplanned(pass, selector));
    let selected = || projects.iter().filter(|project| is_planned(project) && project.is_selected(selector));
    let is_only_one = needs_one && others.len() == 1 && selected().next().is_none();
    let is_meant = |located: &&LocatedProject| {
        let entry = &located.entry;
        let is_in_dir = selector.dirs.contains(&entry.dir) && selected().all(|it| it.desired.dir != entry.dir);
        selector.names.contains(&entry.name) || is_in_dir || ((selector.adds_all || is_only_one) && !entry.ephemeral)
    };
    let names = Vec::from_iter(others.into_iter().filter(is_meant).map(|located| located.entry.name.clone()));
    if !names.is_empty() {
        pass.subject_state.joined.extend(names);
    }
}
