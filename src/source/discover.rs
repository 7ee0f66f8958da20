//! Tells root modules from child modules, examples and test fixtures.

use std::collections::HashSet;

use super::facts::{FileFacts, Syntax};
use super::survey::{Survey, has_broken_link, is_module};
use super::tree::{Node, Tree};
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

/// What the names on a directory's path say of it, from least to most telling.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Plain,
    /// A root only if it has a backend.
    Aside,
    /// A root only if it has a backend and nothing calls it.
    Library,
    /// Never a root.
    Sample,
}

/// Every module, in order of directory.
pub(super) fn modules<'a>(survey: &Survey<'a>, engine: Engine) -> Vec<Module<'a>> {
    let tree = survey.tree;
    let mut modules = Vec::new();
    let mut called = HashSet::new();
    let mut linked = HashSet::new();
    tree.top.walk("", &mut |path, node| {
        if node.link().is_some() {
            linked.extend(tree.route("", path).map(|route| route.end));
        } else if is_module(node) {
            let loaded = survey.loaded(path, node, engine);
            let callers = loaded.iter().map(|(_, facts)| *facts).chain(tests(survey, node));
            let routes = callers.flat_map(|facts| &facts.calls).filter_map(|source| tree.route(path, source));
            called.extend(routes.map(|route| route.end).filter(|end| end != path));
            modules.push(Module { dir: path.to_owned(), loaded, is_root: false });
        }
        true
    });
    for Module { dir, loaded, is_root } in &mut modules {
        let has_backend = loaded.iter().any(|(_, facts)| facts.backend.is_some());
        // Files that other directories share through symlinks make no root of their own.
        let has_its_own = loaded.iter().any(|(name, _)| !linked.contains(&(paths::prefix(dir) + name)))
            || tree.get(dir).is_some_and(|node| has_broken_link(tree, dir, node));
        *is_root = has_its_own
            && match place(tree, dir) {
                Place::Plain => has_backend || !called.contains(dir),
                Place::Aside => has_backend,
                Place::Library => has_backend && !called.contains(dir),
                Place::Sample => false,
            };
    }
    modules.sort_by(|one, other| one.dir.cmp(&other.dir));
    modules
}

/// A module's test files, whose calls start at the module.
fn tests<'a>(survey: &Survey<'a>, module: &'a Node) -> impl Iterator<Item = &'a FileFacts> {
    let files = module.children().iter().chain(module.child("tests").into_iter().flat_map(|dir| dir.children()));
    let tests = files.filter(|file| file.name.ends_with(".tftest.hcl") || file.name.ends_with(".tofutest.hcl"));
    tests.map(|file| survey.facts(file, Syntax::Hcl))
}

fn place(tree: &Tree, dir: &str) -> Place {
    let of_last_part = |path: &str| {
        let (parent, name) = paths::split(path);
        let name = name.to_lowercase();
        let has_sibling = |name: &&str| tree.get(parent).is_some_and(|parent| parent.child(name).is_some());
        let last_word = name.trim_matches('_').rsplit(['-', '_']).next().unwrap_or_default();
        match (name.as_str(), last_word) {
            ("examples" | "testdata" | "node_modules", _) | (_, "fixtures") => Place::Sample,
            ("module", _) | (_, "modules") => Place::Library,
            // At the top, `test` is where a repository keeps its tests, whatever is beside it.
            ("test", _) if !parent.is_empty() && ENVIRONMENTS.iter().any(has_sibling) => Place::Plain,
            ("example" | "test" | "tests" | "fixture" | "vendor", _) | (_, "examples") => Place::Aside,
            _ if name.starts_with('.') => Place::Aside,
            _ => Place::Plain,
        }
    };
    paths::ancestors(dir).map(of_last_part).max().unwrap_or(Place::Plain)
}
