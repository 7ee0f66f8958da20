//! What keeps projects from being planned, as far as a checkout alone can tell.

use super::Tip;
use crate::model::{Project, RepoId, RepoKey};

/// The name of each project whose state cannot be located, with the reason in Markdown.
pub fn faults(projects: Vec<Project>) -> Vec<(String, String)> {
    let Some(tree) = projects.iter().find_map(|project| Some(project.root.as_ref()?.checkout.tree.clone())) else {
        return Vec::new();
    };
    let tip = Tip::new(&RepoKey { forge: String::new(), id: RepoId(0) }, None, "", &tree, projects);
    tip.sites.iter().filter_map(|site| Some((site.entry.name.clone(), site.location.clone().err()?))).collect()
}
