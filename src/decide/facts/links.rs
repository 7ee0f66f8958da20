//! Turns the dependencies of Terragrunt's units into those of their projects.

use itertools::Itertools;

use crate::model::{BadLink, Entry, Links, LocateError, LocatedProject, project_dir};

/// `earlier` has, for each project, the links of an earlier version. Those count only if they still lead somewhere.
pub(super) fn link_units(located: &mut [LocatedProject], earlier: Vec<Links>) {
    let by_dir = located.iter().map(|it| (it.entry.dir.clone(), it.entry.clone())).into_group_map();
    for (project, mut earlier) in located.iter_mut().zip(earlier) {
        let entry = project.entry.clone();
        let upstream = |dir: &String| {
            let candidates = by_dir.get(&project_dir(dir)).into_iter().flatten().map(AsRef::as_ref);
            choose(&entry, candidates.collect()).map(|upstream| upstream.name.clone())
        };
        earlier.reads.retain(|dir| upstream(dir).is_ok());
        project.links.extend(earlier);
        for dir in project.links.all() {
            match upstream(dir) {
                Ok(name) => drop(project.linked_projects.insert(dir.clone(), name)),
                // It needs nothing of a unit that only goes first.
                Err(BadLink::Missing) if !project.links.reads.contains(dir) => {}
                Err(_) if project.root.fault.is_some() => {}
                Err(why) => {
                    (project.location, project.inspection) = (Err(LocateError::BadLink { dir: dir.clone(), why }), None)
                }
            }
        }
        let reads = project.links.reads.iter().filter_map(|dir| project.linked_projects.get(dir));
        project.reads = project.reads.iter().chain(reads).cloned().sorted().dedup().collect();
    }
}

/// Of the projects in a directory, the one that is named in `depends_on`, or else the most alike.
fn choose<'a>(entry: &Entry, candidates: Vec<&'a Entry>) -> Result<&'a Entry, BadLink> {
    let is_missing = candidates.is_empty();
    let allowed = candidates.into_iter().filter(|other| entry.ephemeral || !other.ephemeral);
    let likeness = |other: &&Entry| {
        let values = (other.workspace == entry.workspace, other.rules.env == entry.rules.env);
        (entry.depends_on.contains(&other.name), other.ephemeral == entry.ephemeral, values)
    };
    match allowed.max_set_by_key(likeness)[..] {
        [only] => Ok(only),
        [] if is_missing => Err(BadLink::Missing),
        [] => Err(BadLink::Ephemeral),
        _ => Err(BadLink::Ambiguous),
    }
}
