//! Records every lookup in a tree, so that a result can be reused for any other tree in which the same lookups give
//! the same answers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::facts::{FileFacts, Syntax};
use super::tree::{Node, Route};
use super::tree_reader::TreeReader;
use super::watch::Pattern;
use crate::model::{BlobId, Checkout, Digest, Engine, Sha};
use crate::paths;

/// The tree is private, so that no lookup goes unrecorded.
pub(super) struct TrackedTree<'s, 'a> {
    reader: &'s TreeReader<'a>,
    /// A directory's entry covers everything under it.
    nodes: BTreeMap<String, Option<&'a Arc<Node>>>,
    routes: BTreeMap<String, Option<Route>>,
    matches: Vec<Matched>,
}

pub(super) struct Lookups {
    nodes: Vec<(String, Option<Stamp>)>,
    routes: Vec<(String, Option<Route>)>,
    matches: Vec<Matched>,
}

/// A node's id and mode.
type Stamp = (Sha, &'static str);

struct Matched {
    pattern: Pattern,
    dir: Option<Stamp>,
    found: Arc<[String]>,
}

fn stamp(node: &Arc<Node>) -> Stamp {
    (node.id.clone(), node.mode())
}

impl<'s, 'a> TrackedTree<'s, 'a> {
    pub fn new(reader: &'s TreeReader<'a>) -> Self {
        Self { reader, nodes: BTreeMap::new(), routes: BTreeMap::new(), matches: Vec::new() }
    }

    pub fn get(&mut self, path: &str) -> Option<&'a Node> {
        let node = self.reader.tree.get(path);
        if !paths::ancestors(path).any(|seen| self.nodes.contains_key(seen)) {
            self.nodes.insert(path.to_owned(), node);
        }
        node.map(AsRef::as_ref)
    }

    /// The path of the submodule that `path` is, or is inside.
    pub fn submodule_over<'p>(&mut self, path: &'p str) -> Option<&'p str> {
        let found = self.reader.tree.submodule_over(path);
        // The first part of the path that the tree lacks is where a submodule could appear.
        let missing = paths::ancestors(path).take_while(|path| self.reader.tree.get(path).is_none()).last();
        self.get(found.or(missing).unwrap_or(path));
        found
    }

    /// Where `relative` leads from `dir`, symlinks followed. `None` if it leaves the repository.
    pub fn resolve(&mut self, dir: &str, relative: &str) -> Option<String> {
        let path = (!relative.starts_with('/')).then(|| paths::prefix(dir) + relative)?;
        let route = self.routes.entry(path).or_insert_with_key(|path| self.reader.tree.route("", path));
        route.as_ref().map(|route| route.end.clone())
    }

    /// The regular file that `path` leads to.
    pub fn file(&mut self, path: &str) -> Option<&'a Node> {
        let end = self.resolve("", path)?;
        self.get(&end).filter(|node| !node.is_dir() && !node.is_submodule())
    }

    pub fn facts(&mut self, path: &str, syntax: Syntax) -> Option<&'a FileFacts> {
        self.file(path).map(|file| self.reader.facts(file, syntax))
    }

    pub fn loaded(&mut self, dir: &str, engine: Engine) -> Vec<(&'a str, &'a FileFacts)> {
        let Some(node) = self.get(dir) else { return Vec::new() };
        for link in node.children().iter().filter(|child| child.link().is_some()) {
            self.file(&(paths::prefix(dir) + &link.name));
        }
        self.reader.loaded(dir, node, engine)
    }

    pub fn matches(&mut self, pattern: Pattern) -> Arc<[String]> {
        let found = self.reader.matches(&pattern);
        let dir = self.reader.tree.get(&pattern.dir).map(stamp);
        self.matches.push(Matched { dir, pattern, found: found.clone() });
        found
    }

    /// The symlinks that were followed so far.
    pub fn links(&self) -> BTreeSet<String> {
        self.routes.values().flatten().flat_map(|route| route.links.clone()).collect()
    }

    /// A checkout of these files and directories, and of the symlinks that lead to them.
    pub fn checkout(&mut self, mut paths: BTreeSet<String>) -> Checkout {
        paths.extend(self.links());
        let is_outermost = |path: &&String| !paths::ancestors(path).skip(1).any(|dir| paths.contains(dir));
        let paths: Vec<String> = paths.iter().filter(is_outermost).cloned().collect();
        let contents: Vec<_> = paths.iter().map(|path| (path, self.get(path).map(|at| (&at.id, at.mode())))).collect();
        let id = BlobId(format!("source/{}", Digest::of(&contents)));
        Checkout { id, tree: self.reader.tree.top.id.clone(), paths }
    }

    pub fn into_lookups(self) -> Lookups {
        Lookups {
            nodes: self.nodes.into_iter().map(|(path, node)| (path, node.map(stamp))).collect(),
            routes: self.routes.into_iter().collect(),
            matches: self.matches,
        }
    }
}

impl Lookups {
    pub fn is_valid_for(&self, reader: &TreeReader) -> bool {
        let is_as_seen = |path: &str, seen: &Option<Stamp>| {
            reader.tree.get(path).map(|node| (&node.id, node.mode())) == seen.as_ref().map(|(id, mode)| (id, *mode))
        };
        self.nodes.iter().all(|(path, seen)| is_as_seen(path, seen))
            && self.routes.iter().all(|(path, route)| reader.tree.route("", path) == *route)
            && (self.matches.iter())
                .all(|seen| is_as_seen(&seen.pattern.dir, &seen.dir) || reader.matches(&seen.pattern) == seen.found)
    }
}
