//! Finds a tree's Terragrunt units, and what each reads and depends on. It evaluates their files itself, and runs
//! nothing: what takes a command or a credential stays unknown.

mod backend;
mod config;
mod expression;
mod files;
mod functions;
mod links;
mod pure;
mod scope;
mod stack;
mod unit;

use std::collections::{BTreeMap, BTreeSet};

pub use backend::in_text as backend_in_text;
pub(super) use unit::Described;

use self::files::Files;
use self::scope::Evaluator;
use self::stack::Stack;
use super::facts::Syntax;
use super::tree_reader::{TreeReader, is_for_samples, is_module};
use crate::config::glob;
use crate::model::{STACK_DIR, STACK_FILE, Term, UNIT_FILES, project_dir};
use crate::paths;

const VALUES_FILE: &str = "terragrunt.values.hcl";
/// At the top of the repository, Terragrunt's own list of the units to leave out.
const EXCLUDES_FILE: &str = ".terragrunt-excludes";
/// Every unit in a directory of such a name is a template, if a stack uses one of them.
const CATALOGS: [&str; 2] = ["catalog", "templates"];

#[derive(Default)]
pub(super) struct Units {
    /// By the directory of their projects. A stack whose units are not all known stands here as one with a fault.
    pub by_dir: BTreeMap<String, Described>,
    /// The directories with a Terragrunt file that are no project: includes, templates and excluded units.
    pub others: BTreeSet<String>,
    /// The stacks whose units are not all known.
    pub unread_stacks: BTreeSet<String>,
    /// Of those that are no project, the ones that might have been meant as one. Plain text.
    pub warnings: Vec<String>,
    /// The directories that units have as their source, and those above them.
    pub sources: BTreeSet<String>,
    source_parents: BTreeSet<String>,
}

impl Units {
    pub fn find(reader: &TreeReader) -> Self {
        let (mut unit_dirs, mut stack_dirs) = (Vec::new(), Vec::new());
        reader.tree.top.walk("", &mut |path, node| {
            let name = paths::split(path).1;
            let is_entered =
                node.is_dir() && ![STACK_DIR, ".terragrunt-cache"].contains(&name) && !is_for_samples(name);
            unit_dirs
                .extend((is_entered && UNIT_FILES.iter().any(|it| node.child(it).is_some())).then(|| path.to_owned()));
            stack_dirs.extend((is_entered && node.child(STACK_FILE).is_some()).then(|| path.to_owned()));
            is_entered
        });
        let stacks = Vec::from_iter(stack_dirs.iter().map(|dir| (dir, Stack::read(Files::new(reader), dir))));
        let plain = Vec::from_iter(unit_dirs.iter().map(|dir| describe(reader, dir)));

        let templates: BTreeSet<String> =
            stacks.iter().flat_map(|(_, stack)| stack.templates.iter().cloned()).collect();
        let parents = templates.iter().map(|template| paths::split(template).0);
        let catalogs = BTreeSet::from_iter(parents.filter(|dir| CATALOGS.contains(&paths::split(dir).1)));
        let is_template = |dir: &str| templates.contains(dir) || catalogs.contains(paths::split(dir).0);
        let all = plain.iter().chain(stacks.iter().flat_map(|(_, stack)| &stack.units));
        let included: BTreeSet<String> = all.flat_map(|unit| unit.includes.iter().cloned()).collect();
        let is_excluded = exclusions(reader);

        let mut units = Self::default();
        for described in plain {
            let dir = described.unit.source.dir.clone();
            units.add_sources(&described);
            let is_shared = included.contains(&(paths::prefix(&dir) + UNIT_FILES[0]));
            let why = match () {
                _ if is_template(&dir) || is_excluded(&dir) => None,
                _ if described.lacks_values => Some("it uses `values`, and no stack gives it any"),
                _ => (is_shared && described.unit.source.module.is_some()).then_some("another unit includes its file"),
            };
            units.warnings.extend(why.map(|why| format!("`{}` is no project, since {why}.", paths::shown(&dir))));
            if is_shared || is_template(&dir) || described.lacks_values || is_excluded(&dir) || !has_code(&described) {
                units.others.insert(dir);
            } else {
                units.by_dir.insert(dir, described);
            }
        }
        for (dir, mut stack) in
            stacks.into_iter().filter(|(dir, stack)| !templates.contains(*dir) && !stack.lacks_values)
        {
            for described in stack.units {
                let (real, own) = (&described.unit.source.dir, project_dir(&described.unit.source.dir));
                units.add_sources(&described);
                let is_taken = units.by_dir.get(&own).is_some_and(|other| other.unit.source.dir != *real)
                    || (own != *real && reader.tree.get(&own).is_some_and(|node| is_module(node)));
                if is_excluded(real) || is_excluded(&own) {
                    units.others.insert(own);
                } else if is_taken {
                    let own = crate::report::markdown::code(&own);
                    stack
                        .fault
                        .get_or_insert(format!("A unit of this stack and another project are both {own}. Rename one."));
                } else {
                    units.by_dir.insert(own, described);
                }
            }
            if let Some(fault) = stack.fault.filter(|_| !is_excluded(dir)) {
                units.unread_stacks.insert(dir.clone());
                units.by_dir.insert(
                    dir.clone(),
                    Described { fault: Some(fault), files: stack.files, ..Described::unknown(dir) },
                );
            }
        }
        units
    }

    /// The unit in a directory that an entry names, if it is not among those that were found.
    pub fn listed(&self, reader: &TreeReader, dir: &str) -> Option<Described> {
        let has_file = UNIT_FILES.iter().any(|name| reader.tree.file(&(paths::prefix(dir) + name)).is_some());
        (has_file && !self.by_dir.contains_key(dir)).then(|| describe(reader, dir))
    }

    fn add_sources(&mut self, unit: &Described) {
        // A repository may fetch its own modules, as in `git::…/infra.git//modules/app?ref=v1`.
        let inner = unit.remote_sources.iter().filter_map(|source| source.split('?').next()?.rsplit_once("//"));
        let inner = inner.filter(|(before, _)| !before.ends_with(':')).map(|(_, dir)| dir.to_owned());
        self.source_parents.extend(unit.modules.iter().map(|dir| paths::split(dir).0.to_owned()));
        self.sources.extend(unit.modules.iter().cloned().chain(inner));
    }

    /// Whether a module is Terragrunt's to run, and so no root. One beside a unit's source is taken for the same kind,
    /// unless it has a whole backend of its own.
    pub fn claim(&self, dir: &str, has_whole_backend: bool) -> bool {
        let parent = paths::split(dir).0;
        self.by_dir.contains_key(dir)
            || self.others.contains(dir)
            || self.sources.contains(dir)
            || dir.split('/').any(|part| part == STACK_DIR || part == ".terragrunt-cache")
            || (!has_whole_backend && !parent.is_empty() && self.source_parents.contains(parent))
    }
}

/// The unit in a directory of the repository.
fn describe(reader: &TreeReader, dir: &str) -> Described {
    let mut evaluator = Evaluator::new(Files::new(reader), dir);
    let file = paths::prefix(dir) + VALUES_FILE;
    let values = evaluator.files.is_file(&file).then(|| evaluator.config(&file));
    evaluator.describe(values.as_ref())
}

/// A file with no module and no backend of its own to run is there to be read by others.
fn has_code(described: &Described) -> bool {
    described.unit.source.module.is_some()
        || !described.modules.is_empty()
        || !described.remote_sources.is_empty()
        || described.unit.backend != Term::Null
        || described.generates_code
}

fn exclusions(reader: &TreeReader) -> impl Fn(&str) -> bool {
    let text = reader.tree.file(EXCLUDES_FILE).map_or("", |file| &reader.facts(file, Syntax::Text).text);
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let patterns = Vec::from_iter(lines.filter_map(|line| glob(&paths::join("", line)?, false).ok()));
    move |dir| paths::ancestors(dir).any(|dir| patterns.iter().any(|pattern| pattern.is_match(dir)))
}
