//! Works out from a unit's files which module it runs, which files it reads, and which units it depends on.

use std::collections::BTreeSet;

use super::backend;
use super::config::Layers;
use super::files::{CHECKOUT, TOP, place};
use super::scope::Evaluator;
use crate::model::{ALL, ANYTHING, Constraint, Digest, Engine, Entry, Hook, Term, UNIT_FILES, Unit, UnitSource};
use crate::paths;
use crate::report::markdown::code;
use crate::source::facts::is_pinned_source;
use crate::source::inputs::Inputs;
use crate::source::tree_reader::{is_configuration, is_module};

/// A unit, as far as its files tell.
#[derive(Clone, PartialEq)]
pub(in crate::source) struct Described {
    pub unit: Unit,
    /// The directory with its `terragrunt.hcl`: its own, or its template. `None` if that is in another repository.
    pub home: Option<String>,
    /// The directories that its `source` may be.
    pub modules: BTreeSet<String>,
    /// The files and directories that it may read.
    pub files: BTreeSet<String>,
    /// The directories above it that it gives its module. They count if that reads files by computed paths.
    pub given_dirs: BTreeSet<String>,
    /// The files that its stack reads, and a digest of what the stack makes of them for this unit.
    pub stack_files: BTreeSet<String>,
    pub from_stack: Option<Digest>,
    pub includes: Vec<String>,
    /// Where its module and its template come from, if that is another repository.
    pub remote_sources: Vec<String>,
    pub engine: Option<Engine>,
    pub required_version: Option<Constraint>,
    /// It runs commands, or its remote source may move.
    pub may_miss_a_change: bool,
    pub lacks_values: bool,
    pub generates_code: bool,
    /// In Markdown.
    pub fault: Option<String>,
    /// The fault is a missing or broken file, which a step could still write.
    pub is_unreadable: bool,
}

impl Described {
    /// A unit of which nothing is known.
    pub fn unknown(dir: &str) -> Self {
        let used_outputs = [(ALL.to_owned(), ALL.to_owned())].into();
        let source = UnitSource { dir: dir.to_owned(), used_outputs, must_render: true, ..UnitSource::default() };
        Self {
            unit: Unit { source, backend: Term::Unknown, is_incomplete: true },
            home: None,
            modules: BTreeSet::new(),
            files: BTreeSet::new(),
            given_dirs: BTreeSet::new(),
            stack_files: BTreeSet::new(),
            from_stack: None,
            includes: Vec::new(),
            remote_sources: Vec::new(),
            engine: None,
            required_version: None,
            may_miss_a_change: false,
            lacks_values: false,
            generates_code: false,
            fault: None,
            is_unreadable: false,
        }
    }

    /// The directory whose files the engine loads as its root module, if the repository has it.
    pub fn root_dir(&self) -> Option<&str> {
        self.unit.source.module.as_deref().or(self.home.as_deref())
    }

    pub fn add_to(&self, inputs: &mut Inputs, entry: &Entry) {
        let may_be_written = self.is_unreadable && entry.rules.steps.iter().any(Hook::is_early);
        self.fault.iter().filter(|_| !may_be_written).for_each(|fault| inputs.fail(fault.clone()));
        self.home.iter().for_each(|dir| inputs.add_unit_dir(dir));
        for module in &self.modules {
            inputs.tree.resolve("", module).iter().for_each(|dir| inputs.add_module(dir));
        }
        self.files.iter().for_each(|path| inputs.add(path));
        inputs.complete();
        if inputs.facts.iter().any(|facts| facts.reads.plan_reads_unknown) {
            self.given_dirs.iter().for_each(|dir| inputs.add(dir));
        }
    }

    pub fn add_remote(&mut self, source: &str) {
        self.may_miss_a_change |= !is_pinned_source(source);
        self.remote_sources.push(source.to_owned());
    }
}

/// Whether a `source` is a path, and not an address.
pub(super) fn is_local(source: &str) -> bool {
    let first = source.split('/').next().unwrap_or_default();
    source.starts_with(TOP) || first.starts_with('.') || !(first.contains(['.', ':']) || source.contains('?'))
}

impl Evaluator<'_, '_> {
    pub(super) fn describe(mut self, values: Option<&Term>) -> Described {
        let dir = self.unit_dir.clone();
        let mut names = UNIT_FILES.iter().rev().map(|name| paths::prefix(&dir) + name);
        let file = names.find(|file| self.files.is_file(file)).unwrap_or(paths::prefix(&dir) + UNIT_FILES[0]);
        let layers = self.layers(&file, values);
        let is_unread = self.trace.is_incomplete;
        let mut described = Described { home: Some(self.files.original(&dir)), ..Described::unknown(&dir) };
        self.add_source(&layers.last(&["terraform", "source"]), &mut described);
        self.add_named_files(&layers, &mut described);
        self.add_links(&layers, &mut described.unit.source);
        described.unit.source.derived = self.trace.derived.clone();

        let Described { unit, .. } = &mut described;
        unit.is_incomplete = self.trace.is_incomplete;
        if !is_unread {
            unit.backend = backend::of(&layers);
        }
        if !unit.is_incomplete {
            unit.source.used_outputs = self.trace.used_outputs.iter().cloned().collect();
            unit.source.must_render = ["dependency", "exclude"].iter().any(|kind| layers.last(&[kind]) != Term::Null);
        }
        let is_optimised = layers.last(&["remote_state", "disable_dependency_optimization"]);
        unit.source.has_plain_backend = layers.last(&["remote_state"]).as_map().is_some()
            && unit.backend != Term::Unknown
            && !layers.has_dependent_backend
            && (is_optimised == Term::Null || is_optimised.as_bool() == Some(false));

        let binary = layers.last(&["terraform_binary"]);
        Described {
            engine: binary.as_text().and_then(|binary| Engine::named(paths::split(binary).1)),
            required_version: layers.last(&["terraform_version_constraint"]).as_text().and_then(Constraint::parse),
            may_miss_a_change: described.may_miss_a_change || self.trace.runs_commands,
            lacks_values: self.trace.lacks_values,
            generates_code: layers.last(&["generate"]) != Term::Null,
            is_unreadable: layers.fault.is_some(),
            fault: layers.fault.or_else(|| self.misplaced_state(&described.unit.backend)),
            includes: layers.includes,
            files: self.files.used,
            ..described
        }
    }

    fn add_source(&mut self, source: &Term, described: &mut Described) {
        for outline in source.outlines() {
            match place(&self.unit_dir, &outline).filter(|_| is_local(&outline)) {
                Some(path) if !path.contains(ANYTHING) => drop(described.modules.insert(self.files.original(&path))),
                Some(pattern) => {
                    let found = self.files.matching(&pattern);
                    let configurations =
                        found.iter().map(|path| paths::split(path)).filter(|it| is_configuration(it.1));
                    described.modules.extend(configurations.map(|(dir, _)| dir.to_owned()));
                    self.files.used.extend(found);
                }
                None => described.add_remote(&outline),
            }
        }
        let is_own_module = |home: &String| self.files.reader.tree.get(home).is_some_and(|node| is_module(node));
        described.unit.source.module = match source {
            Term::Null => described.home.clone().filter(is_own_module),
            _ => source.as_text().and(described.modules.first().cloned()),
        };
    }

    /// Var files, hooks' scripts, and whatever else a setting names.
    fn add_named_files(&mut self, layers: &Layers, described: &mut Described) {
        let own = self.unit_dir.clone();
        let dirs = Vec::from_iter([own.as_str()].into_iter().chain(described.unit.source.module.as_deref()));
        let kinds = ["before_hook", "after_hook", "error_hook"];
        let hooks = Term::list(kinds.iter().flat_map(|kind| Vec::from_iter(layers.each(&["terraform", kind]))));
        self.trace.runs_commands |= hooks.parts().next().is_some();
        described.unit.source.apply_hooks = hooks.parts().flat_map(Term::parts).filter_map(at_apply).collect();
        let scripts = self.files.named_in(&dirs, &hooks);
        self.follow_scripts(&own, scripts.clone());

        let contents = layers.labelled("generate").into_values().map(|file| file.setting("contents"));
        let mut named = self.files.named_in(&dirs, &Term::list(contents));
        // A generated file may call a module.
        let called = named.iter().filter(|dir| self.files.reader.tree.get(dir).is_some_and(|node| is_module(node)));
        described.modules.extend(called.filter(|dir| !paths::ancestors(&own).any(|above| above == *dir)).cloned());
        named.extend(self.files.named_in(&dirs, &Term::list(layers.each(&["terraform", "extra_arguments"]))));
        let inputs = self.files.named_in(&dirs, &Term::list(layers.each(&["inputs"])));
        let is_above = |path: &String| paths::ancestors(&own).any(|above| above == path);
        described.given_dirs = inputs.iter().filter(|path| is_above(path)).cloned().collect();
        named.extend(inputs.into_iter().chain(scripts));
        self.files.used.extend(named.into_iter().filter(|path| !is_above(path)));
    }

    /// A state that a run would not find, so that its plan would create everything again.
    fn misplaced_state(&self, backend: &Term) -> Option<String> {
        let backend = backend.resolve(&|_| None);
        let config = backend.setting("config");
        if backend.setting("backend") == "local".into() {
            let path = place(&self.unit_dir, config.setting("path").as_text()?).filter(|it| self.files.is_file(it))?;
            return Some(format!(
                "This unit keeps its state in the committed file {}, which furrow cannot write back, so it would create \
                 everything again. Move the state to a remote backend, and delete the file.",
                code(&path)
            ));
        }
        let has_checkout = |value: &Term| value.outlines().iter().any(|it| it.replace(TOP, "").contains(CHECKOUT));
        let (key, _) = config.as_map()?.iter().find(|(_, value)| has_checkout(value))?;
        Some(format!(
            "The backend's {} has the name of the directory that the repository is checked out in, and furrow's has \
             another. Write the name itself in place of `basename(get_repo_root())`.",
            code(key)
        ))
    }
}

/// A hook's command line, unless an apply is known not to run it.
fn at_apply(hook: &Term) -> Option<String> {
    let is_other = |command: &Term| {
        command.as_text().is_some_and(|it| !it.starts_with("init") && it != "apply" && !it.contains("read-config"))
    };
    if hook.setting("commands").as_list().is_some_and(|commands| commands.iter().all(is_other)) {
        return None;
    }
    let shown =
        |word: &Term| word.outlines().pop().unwrap_or_default().replace(&format!("{TOP}/"), "").replace(TOP, ".");
    let words = hook.setting("execute").as_list().map(|words| Vec::from_iter(words.iter().map(shown)).join(" "));
    Some(words.unwrap_or(ANYTHING.into()).replace(ANYTHING, "…"))
}
