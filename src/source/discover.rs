//! Tells root modules from child modules, examples and test fixtures.

use std::collections::HashSet;

use super::facts::{FileFacts, Syntax};
use super::terragrunt::Units;
use super::tree::{Node, Tree};
use super::tree_reader::{TreeReader, has_broken_link, is_for_samples, is_module};
use crate::model::Engine;
use crate::paths;

/// Beside one of these, `test` is an environment too.
const ENVIRONMENTS: [&str; 7] = ["prod", "production", "staging", "stage", "dev", "development", "qa"];

/// A directory that holds configuration.
pub(super) struct Module<'a> {
    pub dir: String,
    pub loaded: Vec<(&'a str, &'a FileFacts)>,
    pub is_root: bool,
}

/// What the names on a directory's path suggest that it is. The last variant that any name suggests wins.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum DirKind {
    Plain,
    /// Such as `test` or `vendor`. A root only if it has a backend.
    Auxiliary,
    /// Such as `modules`. A root only if it has a backend and nothing calls it.
    Library,
    /// Such as `examples` or `testdata`. Never a root.
    Sample,
}

/// Every module, in order of directory.
pub(super) fn modules<'a>(reader: &TreeReader<'a>, engine: Engine, units: &Units) -> Vec<Module<'a>> {
    let tree = reader.tree;
    let mut modules = Vec::new();
    let mut called = HashSet::new();
    let mut linked = HashSet::new();
    tree.top.walk("", &mut |path, node| {
        if node.link().is_some() {
            linked.extend(tree.route("", path).map(|route| route.end));
        } else if is_module(node) {
            let loaded = reader.loaded(path, node, engine);
            let callers = loaded.iter().map(|(_, facts)| *facts).chain(tests(reader, node));
            let routes = callers.flat_map(|facts| &facts.calls).filter_map(|source| tree.route(path, source));
            called.extend(routes.map(|route| route.end).filter(|end| end != path));
            modules.push(Module { dir: path.to_owned(), loaded, is_root: false });
        }
        true
    });
    for Module { dir, loaded, is_root } in &mut modules {
        let has_backend = loaded.iter().any(|(_, facts)| facts.backend.is_some());
        // A directory whose files are all symlinked from elsewhere is shared code, not a root.
        let has_its_own = loaded.iter().any(|(name, _)| !linked.contains(&(paths::prefix(dir) + name)))
            || tree.get(dir).is_some_and(|node| has_broken_link(tree, dir, node));
        let mut backends = loaded.iter().filter_map(|(_, facts)| facts.backend.as_ref());
        let has_whole_backend =
            backends.any(|backend| !backend.settings.is_empty() && backend.missing_settings().is_empty());
        *is_root = has_its_own
            && !units.claim(dir, has_whole_backend)
            && match dir_kind(tree, dir) {
                DirKind::Plain => has_backend || !called.contains(dir),
                DirKind::Auxiliary => has_backend,
                DirKind::Library => has_backend && !called.contains(dir),
                DirKind::Sample => false,
            };
    }
    modules.sort_by(|one, other| one.dir.cmp(&other.dir));
    modules
}

/// A module's test files, whose calls start at the module.
fn tests<'a>(reader: &TreeReader<'a>, module: &'a Node) -> impl Iterator<Item = &'a FileFacts> {
    let files = module.children().iter().chain(module.child("tests").into_iter().flat_map(|dir| dir.children()));
    let tests = files.filter(|file| file.name.ends_with(".tftest.hcl") || file.name.ends_with(".tofutest.hcl"));
    tests.map(|file| reader.facts(file, Syntax::Hcl))
}

fn dir_kind(tree: &Tree, dir: &str) -> DirKind {
    let of_last_part = |path: &str| {
        let (parent, name) = paths::split(path);
        let name = name.to_lowercase();
        let has_sibling = |name: &&str| tree.get(parent).is_some_and(|parent| parent.child(name).is_some());
        let last_word = name.trim_matches('_').rsplit(['-', '_']).next().unwrap_or_default();
        match (name.as_str(), last_word) {
            _ if is_for_samples(&name) => DirKind::Sample,
            ("module", _) | (_, "modules") => DirKind::Library,
            // At the top, `test` is where a repository keeps its tests, whatever is beside it.
            ("test", _) if !parent.is_empty() && ENVIRONMENTS.iter().any(has_sibling) => DirKind::Plain,
            ("example" | "test" | "tests" | "fixture" | "vendor", _) | (_, "examples") => DirKind::Auxiliary,
            _ if name.starts_with('.') => DirKind::Auxiliary,
            _ => DirKind::Plain,
        }
    };
    paths::ancestors(dir).map(of_last_part).max().unwrap_or(DirKind::Plain)
}
