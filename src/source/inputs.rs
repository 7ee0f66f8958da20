//! Works out which files a project's plan depends on, and which a run of it needs.
//!
//! A file too many costs a plan; a file too few lets a stale plan through. So when in doubt, a
//! file counts.

use std::collections::{BTreeMap, BTreeSet};

use super::facts::{FileFacts, Syntax};
use super::mentions::{Mention, Start, takes_a_detour};
use super::survey::{is_configuration, is_module, is_variables};
use super::tree::Node;
use super::view::View;
use super::watch::{self, Pattern};
use crate::config::PROJECTS_FILES;
use crate::model::Engine;
use crate::paths;
use crate::report::markdown::code;

/// Collects one project's inputs.
pub(super) struct Inputs<'s, 'a> {
    pub view: View<'s, 'a>,
    engine: Engine,
    root: &'s str,
    pub files: BTreeMap<String, &'a Node>,
    /// The directories of the root module and of those that it calls.
    pub modules: BTreeSet<String>,
    roams: bool,
    unsure: bool,
    has_open_path: bool,
    has_moving_call: bool,
    pub fault: Option<String>,
    pending: Vec<Lead>,
    followed: BTreeSet<Lead>,
    /// Directories that something may be appended to, and paths that may be appended to them.
    bases: BTreeMap<String, &'a Mention>,
    climbs: BTreeSet<&'a Mention>,
    has_computed_call: bool,
}

/// What is known to count, and may lead to more.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Lead {
    Module(String),
    Link(String),
    /// A variables file or a template.
    Expressions(String, Syntax),
}

impl<'s, 'a> Inputs<'s, 'a> {
    pub fn new(view: View<'s, 'a>, root: &'s str, engine: Engine) -> Self {
        Self {
            view,
            engine,
            root,
            files: BTreeMap::new(),
            modules: BTreeSet::new(),
            roams: false,
            unsure: false,
            has_open_path: false,
            has_moving_call: false,
            fault: None,
            pending: Vec::new(),
            followed: BTreeSet::new(),
            bases: BTreeMap::new(),
            climbs: BTreeSet::new(),
            has_computed_call: false,
        }
    }

    pub fn fail(&mut self, fault: String) {
        self.fault.get_or_insert(fault);
    }

    pub fn add_module(&mut self, dir: &str) {
        self.pursue(Lead::Module(dir.to_owned()));
    }

    pub fn add_variables(&mut self, path: &str) {
        self.pursue(Lead::Expressions(path.to_owned(), Syntax::of(path)));
    }

    /// Adds a file, or all that a directory holds.
    pub fn add(&mut self, path: &str) {
        match self.view.get(path) {
            Some(node) => node.files(path).into_iter().for_each(|(path, node)| self.count(path, node)),
            // A symlink may be on the way.
            None => self.pursue(Lead::Link(path.to_owned())),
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

    /// Follows everything that was added to its end.
    pub fn complete(&mut self) {
        while !self.pending.is_empty() {
            while let Some(lead) = self.pending.pop() {
                match lead {
                    Lead::Module(dir) => self.follow_module(&dir),
                    Lead::Link(path) => self.follow_link(&path),
                    Lead::Expressions(path, syntax) => {
                        self.view.facts(&path, syntax).into_iter().for_each(|facts| self.follow(self.root, facts));
                    }
                }
            }
            for (base, origin) in self.bases.clone() {
                for climb in self.climbs.clone().into_iter().filter(|climb| *climb != origin) {
                    self.mention(&base, climb);
                }
            }
            if self.has_computed_call {
                let places = self.files.keys().map(|path| paths::split(path));
                let dirs: Vec<String> =
                    places.filter(|(_, name)| is_configuration(name)).map(|(dir, _)| dir.to_owned()).collect();
                dirs.iter().for_each(|dir| self.add_module(dir));
            }
        }
        for link in self.view.links() {
            self.files.extend(self.view.get(&link).map(|node| (link, node)));
        }
    }

    fn pursue(&mut self, lead: Lead) {
        if self.followed.insert(lead.clone()) {
            self.pending.push(lead);
        }
    }

    fn count(&mut self, path: String, node: &'a Node) {
        if is_variables(&path) {
            self.add_variables(&path);
        }
        if node.link().is_some() {
            self.pursue(Lead::Link(path.clone()));
        }
        self.files.insert(path, node);
    }

    fn follow_link(&mut self, path: &str) {
        match self.view.resolve("", path) {
            Some(end) if end != path => self.add(&end),
            Some(_) => {}
            None => self.fail(format!(
                "The symlink {} leaves the repository, or is a chain of over 40. Point it inside, or remove it.",
                code(path)
            )),
        }
    }

    fn follow_module(&mut self, dir: &str) {
        self.modules.insert(dir.to_owned());
        let Some(module) = self.view.get(dir) else { return };
        module.walk(dir, &mut |path, node| {
            if !node.is_dir() && self.counts_unmentioned(path) {
                self.count(path.to_owned(), node);
            }
            // The repository's root holds everything else, so there only its own files count.
            path == dir || !(dir.is_empty() || is_module(node))
        });
        for (name, facts) in self.view.loaded(dir, self.engine) {
            if let Some(limit) = &facts.over_limit {
                self.fail(format!("{} is over the limit of {limit}. Split it.", code(&(paths::prefix(dir) + name))));
            }
            self.follow(dir, facts);
        }
    }

    fn counts_unmentioned(&self, path: &str) -> bool {
        let (parent, name) = paths::split(path);
        let loads_itself =
            parent == self.root && (name.starts_with("terraform.tfvars") || name.contains(".auto.tfvars"));
        !name.to_lowercase().ends_with(".md")
            && !PROJECTS_FILES.contains(&path)
            && (loads_itself || !is_variables(name))
    }

    fn follow(&mut self, module: &str, facts: &'a FileFacts) {
        self.roams |= facts.reads.roams;
        self.unsure |= facts.reads.unsure;
        self.has_open_path |= facts.reads.has_open_path;
        self.has_moving_call |= facts.has_moving_call;
        self.has_computed_call |= facts.has_computed_call;
        for source in &facts.calls {
            match self.view.resolve(module, source) {
                Some(called) => {
                    self.roams |= paths::join(module, source).as_ref() != Some(&called);
                    self.add_module(&called);
                }
                None => self.fail(format!(
                    "The module source {} leaves the repository, or passes over 40 symlinks. Point it inside.",
                    code(source)
                )),
            }
        }
        for mention in &facts.reads.mentions {
            let from = if mention.start == Start::Module { module } else { self.root };
            if let Some(dir) = self.mention(from, mention) {
                self.bases.entry(dir).or_insert(mention);
            }
            if mention.start == Start::Anywhere && mention.path.starts_with("..") {
                self.climbs.insert(mention);
            }
        }
    }

    /// Adds what a mention may mean, and returns the directory if it names one.
    fn mention(&mut self, from: &str, mention: &Mention) -> Option<String> {
        let is_open = mention.ending.is_some();
        let (dir, start) = if is_open { paths::split(&mention.path) } else { (mention.path.as_str(), "") };
        let path = self.view.resolve(from, dir).filter(|_| !mention.path.starts_with('/'))?;
        let node = self.view.get(&path)?;
        let found = match node.is_dir() {
            true => {
                let named = node.children().iter().filter(|child| child.name.starts_with(start));
                named.flat_map(|child| child.files(&(paths::prefix(&path) + &child.name))).collect()
            }
            false => node.files(&path),
        };
        let ending = mention.ending.as_deref().unwrap_or_default();
        for (path, node) in found.into_iter().filter(|(path, _)| path.ends_with(ending)) {
            if mention.is_template && !is_configuration(&node.name) {
                self.pursue(Lead::Expressions(path.clone(), Syntax::Template));
            }
            self.count(path, node);
        }
        node.is_dir().then_some(path)
    }

    fn matches(&mut self, from: &str, pattern: &str) -> Vec<String> {
        let (dir, glob) = watch::split(pattern);
        let (Some(dir), Some(glob)) = (self.view.resolve(from, dir), paths::join("", glob)) else { return Vec::new() };
        match glob.is_empty() {
            true => self.view.get(&dir).into_iter().flat_map(|node| node.files(&dir)).map(|(path, _)| path).collect(),
            false => self.view.matches(Pattern { dir, glob }).to_vec(),
        }
    }

    /// Whether a plan could come out differently although none of `files` has changed. Without the
    /// whole tree, a path that climbs out of them finds nothing, and the plan fails.
    pub fn may_miss_a_change(&mut self) -> bool {
        self.unsure || self.has_moving_call || self.has_computed_call || (self.has_open_path && self.needs_whole_tree())
    }

    /// Whether the modules and files alone would not do for a run.
    pub fn needs_whole_tree(&mut self) -> bool {
        let links = self.view.links();
        let is_roundabout = |link: &String| self.view.get(link).and_then(Node::link).is_some_and(takes_a_detour);
        self.roams || self.unsure || self.modules.contains("") || links.iter().any(is_roundabout)
    }
}
