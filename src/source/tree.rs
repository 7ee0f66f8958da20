//! The files of one git tree, by path.

use std::collections::BTreeMap;
use std::ops::Bound;

use anyhow::{Context, Result};

use super::git::Git;
use crate::model::Sha;
use crate::paths;

const MOST_LINKS_FOLLOWED: usize = 40;
const LINK_LIMIT: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct Tree {
    pub files: BTreeMap<String, Node>,
}

#[derive(Debug, Clone)]
pub(super) struct Node {
    pub id: Sha,
    pub executable: bool,
    /// Where a symlink points.
    pub link: Option<String>,
}

impl Tree {
    /// Lists `within`, or everything if that is empty. Submodules are left out, and so is any
    /// `.terraform` directory: a committed one could select another workspace or backend.
    pub fn read(git: &Git, tree: &Sha, within: &[String]) -> Result<Self> {
        let mut args = vec!["ls-tree", "-r", "-z", tree.as_str(), "--"];
        args.extend(within.iter().map(String::as_str));
        let listing = git.run(&args)?;
        let mut files = BTreeMap::new();
        for line in listing.split(|byte| *byte == 0).filter_map(|line| str::from_utf8(line).ok()) {
            let Some((meta, path)) = line.split_once('\t') else { continue };
            let [mode, kind, id] =
                meta.split(' ').collect::<Vec<_>>().try_into().ok().context("git ls-tree is unreadable")?;
            if kind == "blob" && !path.split('/').any(|part| matches!(part, ".terraform" | ".git" | "." | "..")) {
                let link = (mode == "120000").then(String::new);
                files.insert(path.to_owned(), Node { id: id.parse()?, executable: mode == "100755", link });
            }
        }
        let links: Vec<&mut Node> = files.values_mut().filter(|node| node.link.is_some()).collect();
        let targets = git.blobs(&links.iter().map(|node| &node.id).collect::<Vec<_>>(), LINK_LIMIT)?;
        for (node, target) in links.into_iter().zip(targets) {
            node.link = Some(String::from_utf8_lossy(&target).into_owned());
        }
        Ok(Self { files })
    }

    pub fn starting_with<'a>(&'a self, prefix: &str) -> impl Iterator<Item = (&'a String, &'a Node)> + use<'a> {
        let owned = prefix.to_owned();
        let from = (Bound::Included(prefix), Bound::Unbounded);
        self.files.range::<str, _>(from).take_while(move |(path, _)| path.starts_with(&owned))
    }

    pub fn under<'a>(&'a self, dir: &str) -> impl Iterator<Item = (&'a String, &'a Node)> + use<'a> {
        self.starting_with(&paths::prefix(dir))
    }

    /// The paths of the files directly in `dir`.
    pub fn directly_in<'a>(&'a self, dir: &'a str) -> impl Iterator<Item = &'a String> {
        self.under(dir).map(|(path, _)| path).filter(move |path| paths::split(path).0 == dir)
    }

    /// Where `relative` leads from `dir`, symlinks followed. `None` if it leaves the repository.
    pub fn resolve(&self, dir: &str, relative: &str) -> Option<String> {
        if relative.starts_with('/') {
            return None;
        }
        let mut ahead: Vec<&str> = dir.split('/').chain(relative.split('/')).rev().collect();
        let mut reached = String::new();
        let mut followed = 0;
        while let Some(part) = ahead.pop() {
            let next = paths::join(&reached, part)?;
            match self.files.get(&next).and_then(|node| node.link.as_deref()) {
                None => reached = next,
                Some(target) if target.starts_with('/') || followed == MOST_LINKS_FOLLOWED => return None,
                Some(target) => {
                    followed += 1;
                    ahead.extend(target.split('/').rev());
                }
            }
        }
        Some(reached)
    }

    /// The regular file that `path` leads to.
    pub fn file(&self, path: &str) -> Option<&Node> {
        self.files.get(&self.resolve("", path)?)
    }
}
