//! Locates all the projects of a tree, and works out which of them read which.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::links::link_units;
use super::locate::{Found, Locator};
use super::ruling::{Ruled, Rulings};
use crate::model::{BadLink, LocateError, LocatedProject, Project, PullNumber, StateId};

/// The projects that have a root, and an index of them by state id. `origin` is the pull request whose code they are.
pub fn locate_all(
    locator: Locator,
    origin: Option<PullNumber>,
    projects: &[Project],
) -> (Vec<LocatedProject>, HashMap<StateId, usize>) {
    let rooted: Vec<_> = projects.iter().filter_map(|project| Some((&project.entry, project.root.as_ref()?))).collect();
    let rulings = Rulings::new(locator, origin, rooted.len() > 1);
    let search = |index: usize, is_guess_shared| rulings.locate(rooted[index].0, rooted[index].1, is_guess_shared);
    let mut all: Vec<Ruled> = (0..rooted.len()).map(|index| search(index, false)).collect();
    for index in sharing(all.iter().map(|it| &it.found)).into_values().filter(|all| all.len() > 1).flatten() {
        all[index] = search(index, true);
    }

    let sharing = sharing(all.iter().map(|it| &it.found));
    for indices in sharing.values().filter(|indices| indices.len() > 1) {
        let names = indices.iter().take(5).map(|index| rooted[*index].0.name.clone()).collect();
        let by_tags = |index: &usize| rooted[*index].1.backend.as_ref().is_some_and(|it| it.needs_a_workspace());
        let fault =
            if indices.iter().all(by_tags) { LocateError::SharedWorkspace(names) } else { LocateError::Shared(names) };
        indices.iter().for_each(|index| all[*index].found.location = Err(fault.clone()));
    }
    let by_state_id: HashMap<_, _> = sharing.into_iter().map(|(state_id, indices)| (state_id, indices[0])).collect();
    let earlier_links = all.iter_mut().map(|it| std::mem::take(&mut it.found.earlier_links)).collect();
    let located = rooted.iter().zip(all).map(|((entry, root), Ruled { found, setup, known_as, by_pattern })| {
        let upstream =
            found.reads.iter().filter_map(|state_id| by_state_id.get(state_id)).map(|index| rooted[*index].0);
        let upstream = upstream.filter(|other| other.name != entry.name && (entry.ephemeral || !other.ephemeral));
        LocatedProject {
            reads: upstream.map(|other| other.name.clone()).sorted().dedup().collect(),
            links: found.links,
            linked_projects: BTreeMap::new(),
            has_hidden_reads: found.has_hidden_reads,
            depends_on: entry.depends_on.clone().into(),
            upstream: Arc::default(),
            also_read: Vec::new(),
            setup,
            known_as,
            by_pattern,
            inspection: found.inspection,
            location: found.location,
            entry: (*entry).clone(),
            root: (*root).clone(),
        }
    });
    let mut located: Vec<_> = located.collect();
    link_units(&mut located, earlier_links);
    (ordered(located), by_state_id)
}

fn sharing<'a>(all: impl Iterator<Item = &'a Found>) -> HashMap<StateId, Vec<usize>> {
    let state_id = |(index, found): (usize, &Found)| Some((found.location.as_ref().ok()?.state_id.clone(), index));
    all.enumerate().filter_map(state_id).into_group_map()
}

/// Makes each project depend on those that it reads. Two states can read each other, but one has to go first, so a read
/// that would close a circle sets no order. Among Terragrunt's units a circle is an error.
fn ordered(mut located: Vec<LocatedProject>) -> Vec<LocatedProject> {
    let index_of: HashMap<String, usize> =
        located.iter().enumerate().map(|(index, project)| (project.entry.name.clone(), index)).collect();
    for index in 0..located.len() {
        for (dir, name) in located[index].linked_projects.clone() {
            if !add_order(&mut located, &index_of, index, name) {
                (located[index].location, located[index].inspection) =
                    (Err(LocateError::BadLink { dir, why: BadLink::Circle }), None);
            }
        }
    }
    for index in 0..located.len() {
        for name in located[index].reads.clone() {
            add_order(&mut located, &index_of, index, name);
        }
    }
    for index in 0..located.len() {
        let LocatedProject { depends_on, reads, .. } = &located[index];
        let state_id = |name: &String| located[*index_of.get(name)?].state_id().cloned();
        let upstream = depends_on.iter().filter_map(state_id).collect();
        let also_read = reads.iter().filter(|name| !depends_on.contains(name)).filter_map(state_id).collect();
        (located[index].upstream, located[index].also_read) = (upstream, also_read);
    }
    located
}

/// Puts the project at `index` after the one named. Returns false if that would close a circle.
fn add_order(located: &mut [LocatedProject], index_of: &HashMap<String, usize>, index: usize, name: String) -> bool {
    if located[index].depends_on.contains(&name) {
        return true;
    }
    let (mut pending, mut seen) = (vec![index_of[&name]], HashSet::from([index_of[&name]]));
    while let Some(next) = pending.pop() {
        let upstream = located[next].depends_on.iter().filter_map(|name| index_of.get(name));
        pending.extend(upstream.filter(|upstream| seen.insert(**upstream)));
    }
    let is_possible = !seen.contains(&index);
    Arc::make_mut(&mut located[index].depends_on).extend(is_possible.then_some(name));
    is_possible
}
