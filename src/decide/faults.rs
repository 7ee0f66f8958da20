//! What keeps projects from being planned, as far as a checkout alone can tell.

use super::ProjectTree;
use crate::model::{Project, RepoId, RepoKey};

/// The name of each project whose state cannot be located, with the reason in Markdown.
pub fn faults(projects: Vec<Project>) -> Vec<(String, String)> {
    let Some(tree) = projects.iter().find_map(|project| Some(project.root.as_ref()?.checkout.tree.clone())) else {
        return Vec::new();
    };
    let tree = ProjectTree::new(&RepoKey { forge: String::new(), id: RepoId(0) }, None, "", &tree, projects);
    tree.sites
        .iter()
        .filter_map(|located| Some((located.entry.name.clone(), located.location.clone().err()?)))
        .collect()
}
