//! Locates all the projects of a tree, and works out which of them read which.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use super::locate::{Found, Locator, Search};
use crate::model::{Entry, Hook, LocateError, LocatedProject, Moment, Project, PullNumber, Root, StateId};

/// The projects that have a root, and an index of them by state id. `origin` is the pull request whose code they are.
pub fn locate_all(
    locator: Locator,
    origin: Option<PullNumber>,
    projects: &[Project],
) -> (Vec<LocatedProject>, BTreeMap<StateId, usize>) {
    let default = locator.default.unwrap_or(projects);
    let by_dir = default.iter().into_group_map_by(|project| project.entry.dir.as_str());
    let rooted: Vec<_> = projects.iter().filter_map(|project| Some((&project.entry, project.root.as_ref()?))).collect();
    let search = |index: usize, is_guess_shared| {
        let (entry, root) = rooted[index];
        let ruled_by = in_the_same_place(by_dir.get(entry.dir.as_str()).into_iter().flatten().copied(), entry, root);
        let merged = ruled_by.map(|other| &other.rules.steps[..]).or_else(|| merged_steps(default, entry));
        let steps = merged.filter(|_| locator.allow_steps).unwrap_or_default();
        let mut found =
            Search { locator, entry, root, steps, origin, is_guess_shared, has_company: rooted.len() > 1 }.run();
        if merged.is_none() && entry.rules.steps.iter().any(|step| step.moment == Moment::BeforePlan) {
            (found.location, found.inspection) = (Err(LocateError::UnmergedSteps), None);
        }
        (found, steps)
    };
    let mut found: Vec<_> = (0..rooted.len()).map(|index| search(index, false)).collect();
    for index in sharing(found.iter().map(|(found, _)| found)).into_values().filter(|all| all.len() > 1).flatten() {
        found[index] = search(index, true);
    }

    let sharing = sharing(found.iter().map(|(found, _)| found));
    for indices in sharing.values().filter(|indices| indices.len() > 1) {
        let fault = LocateError::Shared(indices.iter().take(5).map(|index| rooted[*index].0.name.clone()).collect());
        indices.iter().for_each(|index| found[*index].0.location = Err(fault.clone()));
    }
    let by_state_id: BTreeMap<_, _> = sharing.into_iter().map(|(state_id, indices)| (state_id, indices[0])).collect();
    let located = rooted.iter().zip(found).map(|((entry, root), (found, steps))| {
        let upstream =
            found.reads.iter().filter_map(|state_id| by_state_id.get(state_id)).map(|index| rooted[*index].0);
        let upstream = upstream.filter(|other| other.name != entry.name && (entry.ephemeral || !other.ephemeral));
        LocatedProject {
            reads: upstream.map(|other| other.name.clone()).sorted().dedup().collect(),
            has_hidden_reads: found.has_hidden_reads,
            depends_on: entry.depends_on.clone(),
            steps: steps.to_vec(),
            inspection: found.inspection,
            location: found.location,
            entry: (*entry).clone(),
            root: (*root).clone(),
        }
    });
    (ordered(located.collect()), by_state_id)
}

/// The steps of a project that has moved or is new: those of its namesake on the default branch, or else its own, if a
/// project there has just the same. Without them it could get other values, or an empty state.
pub fn merged_steps<'a>(default: &'a [Project], entry: &Entry) -> Option<&'a [Hook]> {
    let mut with_steps = default.iter().map(|other| &other.entry).filter(|other| !other.rules.steps.is_empty());
    let namesake = with_steps.clone().find(|other| other.name == entry.name && other.ephemeral == entry.ephemeral);
    Some(&namesake.or_else(|| with_steps.find(|other| other.rules.steps == entry.rules.steps))?.rules.steps)
}

/// The entry among `projects` with the same directory, workspace and backend as a project from another tree.
pub fn in_the_same_place<'a>(
    projects: impl Iterator<Item = &'a Project>,
    entry: &Entry,
    root: &Root,
) -> Option<&'a Entry> {
    let place = |entry: &Entry| (entry.workspace.clone(), entry.ephemeral, entry.backend_config.clone());
    let alike = projects.filter(|other| other.entry.dir == entry.dir && place(&other.entry) == place(entry));
    let alike = alike.filter(|other| {
        other
            .root
            .as_ref()
            .is_none_or(|own| own.backend == root.backend && own.backend_settings == root.backend_settings)
    });
    // There are several if their variables or steps choose the state.
    alike.map(|other| &*other.entry).min_by_key(|other| (other.name != entry.name, other.var_files != entry.var_files))
}

fn sharing<'a>(all: impl Iterator<Item = &'a Found>) -> HashMap<StateId, Vec<usize>> {
    let state_id = |(index, found): (usize, &Found)| Some((found.location.as_ref().ok()?.state_id.clone(), index));
    all.enumerate().filter_map(state_id).into_group_map()
}

/// Makes each project depend on those that it reads. Two states can read each other, but one has to go first, so a read
/// that would close a circle sets no order.
fn ordered(mut located: Vec<LocatedProject>) -> Vec<LocatedProject> {
    let index_of: HashMap<String, usize> =
        located.iter().enumerate().map(|(index, project)| (project.entry.name.clone(), index)).collect();
    for index in 0..located.len() {
        for name in located[index].reads.clone() {
            let (mut pending, mut ancestors) = (vec![index_of[&name]], HashSet::new());
            while let Some(next) = pending.pop() {
                let upstream = located[next].depends_on.iter().filter_map(|name| index_of.get(name));
                pending.extend(upstream.filter(|upstream| ancestors.insert(**upstream)));
            }
            if !ancestors.contains(&index) && !located[index].depends_on.contains(&name) {
                located[index].depends_on.push(name);
            }
        }
    }
    located
}
