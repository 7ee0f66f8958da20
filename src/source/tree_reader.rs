//! Reads a tree as the engine would: which files it loads from a directory, and their facts. Each is parsed once.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use anyhow::Result;

use super::facts::{FILE_LIMIT, FileFacts, Syntax};
use super::tree::{Kind, Node, Tree};
use super::watch::Pattern;
use crate::model::{Engine, Sha};
use crate::paths;

/// Reads a file's bytes, up to one byte more than a limit, so that the caller can tell if it is over.
pub(super) type ReadFile<'a> = &'a mut dyn FnMut(&Sha, usize) -> Result<Vec<u8>>;

pub(super) struct TreeReader<'a> {
    pub tree: &'a Tree,
    read: RefCell<ReadFile<'a>>,
    failure: RefCell<Option<anyhow::Error>>,
    matches: RefCell<HashMap<Pattern, Arc<[String]>>>,
}

pub(super) fn is_configuration(name: &str) -> bool {
    let stem = name.strip_suffix(".json").unwrap_or(name);
    !name.starts_with('.') && (stem.ends_with(".tf") || stem.ends_with(".tofu"))
}

pub(super) fn is_variables(name: &str) -> bool {
    name.strip_suffix(".json").unwrap_or(name).ends_with(".tfvars")
}

pub(super) fn is_module(dir: &Node) -> bool {
    dir.children().iter().any(|child| !child.is_dir() && !child.is_submodule() && is_configuration(&child.name))
}

/// Whether a directory of this name holds no real infrastructure.
pub(super) fn is_for_samples(name: &str) -> bool {
    let name = name.to_lowercase();
    matches!(name.as_str(), "examples" | "testdata" | "node_modules")
        || name.trim_matches('_').rsplit(['-', '_']).next() == Some("fixtures")
}

/// Whether one of a module's configuration files is a symlink to no file of the tree.
pub(super) fn has_broken_link(tree: &Tree, dir: &str, module: &Node) -> bool {
    let mut links = module.children().iter().filter(|child| child.link().is_some() && is_configuration(&child.name));
    links.any(|link| tree.file(&(paths::prefix(dir) + &link.name)).is_none())
}

impl<'a> TreeReader<'a> {
    pub fn new(tree: &'a Tree, read: ReadFile<'a>) -> Self {
        Self { tree, read: RefCell::new(read), failure: RefCell::default(), matches: RefCell::default() }
    }

    /// Fails if a file could not be read, in which case nothing that was found may be used.
    pub fn finish(self) -> Result<()> {
        self.failure.into_inner().map_or(Ok(()), Err)
    }

    pub fn facts(&self, file: &'a Node, syntax: Syntax) -> &'a FileFacts {
        static NONE: LazyLock<FileFacts> = LazyLock::new(FileFacts::default);
        let Kind::File { facts, .. } = &file.kind else { return &NONE };
        let place = &facts[syntax as usize];
        if place.get().is_none() && self.failure.borrow().is_none() {
            match self.read.borrow_mut()(&file.id, FILE_LIMIT) {
                Ok(bytes) => drop(place.set(Box::new(FileFacts::read(&bytes, syntax)))),
                Err(error) => drop(self.failure.replace(Some(error))),
            }
        }
        place.get().map_or(&NONE, |facts| facts)
    }

    /// The files that `engine` loads from the directory `node` at `dir`, by name, overrides last.
    pub fn loaded(&self, dir: &str, node: &'a Node, engine: Engine) -> Vec<(&'a str, &'a FileFacts)> {
        let lacks = |name: String| node.child(&name).is_none();
        let is_loaded = |name: &str| match (name.strip_suffix(".tf"), name.strip_suffix(".tf.json"), engine) {
            (None, None, Engine::Terraform) => false,
            (Some(stem), _, Engine::Tofu) => lacks(format!("{stem}.tofu")),
            (_, Some(stem), Engine::Tofu) => lacks(format!("{stem}.tofu.json")),
            _ => true,
        };
        let read = |child: &'a Arc<Node>| {
            let file = match child.kind {
                Kind::File { .. } => child,
                _ => self.tree.file(&(paths::prefix(dir) + &child.name))?,
            };
            Some((&*child.name, self.facts(file, Syntax::of(&child.name))))
        };
        let named = node.children().iter().filter(|child| is_configuration(&child.name) && is_loaded(&child.name));
        let mut files: Vec<_> = named.filter_map(read).collect();
        files.sort_by_key(|(name, _)| paths::is_override(name));
        files
    }

    /// Many projects watch the same files, so each pattern is matched once.
    pub fn matches(&self, pattern: &Pattern) -> Arc<[String]> {
        self.matches.borrow_mut().entry(pattern.clone()).or_insert_with(|| pattern.find(self.tree).into()).clone()
    }
}
