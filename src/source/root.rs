//! Works out what a tree holds for one entry, or takes that over from an earlier tree.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::facts::{FileFacts, Syntax};
use super::inputs::Inputs;
use super::survey::{Survey, is_module};
use super::tree::Tree;
use super::view::{Seen, View};
use crate::config::{PROJECTS_FILES, find_engine};
use crate::model::{Backend, BlobId, Checkout, Digest, Engines, Entry, Project, Root, UnlistedRoot};
use crate::paths;
use crate::report::markdown::code;
use crate::suggest::nearest;

/// A project, with all that was looked at to work it out.
pub(super) struct Surveyed {
    pub project: Project,
    seen: Seen,
}

impl Surveyed {
    pub fn new(survey: &Survey, entry: Entry, engines: &Engines) -> Self {
        let (engine, _) = find_engine(engines, entry.engine.as_deref()).unwrap_or_default();
        let mut inputs = Inputs::new(View::new(survey), &entry.dir, engine);
        let root = root(&mut inputs, &entry, engines, survey.tree).map(Arc::new);
        let seen = inputs.view.into_seen();
        Self { project: Project { entry: Arc::new(entry), root }, seen }
    }

    pub fn holds_for(&self, survey: &Survey, entry: &Entry) -> bool {
        *self.project.entry == *entry && self.seen.holds_for(survey)
    }

    /// The project in a tree for which this holds. Only a checkout of everything can differ.
    pub fn in_tree(&self, tree: &Tree) -> Project {
        let current = |root: &Arc<Root>| match root.checkout.paths.is_empty() && root.checkout.tree != tree.top.id {
            true => Arc::new(Root { checkout: whole(tree), ..Root::clone(root) }),
            false => root.clone(),
        };
        Project { entry: self.project.entry.clone(), root: self.project.root.as_ref().map(current) }
    }
}

/// What a root can be recognised by, with no entry to go on.
pub(super) fn unlisted_root(dir: &str, loaded: &[(&str, &FileFacts)]) -> UnlistedRoot {
    let backend = loaded.iter().rev().find_map(|(_, facts)| facts.backend.clone());
    UnlistedRoot {
        dir: dir.to_owned(),
        backend,
        blocks: loaded.iter().flat_map(|(_, facts)| facts.blocks.clone()).collect(),
    }
}

/// The files under `named`, and whatever their symlinks lead to.
pub(super) fn policies(survey: &Survey, named: BTreeSet<String>) -> Option<Checkout> {
    let mut inputs = Inputs::new(View::new(survey), "", Default::default());
    named.iter().for_each(|path| inputs.add(path));
    inputs.complete();
    (!named.is_empty()).then(|| inputs.view.checkout(named.into_iter().chain(inputs.files.into_keys()).collect()))
}

fn whole(tree: &Tree) -> Checkout {
    Checkout { id: BlobId(format!("source/{}", tree.top.id)), tree: tree.top.id.clone(), paths: Vec::new() }
}

/// `None` if the entry's directory holds no configuration.
fn root(inputs: &mut Inputs, entry: &Entry, engines: &Engines, tree: &Tree) -> Option<Root> {
    check_dir(inputs, entry)?;
    let (engine, binary) = find_engine(engines, entry.engine.as_deref()).unwrap_or_else(|| {
        inputs.fail(unknown_engine(entry.engine.as_ref().unwrap_or(&engines.default), engines));
        Default::default()
    });
    inputs.add_module(&entry.dir);
    let mut var_files = Vec::new();
    for name in &entry.var_files {
        let Some(path) = named_file(inputs, entry, "var_files", name) else { continue };
        inputs.add_variables(&path);
        var_files.push(paths::from(&entry.dir, &path));
    }
    let (backend_config, backend_settings) = backend_config(inputs, entry);
    inputs.watch(&entry.watch);
    inputs.complete();

    let own = inputs.view.loaded(&entry.dir, engine);
    if let Some((name, why)) = own.iter().find_map(|(name, facts)| Some((name, facts.unreadable.as_ref()?))) {
        let path = code(&(paths::prefix(&entry.dir) + name));
        inputs.fail(format!("The backend is not known, because {path} cannot be read: {}. Mend the file.", code(why)));
    }
    let UnlistedRoot { backend, blocks, .. } = unlisted_root(&entry.dir, &own);
    refuse_committed_state(inputs, &entry.dir, backend.as_ref());

    // This digest is stored, so a change to its form needs a migration in `store/upgrade.rs`.
    let settings =
        (&entry.dir, &entry.workspace, entry.ephemeral, engine.to_string(), &var_files, &backend_config, entry.destroy);
    let contents: Vec<_> = inputs.files.iter().map(|(path, node)| (path, &node.id, node.is_executable())).collect();
    let digest = Digest::of(&(Digest::of(&(settings, Digest::of(&contents))), &binary, &entry.inputs));
    let checkout = match inputs.needs_whole_tree() {
        true => whole(tree),
        false => inputs.view.checkout(inputs.modules.iter().chain(inputs.files.keys()).cloned().collect()),
    };
    let takes_commit = entry.ephemeral && own.iter().any(|(_, facts)| facts.takes_commit);
    let follows_commit = takes_commit || inputs.may_miss_a_change();
    Some(Root {
        inputs: digest,
        files: Arc::new(inputs.files.iter().map(|(path, node)| (path.clone(), node.id.clone())).collect()),
        follows_commit,
        engine,
        binary,
        checkout,
        var_files,
        backend_config,
        backend,
        backend_settings,
        blocks,
        fault: inputs.fault.take(),
    })
}

fn check_dir(inputs: &mut Inputs, entry: &Entry) -> Option<()> {
    let dir = code(paths::shown(&entry.dir));
    match inputs.view.resolve("", &entry.dir) {
        None => inputs.fail(format!("{dir} is a symlink that leaves the repository. Give `dir` a path inside it.")),
        Some(end) if end != entry.dir => {
            inputs.fail(format!("{dir} is reached through a symlink. Give `dir` the real path."))
        }
        Some(_) => {
            let node = inputs.view.get(&entry.dir)?;
            if !is_module(node) {
                // Some other tool makes its configuration, and a change to it must not pass in silence.
                let is_source =
                    |name: &str| !name.starts_with('.') && !name.ends_with(".md") && !PROJECTS_FILES.contains(&name);
                let is_custom = entry.rules.unhonoured.iter().any(|key| key.blocks)
                    && node.children().iter().any(|child| !child.is_dir() && is_source(&child.name));
                (is_custom || node.child("terragrunt.hcl").is_some()).then_some(())?;
                inputs.fail(format!(
                    "{dir} holds no `.tf` or `.tofu` file, and furrow runs only the engine, not Terragrunt or \
                     another wrapper. Add a root module there, or remove the project."
                ));
            }
        }
    }
    Some(())
}

/// Finds a file that an entry names: from the project's directory, or else from the root.
fn named_file(inputs: &mut Inputs, entry: &Entry, key: &str, name: &str) -> Option<String> {
    let mut places = [entry.dir.as_str(), ""].into_iter().filter_map(|from| paths::join(from, name));
    let found = places.find(|path| inputs.view.file(path).is_some());
    match (&found, inputs.view.resolve(&entry.dir, name)) {
        (Some(path), _) => inputs.add(path),
        (None, None) => {
            inputs.fail(format!("`{key}` names {}, which leaves the repository. Name a file inside it.", code(name)))
        }
        (None, Some(_)) => inputs.fail(format!(
            "`{key}` names {}, which is not a file in the repository. Add it, or correct the path.",
            code(name)
        )),
    }
    found
}

/// The engine's arguments, and what they set.
fn backend_config(inputs: &mut Inputs, entry: &Entry) -> (Vec<String>, BTreeMap<String, String>) {
    let mut arguments = Vec::new();
    let mut settings = BTreeMap::new();
    for item in &entry.backend_config {
        if let Some((key, value)) = item.split_once('=') {
            settings.insert(key.trim().to_owned(), value.to_owned());
            arguments.push(item.clone());
        } else if let Some(path) = named_file(inputs, entry, "backend_config", item) {
            let set = inputs.view.facts(&path, Syntax::of(&path)).into_iter().flat_map(|facts| facts.settings.clone());
            settings.extend(set.filter_map(|(key, value)| Some((key, value?))));
            arguments.push(paths::from(&entry.dir, &path));
        }
    }
    (arguments, settings)
}

fn refuse_committed_state(inputs: &mut Inputs, dir: &str, backend: Option<&Backend>) {
    if backend.is_some_and(|backend| backend.kind != "local") {
        return;
    }
    let custom = backend.and_then(|backend| backend.settings.get("path")?.as_deref());
    let places = ["terraform.tfstate"].into_iter().chain(custom).chain(["terraform.tfstate.d"]);
    let first_file = |path: String| inputs.view.get(&path).and_then(|node| node.files(&path).into_iter().next());
    if let Some((path, _)) = places.filter_map(|name| paths::join(dir, name)).find_map(first_file) {
        inputs.fail(format!(
            "This root keeps its state in the committed file {}, which furrow cannot write back, so it would \
             create everything again. Add a `backend` block, run `init -migrate-state`, and delete the file.",
            code(&path)
        ));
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
