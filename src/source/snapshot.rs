//! Packs the part of a tree that a run needs, so that the run needs no mirror.

use std::collections::HashMap;
use std::io::Read;

use anyhow::Result;
use tar::{Builder, EntryType, Header};

use super::Mirror;
use super::git::Objects;
use super::tree::{Node, Tree};
use crate::model::{Checkout, SOURCE_LIMIT, SOURCE_MTIME, Sha};

impl Mirror {
    /// Hands `take` a tar archive of each checkout in turn, or `None` for one that would be over
    /// [`SOURCE_LIMIT`]. It has the files exactly as committed, without symlinks that leave the
    /// repository. One git process reads them all.
    pub fn snapshots(
        &self,
        checkouts: &[Checkout],
        mut take: impl FnMut(&Checkout, Option<Vec<u8>>) -> Result<()>,
    ) -> Result<()> {
        let trees = self.trees_of(checkouts)?;
        let mut files = Vec::new();
        for (checkout, tree) in checkouts.iter().zip(&trees) {
            let own = files_of(checkout, tree);
            let count = own.len();
            if count == 0 {
                take(checkout, Archive::new().finish()?)?;
            }
            let completes = |index| (index + 1 == count).then_some(checkout);
            files.extend(own.into_iter().enumerate().map(|(index, (path, node))| (path, node, completes(index))));
        }
        let ids: Vec<_> = files.iter().map(|(_, node, _)| &node.id).collect();
        let mut archive = Archive::new();
        self.git.each_blob(&ids, |index, size, blob| {
            let (path, node, completes) = &files[index];
            archive.append(path, node, size, blob)?;
            match completes {
                Some(checkout) => take(checkout, std::mem::replace(&mut archive, Archive::new()).finish()?),
                None => Ok(()),
            }
        })
    }

    /// A tree that holds each checkout. A cached one is preferred: it costs nothing, and git may have pruned the one in
    /// which the checkout was first found.
    fn trees_of(&self, checkouts: &[Checkout]) -> Result<Vec<Tree>> {
        let cached = self.scans.lock().trees_of(checkouts);
        let mut objects = Objects::new(&self.git);
        let mut read: HashMap<&Sha, Tree> = HashMap::new();
        let mut trees = Vec::new();
        for checkout in checkouts {
            let tree = match cached[&checkout.id].as_ref().or(read.get(&checkout.tree)) {
                Some(tree) => tree.clone(),
                None => {
                    let tree = Tree::read(&mut objects, &checkout.tree, &read.values().collect::<Vec<_>>())?;
                    read.entry(&checkout.tree).or_insert(tree).clone()
                }
            };
            trees.push(tree);
        }
        Ok(trees)
    }
}

fn files_of<'t>(checkout: &Checkout, tree: &'t Tree) -> Vec<(String, &'t Node)> {
    let paths = checkout.paths.iter().map(String::as_str).chain(checkout.paths.is_empty().then_some(""));
    let files = paths.filter_map(|path| Some(tree.get(path)?.files(path))).flatten();
    files.filter(|(path, node)| node.link().is_none() || tree.route("", path).is_some()).collect()
}

struct Archive {
    builder: Builder<Vec<u8>>,
    size: u64,
}

impl Archive {
    fn new() -> Self {
        Self { builder: Builder::new(Vec::new()), size: 0 }
    }

    fn append(&mut self, path: &str, node: &Node, size: u64, blob: &mut dyn Read) -> Result<()> {
        let mut header = Header::new_gnu();
        header.set_mtime(SOURCE_MTIME);
        header.set_mode(if node.is_executable() { 0o755 } else { 0o644 });
        header.set_size(if node.link().is_some() { 0 } else { size });
        self.size += size;
        match node.link() {
            _ if self.size > SOURCE_LIMIT => {}
            None => self.builder.append_data(&mut header, path, blob)?,
            Some(target) => {
                header.set_entry_type(EntryType::Symlink);
                self.builder.append_link(&mut header, path, target)?;
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<Option<Vec<u8>>> {
        Ok((self.size <= SOURCE_LIMIT).then_some(self.builder.into_inner()?))
    }
}
