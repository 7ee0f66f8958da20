//! Packs the part of a tree that a run needs, so that the run needs no mirror.

use std::collections::HashMap;
use std::io::Write;

use anyhow::Result;
use tar::{Builder, EntryType, Header};

use super::Mirror;
use super::git::Objects;
use super::tree::{Node, Tree};
use crate::model::{Checkout, SOURCE_LIMIT, Sha};

impl Mirror {
    /// Writes a tar archive of each checkout in turn to `out`, and then tells `end` whether it is whole. One that would
    /// be over [`SOURCE_LIMIT`] is not. It has the files exactly as committed, without submodules, or symlinks that
    /// leave the repository. One git process reads them all.
    pub fn snapshots<Out: Write>(
        &self,
        checkouts: &[Checkout],
        out: &mut Out,
        mut end: impl FnMut(&mut Out, &Checkout, bool) -> Result<()>,
    ) -> Result<()> {
        // A cached tree costs nothing, and git may have pruned the one in which a checkout was first found.
        let cached = self.scans.lock().trees_of(checkouts);
        let mut objects = Objects::new(&self.git);
        let mut read: HashMap<&Sha, Tree> = HashMap::new();
        for checkout in checkouts {
            let tree = match cached.get(&checkout.id).or(read.get(&checkout.tree)) {
                Some(tree) => tree.clone(),
                None => {
                    let tree = Tree::read(&mut objects, &checkout.tree, &read.values().collect::<Vec<_>>())?;
                    read.entry(&checkout.tree).or_insert(tree).clone()
                }
            };
            let is_whole = archive(&mut objects, files_of(checkout, &tree), out)?;
            end(out, checkout, is_whole)?;
        }
        Ok(())
    }
}

fn files_of<'t>(checkout: &Checkout, tree: &'t Tree) -> Vec<(String, &'t Node)> {
    let paths = checkout.paths.iter().map(String::as_str).chain(checkout.is_whole().then_some(""));
    let files = paths.filter_map(|path| Some(tree.get(path)?.files(path))).flatten();
    files
        .filter(|(path, node)| !node.is_submodule() && (node.link().is_none() || tree.route("", path).is_some()))
        .collect()
}

fn archive(objects: &mut Objects, files: Vec<(String, &Node)>, out: &mut dyn Write) -> Result<bool> {
    let mut builder = Builder::new(out);
    let mut total = 0;
    for (path, node) in files {
        objects.stream(node.id.as_str(), |size, blob| {
            let mut header = Header::new_gnu();
            header.set_mode(if node.is_executable() { 0o755 } else { 0o644 });
            header.set_size(if node.link().is_some() { 0 } else { size });
            total += size;
            match node.link() {
                _ if total > SOURCE_LIMIT => {}
                None => builder.append_data(&mut header, path, blob)?,
                Some(target) => {
                    header.set_entry_type(EntryType::Symlink);
                    builder.append_link(&mut header, path, target)?;
                }
            }
            Ok(())
        })?;
        if total > SOURCE_LIMIT {
            return Ok(false);
        }
    }
    builder.finish()?;
    Ok(true)
}
