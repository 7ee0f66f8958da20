//! Works out which files a project's plan depends on, and which a run of it needs.
//!
//! A file too many costs a plan; a file too few lets a stale plan through. So when in doubt, a
//! file counts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use globset::GlobBuilder;

use super::module::{FileFacts, Mention};
use super::tree::Tree;
use crate::config::PROJECTS_FILES;
use crate::model::{BlobId, Checkout, Digest, Engine, Engines, Entry, Root, Sha, Stray};
use crate::paths;
use crate::report::markdown::code;
use crate::suggest::nearest;

/// A tree, with the facts of each configuration and variables file in it.
pub(super) struct Survey<'a> {
    pub id: &'a Sha,
    pub tree: &'a Tree,
    pub facts: BTreeMap<&'a str, Arc<FileFacts>>,
    /// The directories that hold configuration.
    pub modules: BTreeSet<&'a str>,
    pub whole: Digest,
}

pub(super) fn is_configuration(path: &str) -> bool {
    let name = paths::split(path).1;
    let stem = name.strip_suffix(".json").unwrap_or(name);
    !name.starts_with('.') && (stem.ends_with(".tf") || stem.ends_with(".tofu"))
}

pub(super) fn is_variables(path: &str) -> bool {
    path.strip_suffix(".json").unwrap_or(path).ends_with(".tfvars")
}

impl<'a> Survey<'a> {
    /// The files that `engine` loads from `dir`, overrides last.
    pub fn loaded(&self, dir: &str, engine: Engine) -> Vec<(&'a str, &FileFacts)> {
        let prefix = paths::prefix(dir);
        let here = self.facts.range::<str, _>((std::ops::Bound::Included(prefix.as_str()), std::ops::Bound::Unbounded));
        let here = here.take_while(|(path, _)| path.starts_with(&prefix));
        let is_loaded = |path: &str| match (path.strip_suffix(".tf"), path.strip_suffix(".tf.json"), engine) {
            (None, None, Engine::Terraform) => false,
            (Some(stem), _, Engine::Tofu) => !self.facts.contains_key(format!("{stem}.tofu").as_str()),
            (_, Some(stem), Engine::Tofu) => !self.facts.contains_key(format!("{stem}.tofu.json").as_str()),
            _ => true,
        };
        let mut files: Vec<_> = here
            .filter(|(path, _)| paths::split(path).0 == dir && is_configuration(path) && is_loaded(path))
            .map(|(path, facts)| (*path, facts.as_ref()))
            .collect();
        files.sort_by_key(|(path, _)| {
            let name = paths::split(path).1.trim_end_matches(".json");
            name.rsplit_once('.').is_some_and(|(stem, _)| stem == "override" || stem.ends_with("_override"))
        });
        files
    }

    /// Finds a file that an entry names: from the project's directory, or else from the root.
    pub fn named_file(tree: &Tree, dir: &str, name: &str) -> Option<String> {
        [dir, ""].into_iter().filter_map(|from| paths::join(from, name)).find(|path| tree.file(path).is_some())
    }

    /// `None` if the entry's directory holds no configuration.
    pub fn root(&self, entry: &Entry, engines: &Engines) -> Option<Root> {
        let picked = engines.pick(entry.engine.as_deref());
        let (engine, binary) = picked.clone().unwrap_or_default();
        let mut walk = Walk {
            survey: self,
            engine,
            root: &entry.dir,
            files: BTreeSet::new(),
            dirs: BTreeSet::new(),
            roams: false,
            fault: None,
        };
        let own = self.loaded(&entry.dir, engine);
        if self.tree.resolve("", &entry.dir).as_ref() != Some(&entry.dir) {
            walk.fail(format!("{} is reached through a symlink. Give `dir` the real path.", code(&entry.dir)));
        } else if own.is_empty() && !self.modules.contains(entry.dir.as_str()) {
            return None;
        }
        if picked.is_none() {
            walk.fail(unknown_engine(entry.engine.as_ref().unwrap_or(&engines.default), engines));
        }
        walk.module(&entry.dir);
        let var_files = entry.var_files.iter().filter_map(|name| walk.named("var_files", name));
        let var_files: Vec<String> = var_files.map(|path| paths::from(&entry.dir, &path)).collect();
        let mut backend_settings = BTreeMap::new();
        let mut backend_config = Vec::new();
        for item in &entry.backend_config {
            if let Some((key, value)) = item.split_once('=') {
                backend_settings.insert(key.trim().to_owned(), value.to_owned());
                backend_config.push(item.clone());
            } else if let Some(path) = walk.named("backend_config", item) {
                let settings = self.facts.get(path.as_str()).into_iter().flat_map(|facts| facts.settings.clone());
                backend_settings.extend(settings.filter_map(|(key, value)| Some((key, value?))));
                backend_config.push(paths::from(&entry.dir, &path));
            }
        }
        entry.watch.iter().for_each(|pattern| walk.watch(pattern));

        if let Some((path, why)) = own.iter().find_map(|(path, facts)| Some((path, facts.unreadable.as_ref()?))) {
            walk.fail(format!(
                "The backend is not known, because {} cannot be read: {}. Mend the file.",
                code(path),
                code(why)
            ));
        }
        let Stray { backend, blocks, .. } = self.stray(&entry.dir, engine);
        if backend.as_ref().is_none_or(|backend| backend.kind == "local") {
            let custom = backend.as_ref().and_then(|backend| backend.settings.get("path")?.as_deref());
            walk.refuse_committed_state(custom);
        }
        let settings = (
            &entry.dir,
            &entry.workspace,
            entry.ephemeral,
            engine.to_string(),
            &var_files,
            &backend_config,
            entry.destroy,
        );
        let mut inputs = Digest::of(&(settings, self.contents(walk.files.iter())));
        // Digests are stored, so a project without these keeps the one that it had before they existed.
        if binary.is_some() || !entry.inputs.is_empty() {
            inputs = Digest::of(&(inputs, &binary, &entry.inputs));
        }
        Some(Root {
            inputs,
            files: walk
                .files
                .iter()
                .filter_map(|path| Some((path.clone(), self.tree.files.get(path)?.id.clone())))
                .collect(),
            engine,
            binary,
            checkout: walk.checkout(),
            var_files,
            backend_config,
            backend,
            backend_settings,
            blocks,
            fault: walk.fault,
        })
    }

    /// What a root can be recognised by, with no entry to go on.
    pub fn stray(&self, dir: &str, engine: Engine) -> Stray {
        let own = self.loaded(dir, engine);
        let backend = own.iter().rev().find_map(|(_, facts)| facts.backend.clone());
        Stray { dir: dir.to_owned(), backend, blocks: own.iter().flat_map(|(_, facts)| facts.blocks.clone()).collect() }
    }

    /// The files under `named`, and whatever their symlinks lead to.
    pub fn policies<'p>(&self, named: impl Iterator<Item = &'p String>) -> Option<Checkout> {
        let named: BTreeSet<String> = named.cloned().collect();
        let inside = |path: &String| self.tree.files.get_key_value(path).into_iter().chain(self.tree.under(path));
        let files: BTreeSet<&String> = named.iter().flat_map(inside).map(|(path, _)| path).collect();
        let id = BlobId(format!("source/{}", self.contents(files.into_iter())));
        (!named.is_empty()).then(|| Checkout { id, tree: self.id.clone(), paths: named.into_iter().collect() })
    }

    fn contents<'p>(&self, paths: impl Iterator<Item = &'p String>) -> Digest {
        let nodes = paths.filter_map(|path| self.tree.files.get_key_value(path));
        Digest::of(&nodes.map(|(path, node)| (path, &node.id, node.executable)).collect::<Vec<_>>())
    }
}

fn unknown_engine(name: &str, engines: &Engines) -> String {
    let known: Vec<String> = engines.names().into_iter().map(code).collect();
    let remedy = match nearest(name.trim(), engines.names()) {
        Some(meant) => format!("Did you mean {}?", code(meant)),
        None => "Pick one of those, or add it to `engines` in the server's file.".to_owned(),
    };
    format!("The server has no engine named {}. It has {}. {remedy}", code(name), known.join(", "))
}

/// Collects one project's inputs.
struct Walk<'a> {
    survey: &'a Survey<'a>,
    engine: Engine,
    root: &'a str,
    files: BTreeSet<String>,
    dirs: BTreeSet<String>,
    roams: bool,
    fault: Option<String>,
}

impl Walk<'_> {
    fn fail(&mut self, fault: String) {
        self.fault.get_or_insert(fault);
    }

    fn module(&mut self, dir: &str) {
        if !self.dirs.insert(dir.to_owned()) {
            return;
        }
        let survey = self.survey;
        // The repository's root holds everything else, so there only its own files count.
        let beside: Vec<&String> = match dir {
            "" => survey.tree.directly_in(dir).collect(),
            _ => survey.tree.under(dir).map(|(path, _)| path).collect(),
        };
        beside
            .into_iter()
            .filter(|path| self.belongs_to(dir, path))
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|path| self.file(path));
        for (_, facts) in survey.loaded(dir, self.engine) {
            self.follow(dir, facts);
        }
    }

    /// Whether a file under a module's directory counts without being mentioned.
    fn belongs_to(&self, dir: &str, path: &str) -> bool {
        let (mut parent, name) = paths::split(path);
        let loads_itself =
            parent == self.root && (name.starts_with("terraform.tfvars") || name.contains(".auto.tfvars"));
        if name.to_lowercase().ends_with(".md")
            || PROJECTS_FILES.contains(&path)
            || (is_variables(name) && !loads_itself)
        {
            return false;
        }
        while parent != dir {
            if self.survey.modules.contains(parent) {
                return false;
            }
            parent = paths::split(parent).0;
        }
        true
    }

    fn follow(&mut self, module: &str, facts: &FileFacts) {
        self.roams |= facts.roams;
        for source in &facts.calls {
            match self.survey.tree.resolve(module, source) {
                Some(called) => {
                    self.roams |= paths::join(module, source).as_ref() != Some(&called);
                    self.module(&called);
                }
                None => {
                    self.fail(format!("The module source {} leaves the repository. Point it inside.", code(source)))
                }
            }
        }
        facts.mentions.iter().for_each(|mention| self.mention(module, mention));
    }

    fn mention(&mut self, module: &str, mention: &Mention) {
        let from = if mention.from_module { module } else { self.root };
        let tree = self.survey.tree;
        let (dir, start) = if mention.open_ended { paths::split(&mention.path) } else { (mention.path.as_str(), "") };
        let Some(path) = tree.resolve(from, dir).filter(|_| !mention.path.starts_with('/')) else { return };
        let found: Vec<&String> = match tree.files.get_key_value(&path) {
            Some((file, _)) => vec![file],
            None => tree.starting_with(&(paths::prefix(&path) + start)).map(|(path, _)| path).collect(),
        };
        found.into_iter().for_each(|path| self.file(path));
    }

    fn file(&mut self, path: &str) {
        if !self.files.insert(path.to_owned()) {
            return;
        }
        let tree = self.survey.tree;
        if let Some(facts) = self.survey.facts.get(path).filter(|_| is_variables(path)) {
            self.follow(self.root, facts);
        }
        if tree.files.get(path).is_some_and(|node| node.link.is_none()) {
            return;
        }
        self.roams = true;
        let Some(target) = tree.resolve("", path) else {
            return self
                .fail(format!("The symlink {} leaves the repository. Point it inside, or remove it.", code(path)));
        };
        let reached = tree.files.get_key_value(&target).into_iter().chain(tree.under(&target));
        reached.for_each(|(path, _)| self.file(path));
    }

    fn named(&mut self, key: &str, name: &str) -> Option<String> {
        let found = Survey::named_file(self.survey.tree, self.root, name);
        match &found {
            Some(path) => self.file(path),
            None => self.fail(format!(
                "`{key}` names {}, which is not a file in the repository. Add it, or correct the path.",
                code(name)
            )),
        }
        found
    }

    /// A pattern starts at the repository's root or at the project's directory.
    fn watch(&mut self, pattern: &str) {
        let starts =
            if pattern.starts_with("./") || pattern.starts_with("../") { vec![self.root] } else { vec!["", self.root] };
        for full in starts.into_iter().filter_map(|from| paths::join(from, pattern.trim_start_matches('/'))) {
            let Ok(glob) = GlobBuilder::new(&full).literal_separator(true).build() else { continue };
            let matcher = glob.compile_matcher();
            let fixed = full.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
            let inside = paths::prefix(&full);
            for (path, _) in self.survey.tree.starting_with(fixed) {
                if matcher.is_match(path) || path.starts_with(&inside) {
                    self.file(path);
                }
            }
        }
    }

    fn refuse_committed_state(&mut self, custom: Option<&str>) {
        let tree = self.survey.tree;
        let files = ["terraform.tfstate"].into_iter().chain(custom).filter_map(|name| paths::join(self.root, name));
        let workspaces = tree.under(&(paths::prefix(self.root) + "terraform.tfstate.d")).map(|(path, _)| path.clone());
        if let Some(path) = files.chain(workspaces).find(|path| tree.files.contains_key(path)) {
            self.fail(format!(
                "This root keeps its state in the committed file {}, which furrow cannot write back, so it would \
                 create everything again. Add a `backend` block, run `init -migrate-state`, and delete the file.",
                code(&path)
            ));
        }
    }

    fn checkout(&self) -> Checkout {
        let survey = self.survey;
        let (digest, paths) = if self.roams || self.dirs.contains("") {
            (survey.whole.clone(), Vec::new())
        } else {
            let in_dirs: BTreeSet<&String> =
                self.dirs.iter().flat_map(|dir| survey.tree.under(dir)).map(|(path, _)| path).collect();
            let others: Vec<&String> = self.files.iter().filter(|path| !in_dirs.contains(path)).collect();
            if others.len() > MOST_LOOSE_FILES {
                (survey.whole.clone(), Vec::new())
            } else {
                let digest = survey.contents(in_dirs.into_iter().chain(others.iter().copied()));
                (digest, self.dirs.iter().chain(others).cloned().collect())
            }
        };
        Checkout { id: BlobId(format!("source/{digest}")), tree: survey.id.clone(), paths }
    }
}

/// Each is an argument to git, so past this many the whole tree is taken.
const MOST_LOOSE_FILES: usize = 500;
