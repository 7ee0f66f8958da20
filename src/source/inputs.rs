//! Works out which files a project's plan depends on, and which a run of it needs.
//!
//! A file too many costs a plan; a file too few lets a stale plan through. So when in doubt, a
//! file counts.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::attributes;
use super::facts::{FileFacts, Syntax};
use super::path_refs::{PathRef, Start, has_inner_dot_dot};
use super::tracked_tree::TrackedTree;
use super::tree::Node;
use super::tree_reader::{is_configuration, is_module, is_variables};
use super::watch::{self, Pattern};
use crate::config::PROJECTS_FILES;
use crate::model::{Engine, STACK_FILE, UNIT_FILES};
use crate::paths;
use crate::report::markdown::code;

fn is_terragrunts(dir: &Node) -> bool {
    UNIT_FILES.iter().chain([&STACK_FILE]).any(|name| dir.child(name).is_some())
}

/// Collects one project's inputs.
pub(super) struct Inputs<'s, 'a> {
    pub tree: TrackedTree<'s, 'a>,
    engine: Engine,
    root: &'s str,
    pub files: BTreeMap<String, &'a Node>,
    /// The directories of the root module and of those that it calls.
    pub modules: BTreeSet<String>,
    /// The facts of every file that was followed.
    pub facts: Vec<&'a FileFacts>,
    has_call_through_link: bool,
    pub fault: Option<String>,
    pending: Vec<Pending>,
    followed: BTreeSet<Pending>,
    /// Directories that expressions name, and paths such as `../x` that might be appended to any of them.
    bases: BTreeMap<String, &'a PathRef>,
    climbs: BTreeSet<&'a PathRef>,
}

/// An input that is still to be followed, since it may refer to more.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Pending {
    Module(String),
    Link(String),
    /// A variables file or a template.
    Expressions(String, Syntax),
}

impl<'s, 'a> Inputs<'s, 'a> {
    pub fn new(tree: TrackedTree<'s, 'a>, root: &'s str, engine: Engine) -> Self {
        Self {
            tree,
            engine,
            root,
            files: BTreeMap::new(),
            modules: BTreeSet::new(),
            facts: Vec::new(),
            has_call_through_link: false,
            fault: None,
            pending: Vec::new(),
            followed: BTreeSet::new(),
            bases: BTreeMap::new(),
            climbs: BTreeSet::new(),
        }
    }

    pub fn fail(&mut self, fault: String) {
        self.fault.get_or_insert(fault);
    }

    pub fn add_module(&mut self, dir: &str) {
        self.enqueue(Pending::Module(dir.to_owned()));
    }

    pub fn add_variables(&mut self, path: &str) {
        self.enqueue(Pending::Expressions(path.to_owned(), Syntax::of(path)));
    }

    /// Adds a Terragrunt unit's own directory, which is copied over its module.
    pub fn add_unit_dir(&mut self, dir: &str) {
        self.add_module(dir);
        let beside =
            self.tree.get(dir).map(Node::children).unwrap_or_default().iter().filter(|it| is_variables(&it.name));
        beside.for_each(|file| self.add(&(paths::prefix(dir) + &file.name)));
        self.tree.loaded(dir, self.engine).into_iter().for_each(|(_, facts)| self.follow(self.root, facts));
    }

    /// Adds a file, or all that a directory holds.
    pub fn add(&mut self, path: &str) {
        match self.tree.get(path) {
            Some(node) => node.files(path).into_iter().for_each(|(path, node)| self.count(path, node)),
            // A symlink may be on the way.
            None => self.enqueue(Pending::Link(path.to_owned())),
        }
    }

    /// A pattern starts at the repository's root or at the project's directory. One that starts
    /// with `!` takes away from those before it.
    pub fn watch(&mut self, patterns: &[String]) {
        let mut watched = BTreeSet::new();
        for item in patterns {
            let pattern = item.strip_prefix('!').unwrap_or(item);
            let is_relative = pattern.starts_with("./") || pattern.starts_with("../");
            for from in [self.root].into_iter().chain((!is_relative).then_some("")) {
                for path in self.matches(from, pattern.trim_start_matches('/')) {
                    match item.starts_with('!') {
                        true => watched.remove(&path),
                        false => watched.insert(path),
                    };
                }
            }
        }
        watched.iter().for_each(|path| self.add(path));
    }

    /// Follows module calls, symlinks and path references until nothing new turns up.
    pub fn complete(&mut self) {
        while !self.pending.is_empty() {
            while let Some(item) = self.pending.pop() {
                match item {
                    Pending::Module(dir) => self.follow_module(&dir),
                    Pending::Link(path) => self.follow_link(&path),
                    Pending::Expressions(path, syntax) => {
                        self.tree.facts(&path, syntax).into_iter().for_each(|facts| self.follow(self.root, facts));
                    }
                }
            }
            for (base, origin) in self.bases.clone() {
                for climb in self.climbs.clone().into_iter().filter(|climb| *climb != origin) {
                    self.add_path_ref(&base, climb);
                }
            }
            if self.facts.iter().any(|facts| facts.has_computed_call) {
                let places = self.files.keys().map(|path| paths::split(path));
                let dirs: Vec<String> =
                    places.filter(|(_, name)| is_configuration(name)).map(|(dir, _)| dir.to_owned()).collect();
                dirs.iter().for_each(|dir| self.add_module(dir));
            }
        }
        for link in self.tree.links() {
            self.files.extend(self.tree.get(&link).map(|node| (link, node)));
        }
        self.add_attributes();
        // These say where a submodule and a file in Git LFS come from.
        let has_submodule = self.files.values().any(|node| node.is_submodule());
        let has_attributes = self.files.keys().any(|path| paths::split(path).1 == attributes::FILE);
        for (name, _) in
            [(".gitmodules", has_submodule), (".lfsconfig", has_attributes)].iter().filter(|(_, counts)| *counts)
        {
            self.files.extend(self.tree.get(name).map(|node| ((*name).to_owned(), node)));
        }
    }

    /// Adds the `.gitattributes` files above each input that one of them may convert.
    fn add_attributes(&mut self) {
        let places =
            self.files.keys().map(|path| paths::split(path)).map(|(dir, name)| (dir.to_owned(), name.to_owned()));
        for (dir, names) in places.into_group_map() {
            let above = paths::ancestors(&dir).map(|dir| paths::prefix(dir) + attributes::FILE);
            let above: Vec<_> = above.filter_map(|path| Some((self.tree.get(&path)?, path))).collect();
            let mut rules = above.iter().filter_map(|(_, path)| self.tree.facts(path, Syntax::Attributes));
            if rules.any(|facts| facts.converted.as_ref().is_none_or(|set| names.iter().any(|name| set.is_match(name))))
            {
                self.files.extend(above.into_iter().map(|(node, path)| (path, node)));
            }
        }
    }

    /// Adds the submodule that `path` is in. Returns whether there is one.
    pub fn add_submodule_over(&mut self, path: &str) -> bool {
        let found = self.tree.submodule_over(path).and_then(|path| Some((path.to_owned(), self.tree.get(path)?)));
        found.map(|(path, node)| self.files.insert(path, node)).is_some()
    }

    fn enqueue(&mut self, item: Pending) {
        if self.followed.insert(item.clone()) {
            self.pending.push(item);
        }
    }

    fn count(&mut self, path: String, node: &'a Node) {
        if is_variables(&path) {
            self.add_variables(&path);
        }
        if node.link().is_some() {
            self.enqueue(Pending::Link(path.clone()));
        }
        self.files.insert(path, node);
    }

    fn follow_link(&mut self, path: &str) {
        match self.tree.resolve("", path) {
            Some(end) if end != path => self.add(&end),
            Some(end) => _ = self.add_submodule_over(&end),
            None => self.fail(format!(
                "The symlink {} points outside the repository, or through over 40 symlinks. Fix it, or remove it.",
                code(path)
            )),
        }
    }

    fn follow_module(&mut self, dir: &str) {
        self.modules.insert(dir.to_owned());
        let Some(module) = self.tree.get(dir) else {
            self.add_submodule_over(dir);
            return;
        };
        module.walk(dir, &mut |path, node| {
            if !node.is_dir() && self.counts_without_reference(path) {
                self.count(path.to_owned(), node);
            }
            // The repository's root holds everything else, so there only its own files count.
            path == dir || !(dir.is_empty() || is_module(node) || is_terragrunts(node))
        });
        for (name, facts) in self.tree.loaded(dir, self.engine) {
            if let Some(limit) = &facts.over_limit {
                self.fail(format!("{} is over the limit of {limit}. Split it.", code(&(paths::prefix(dir) + name))));
            }
            self.follow(dir, facts);
        }
    }

    fn counts_without_reference(&self, path: &str) -> bool {
        let (parent, name) = paths::split(path);
        let loads_itself =
            parent == self.root && (name.starts_with("terraform.tfvars") || name.contains(".auto.tfvars"));
        !name.to_lowercase().ends_with(".md")
            && !PROJECTS_FILES.contains(&path)
            && (loads_itself || !is_variables(name))
    }

    fn follow(&mut self, module: &str, facts: &'a FileFacts) {
        self.facts.push(facts);
        for source in &facts.calls {
            match self.tree.resolve(module, source) {
                Some(called) => {
                    self.has_call_through_link |= paths::join(module, source).as_ref() != Some(&called);
                    self.add_module(&called);
                }
                None => self.fail(format!(
                    "The module source {} points outside the repository, or through over 40 symlinks. Fix the path.",
                    code(source)
                )),
            }
        }
        for path_ref in &facts.reads.path_refs {
            let from = if path_ref.start == Start::Module { module } else { self.root };
            if let Some(dir) = self.add_path_ref(from, path_ref) {
                self.bases.entry(dir).or_insert(path_ref);
            }
            if path_ref.start == Start::Anywhere && path_ref.path.starts_with("..") {
                self.climbs.insert(path_ref);
            }
        }
    }

    /// Adds every file that a reference may mean, and returns the directory if it names one.
    fn add_path_ref(&mut self, from: &str, path_ref: &PathRef) -> Option<String> {
        let is_open = path_ref.ending.is_some();
        let (dir, start) = if is_open { paths::split(&path_ref.path) } else { (path_ref.path.as_str(), "") };
        let path = self.tree.resolve(from, dir).filter(|_| !path_ref.path.starts_with('/'))?;
        let Some(node) = self.tree.get(&path) else {
            self.add_submodule_over(&path);
            return None;
        };
        let found = match node.is_dir() {
            true => {
                let named = node.children().iter().filter(|child| child.name.starts_with(start));
                named.flat_map(|child| child.files(&(paths::prefix(&path) + &child.name))).collect()
            }
            false => node.files(&path),
        };
        let ending = path_ref.ending.as_deref().unwrap_or_default();
        for (path, node) in found.into_iter().filter(|(path, node)| path.ends_with(ending) || node.is_submodule()) {
            if path_ref.is_template && !is_configuration(&node.name) {
                self.enqueue(Pending::Expressions(path.clone(), Syntax::Template));
            }
            self.count(path, node);
        }
        node.is_dir().then_some(path)
    }

    fn matches(&mut self, from: &str, pattern: &str) -> Vec<String> {
        let (dir, glob) = watch::split(pattern);
        let (Some(dir), Some(glob)) = (self.tree.resolve(from, dir), paths::join("", glob)) else { return Vec::new() };
        if let Some(submodule) = self.tree.submodule_over(&dir) {
            return vec![submodule.to_owned()];
        }
        match glob.is_empty() {
            true => self.tree.get(&dir).into_iter().flat_map(|node| node.files(&dir)).map(|(path, _)| path).collect(),
            false => self.tree.matches(Pattern { dir, glob }).to_vec(),
        }
    }

    /// Whether a plan could come out differently although none of `files` has changed. Without the
    /// whole tree, a path that climbs out of them finds nothing, and the plan fails.
    pub fn may_miss_a_change(&mut self) -> bool {
        self.facts.iter().any(|it| it.reads.plan_reads_unknown || it.has_unpinned_call || it.has_computed_call)
            || (self.facts.iter().any(|it| it.reads.has_computed_path) && self.needs_whole_tree())
    }

    /// Whether a run needs a checkout of the whole repository, and not only of `modules` and `files`.
    pub fn needs_whole_tree(&mut self) -> bool {
        let links = self.tree.links();
        let has_dot_dot = |link: &String| self.tree.get(link).and_then(Node::link).is_some_and(has_inner_dot_dot);
        let reads_unknown = self.facts.iter().any(|it| it.reads.run_reads_unknown || it.reads.plan_reads_unknown);
        // What a submodule's files refer to is not known.
        let has_submodule = self.files.values().any(|node| node.is_submodule());
        reads_unknown
            || has_submodule
            || self.has_call_through_link
            || self.modules.contains("")
            || links.iter().any(has_dot_dot)
    }
}
