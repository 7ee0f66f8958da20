//! Resolves one entry of the projects file against a tree: its root module, inputs, backend and checkout.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::backend_block::Settings;
use super::engine_needs::Request;
use super::facts::{FileFacts, Syntax};
use super::inputs::Inputs;
use super::terragrunt::Described;
use super::tracked_tree::{Lookups, TrackedTree};
use super::tree::Tree;
use super::tree_reader::{TreeReader, is_configuration, is_module};
use crate::config::PROJECTS_FILES;
use crate::model::{
    ALL, Backend, Checkout, Digest, EngineChoice, Engines, Entry, HookKind, Project, Root, Term, UnlistedRoot,
};
use crate::paths;
use crate::report::markdown::code;

/// A project, with the lookups that it depends on, so that it can be reused for a later tree.
pub(super) struct ResolvedProject {
    pub project: Project,
    lookups: Lookups,
    unit: Option<Described>,
}

impl ResolvedProject {
    pub fn new(reader: &TreeReader, entry: Entry, unit: Option<&Described>, engines: &Engines) -> Self {
        let mut tree = TrackedTree::new(reader);
        let request = Request::new(&mut tree, &entry, unit, engines);
        let likely_kind = request.likely_kind(engines);
        let dir = unit.and_then(Described::root_dir).unwrap_or(&entry.dir);
        let mut inputs = Inputs::new(tree, dir, likely_kind);
        let mut found = root(&mut inputs, &entry, unit, (&request, engines), reader.tree);
        // The other kind of engine loads other files.
        if let Some(kind) = found.as_ref().map(|root| root.engine.kind).filter(|kind| *kind != likely_kind) {
            inputs = Inputs::new(inputs.tree, dir, kind);
            found = root(&mut inputs, &entry, unit, (&request, engines), reader.tree);
        }
        let root = found.map(Arc::new);
        let lookups = inputs.tree.into_lookups();
        Self { project: Project { entry: Arc::new(entry), root }, lookups, unit: unit.cloned() }
    }

    pub fn is_valid_for(&self, reader: &TreeReader, entry: &Entry, unit: Option<&Described>) -> bool {
        *self.project.entry == *entry && self.unit.as_ref() == unit && self.lookups.is_valid_for(reader)
    }

    /// The project as it is in a later tree that passes [`Self::is_valid_for`]. Only a whole-tree checkout can differ.
    pub fn in_tree(&self, tree: &Tree) -> Project {
        let current = |root: &Arc<Root>| match root.checkout.is_whole() && root.checkout.tree != tree.top.id {
            true => Arc::new(Root { checkout: Checkout::whole(&tree.top.id), ..Root::clone(root) }),
            false => root.clone(),
        };
        Project { entry: self.project.entry.clone(), root: self.project.root.as_ref().map(current) }
    }
}

/// The backend and blocks that identify a root which the projects file does not list.
pub(super) fn unlisted_root(dir: &str, loaded: &[(&str, &FileFacts)]) -> UnlistedRoot {
    let backend = loaded.iter().rev().find_map(|(_, facts)| facts.backend.clone());
    UnlistedRoot {
        dir: dir.to_owned(),
        backend,
        blocks: loaded.iter().flat_map(|(_, facts)| facts.blocks.clone()).collect(),
    }
}

/// The files under `named`, and whatever their symlinks lead to.
pub(super) fn policies(reader: &TreeReader, named: BTreeSet<String>) -> Option<Checkout> {
    let mut inputs = Inputs::new(TrackedTree::new(reader), "", Default::default());
    named.iter().for_each(|path| inputs.add(path));
    inputs.complete();
    (!named.is_empty()).then(|| inputs.tree.checkout(named.into_iter().chain(inputs.files.into_keys()).collect()))
}

/// `None` if the entry's directory holds no configuration.
fn root(
    inputs: &mut Inputs,
    entry: &Entry,
    unit: Option<&Described>,
    (request, engines): (&Request, &Engines),
    tree: &Tree,
) -> Option<Root> {
    inputs.fault = entry.fault.clone().or(request.fault.clone());
    let dir = unit.and_then(Described::root_dir).unwrap_or(&entry.dir);
    match unit {
        Some(unit) => unit.add_to(inputs, entry),
        None => check_dir(inputs, entry).map(|()| inputs.add_module(dir))?,
    }
    let mut var_files = Vec::new();
    for name in &entry.var_files {
        let Some(path) = named_file(inputs, entry, "var_files", name) else { continue };
        inputs.add_variables(&path);
        var_files.push(paths::from(&entry.dir, &path));
    }
    let (backend_config, backend_settings, has_opaque_settings) = backend_config(inputs, entry);
    inputs.watch(&entry.watch);
    // A value may be the path of a file that the code reads.
    for path in entry.vars.iter().filter_map(|var| paths::join(&entry.dir, &var.value)) {
        inputs.tree.file(&path).into_iter().for_each(|_| inputs.add(&path));
    }
    inputs.complete();
    let engine = request.choose(inputs, dir, engines).unwrap_or_else(|why| {
        inputs.fail(why);
        EngineChoice { kind: request.likely_kind(engines), ..EngineChoice::default() }
    });

    let mut own = inputs.tree.loaded(dir, engine.kind);
    let home = unit.and_then(|unit| unit.home.as_deref()).unwrap_or(dir);
    own.extend(inputs.tree.loaded(home, engine.kind).into_iter().filter(|_| home != dir));
    if let Some((name, why)) = own.iter().find_map(|(name, facts)| Some((name, facts.unreadable.as_ref()?))) {
        let path = code(&(paths::prefix(dir) + name));
        inputs.fail(format!("The backend is not known, because {path} cannot be read: {}. Fix the file.", code(why)));
    }
    let UnlistedRoot { backend, blocks, .. } = unlisted_root(&entry.dir, &own);
    if unit.is_none_or(|it| it.unit.backend == Term::Null) {
        refuse_committed_state(inputs, home, backend.as_ref());
    }

    // This digest is stored, so a change to its form needs a migration in `store/upgrade.rs`.
    let (kind, named) = (engine.kind.to_string(), request.named(engines));
    let settings = (&entry.dir, &entry.workspace, entry.ephemeral, kind, &var_files, &backend_config, entry.destroy);
    let contents: Vec<_> = inputs.files.iter().map(|(path, node)| (path, &node.id, node.is_executable())).collect();
    let mut digest = Digest::of(&(Digest::of(&(settings, Digest::of(&contents))), &named.binary, &entry.inputs));
    // The version that is asked for counts, and not the engine that has it, which an upgrade may change.
    let asked = (named.version, request.pin.as_ref().map(|(_, value)| value));
    if !entry.vars.is_empty() || asked != (None, None) {
        digest = Digest::of(&(digest, &entry.vars, asked));
    }
    if let Some(unit) = unit {
        digest = Digest::of(&(digest, &unit.from_stack));
        // They count only through what the stack makes of them.
        unit.stack_files.iter().for_each(|path| inputs.add(path));
    }
    let unset_variables = if unit.is_some() { Vec::new() } else { unset_variables(inputs, entry, &own, &var_files) };
    let checkout = match unit.is_some() || inputs.needs_whole_tree() {
        true => Checkout::whole(&tree.top.id),
        false => inputs.tree.checkout(inputs.modules.iter().chain(inputs.files.keys()).cloned().collect()),
    };
    let takes_commit = entry.ephemeral && own.iter().any(|(_, facts)| facts.takes_commit);
    let follows_commit = takes_commit || inputs.may_miss_a_change() || unit.is_some_and(|it| it.may_miss_a_change);
    let has_opaque_backend = has_opaque_settings || links_into_a_submodule(inputs, dir);
    // A module of the public registry, as in `owner/name/provider`, knows no state of this repository.
    let is_private = |source: &String| source.split('/').next().is_some_and(|first| first.contains(['.', ':']));
    let has_unread_module = inputs.facts.iter().flat_map(|facts| &facts.remote_calls).any(is_private)
        || inputs.modules.clone().iter().any(|dir| is_in_a_submodule(inputs, dir));
    let of_unit = unit.iter().flat_map(|it| &it.unit.source.used_outputs).map(|(_, output)| output);
    let remote_outputs: BTreeSet<_> =
        inputs.facts.iter().flat_map(|it| &it.remote_outputs).chain(of_unit).cloned().collect();
    let may_take_any = remote_outputs.contains(ALL) || inputs.facts.iter().any(|facts| facts.may_take_any_output);
    Some(Root {
        has_opaque_backend,
        has_unread_module,
        remote_states: inputs.facts.iter().flat_map(|facts| facts.remote_states.iter().cloned()).collect(),
        remote_outputs: (!may_take_any).then_some(remote_outputs),
        inputs: digest,
        files: Arc::new(inputs.files.iter().map(|(path, node)| (path.clone(), node.id.clone())).collect()),
        follows_commit,
        engine,
        checkout,
        var_files,
        backend_config,
        backend,
        backend_settings,
        blocks,
        unset_variables,
        reads_workspace: inputs.facts.iter().any(|facts| facts.reads_workspace),
        unit: unit.map(|it| Arc::new(it.unit.clone())),
        fault: inputs.fault.take(),
    })
}

/// `var_files` are paths from the project's directory.
fn unset_variables(
    inputs: &mut Inputs,
    entry: &Entry,
    own: &[(&str, &FileFacts)],
    var_files: &[String],
) -> Vec<String> {
    let mut unset: BTreeSet<&str> = own.iter().flat_map(|(_, it)| &it.required_variables).map(String::as_str).collect();
    let beside = inputs.tree.get(&entry.dir).map(|dir| dir.children()).unwrap_or_default().iter().map(|it| &*it.name);
    let files = beside.filter(|name| paths::is_loaded_by_itself(name)).chain(var_files.iter().map(String::as_str));
    let files = files.filter_map(|name| inputs.tree.facts(&paths::join(&entry.dir, name)?, Syntax::of(name)));
    let in_files = files.chain(own.iter().map(|(_, facts)| *facts)).flat_map(|facts| &facts.set_variables);
    let in_entry = entry.vars.iter().map(|var| &var.name).chain(entry.inputs.keys());
    in_files.chain(in_entry).for_each(|name| _ = unset.remove(name.as_str()));
    unset.retain(|name| {
        let is_furrows = entry.ephemeral && name.starts_with("furrow_");
        !is_furrows && !entry.rules.env.contains_key(&format!("TF_VAR_{name}"))
    });
    unset.into_iter().map(str::to_owned).collect()
}

fn check_dir(inputs: &mut Inputs, entry: &Entry) -> Option<()> {
    let dir = code(paths::shown(&entry.dir));
    match inputs.tree.resolve("", &entry.dir) {
        None => inputs.fail(format!("{dir} is a symlink that leaves the repository. Give `dir` a path inside it.")),
        Some(end) if end != entry.dir => {
            inputs.fail(format!("{dir} is reached through a symlink. Give `dir` the real path."))
        }
        Some(_) if inputs.add_submodule_over(&entry.dir) => inputs.fail(format!(
            "{dir} is in a submodule, and a project must be a root of this repository. Call it as a module from one."
        )),
        Some(_) => {
            let node = inputs.tree.get(&entry.dir)?;
            if !is_module(node) {
                // If another tool generates the configuration, fail the project, so that a change is not ignored.
                let is_source =
                    |name: &str| !name.starts_with('.') && !name.ends_with(".md") && !PROJECTS_FILES.contains(&name);
                let has_script = entry.rules.steps.iter().any(|step| step.kind == HookKind::Script);
                let is_custom = (has_script || entry.rules.unsupported.iter().any(|key| key.blocks))
                    && node.children().iter().any(|child| !child.is_dir() && is_source(&child.name));
                is_custom.then_some(())?;
                inputs.fail(format!(
                    "{dir} holds no `.tf` or `.tofu` file and no Terragrunt unit, and furrow runs no other tool. Add a \
                     root module there, or remove the project."
                ));
            }
        }
    }
    Some(())
}

/// Finds a file that an entry names: from the project's directory, or else from the root.
fn named_file(inputs: &mut Inputs, entry: &Entry, key: &str, name: &str) -> Option<String> {
    let mut places = [entry.dir.as_str(), ""].into_iter().filter_map(|from| paths::join(from, name));
    let found = places.find(|path| inputs.tree.file(path).is_some() || is_in_a_submodule(inputs, path));
    match (&found, inputs.tree.resolve(&entry.dir, name)) {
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

/// The `-backend-config` arguments, the settings that they make, and whether a file may make others.
fn backend_config(inputs: &mut Inputs, entry: &Entry) -> (Vec<String>, Settings, bool) {
    let (mut arguments, mut settings, mut is_opaque) = (Vec::new(), Settings::new(), false);
    for item in &entry.backend_config {
        if let Some((key, value)) = item.split_once('=') {
            // The engine reads a value for an object, such as `endpoints`, as HCL.
            let is_object = value.trim_start().starts_with('{') && !value.starts_with("{pr}");
            settings.insert(key.trim().to_owned(), (!is_object).then(|| value.to_owned()));
            arguments.push(item.clone());
        } else if let Some(path) = named_file(inputs, entry, "backend_config", item) {
            match inputs.tree.facts(&path, Syntax::Hcl).filter(|_| Syntax::of(&path) == Syntax::Hcl) {
                Some(facts) => settings.extend(facts.settings.clone()),
                None => is_opaque = true,
            }
            arguments.push(paths::from(&entry.dir, &path));
        }
    }
    (arguments, settings, is_opaque)
}

fn is_in_a_submodule(inputs: &mut Inputs, path: &str) -> bool {
    inputs.tree.resolve("", path).is_some_and(|end| inputs.tree.submodule_over(&end).is_some())
}

/// Whether one of a root's own configuration files is a symlink into a submodule.
fn links_into_a_submodule(inputs: &mut Inputs, dir: &str) -> bool {
    let files = inputs.tree.get(dir).map(|node| node.children()).unwrap_or_default();
    let mut links = files.iter().filter(|file| file.link().is_some() && is_configuration(&file.name));
    links.any(|link| is_in_a_submodule(inputs, &(paths::prefix(dir) + &link.name)))
}

fn refuse_committed_state(inputs: &mut Inputs, dir: &str, backend: Option<&Backend>) {
    if backend.is_some_and(|backend| !backend.is_local()) {
        return;
    }
    let custom = backend.and_then(|backend| backend.settings.get("path")?.as_deref());
    let places = ["terraform.tfstate"].into_iter().chain(custom).chain(["terraform.tfstate.d"]);
    let first_file = |path: String| inputs.tree.get(&path).and_then(|node| node.files(&path).into_iter().next());
    if let Some((path, _)) = places.filter_map(|name| paths::join(dir, name)).find_map(first_file) {
        inputs.fail(format!(
            "This root keeps its state in the committed file {}, which furrow cannot write back, so it would \
             create everything again. Add a `backend` block, run `init -migrate-state`, and delete the file.",
            code(&path)
        ));
    }
}
