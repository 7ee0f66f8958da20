//! Which remote modules a repository's source calls.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Mirror;
use super::git::Objects;
use super::submodules;
use super::terragrunt::Units;
use super::tree::Tree;
use super::tree_reader::{TreeReader, is_module};
use crate::model::{Engine, Sha};

impl Mirror {
    /// The `source` of each remote call in a commit: of the modules at `dirs` and the local ones that
    /// they call, or without `dirs`, of every module. The commit's submodules count as calls. `url` is the repository's.
    pub fn remote_calls(&self, commit: &Sha, dirs: Option<Vec<String>>, url: &str) -> Result<BTreeSet<String>> {
        let mut objects = Objects::new(&self.git);
        let tree = Tree::read(&mut objects, commit, &[])?;
        let mut read = |id: &Sha, limit| Ok(objects.read(id.as_str(), limit)?.1);
        let reader = TreeReader::new(&tree, &mut read);
        let units = if dirs.is_none() { Units::find(&reader) } else { Units::default() };
        let mut pending = match dirs {
            Some(dirs) => dirs.iter().filter_map(|dir| Some(tree.route("", dir)?.end)).collect(),
            None => modules(&tree),
        };
        let (mut seen, mut sources) =
            (BTreeSet::new(), BTreeSet::from_iter(submodules::as_sources(&self.git, commit, &tree, url)));
        sources.extend(units.by_dir.into_values().flat_map(|unit| unit.remote_sources));
        while let Some(dir) = pending.pop() {
            let Some(node) = tree.get(&dir).filter(|_| seen.insert(dir.clone())) else { continue };
            for (_, facts) in
                [Engine::Tofu, Engine::Terraform].iter().flat_map(|engine| reader.loaded(&dir, node, *engine))
            {
                sources.extend(facts.remote_calls.iter().cloned());
                pending.extend(facts.calls.iter().filter_map(|call| Some(tree.route(&dir, call)?.end)));
            }
        }
        reader.finish()?;
        Ok(sources)
    }
}

fn modules(tree: &Tree) -> Vec<String> {
    let mut dirs = Vec::new();
    tree.top.walk("", &mut |path, node| {
        dirs.extend(is_module(node).then(|| path.to_owned()));
        true
    });
    dirs
}
