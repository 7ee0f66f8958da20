//! Lists the units that a stack generates, without generating them.

use std::collections::BTreeSet;

use super::files::{Files, place};
use super::scope::Evaluator;
use super::unit::{Described, is_local};
use crate::config::PROJECTS_FILES;
use crate::model::{Digest, STACK_DIR, STACK_FILE, Term, UNIT_FILES};
use crate::paths;
use crate::report::markdown::code;

const DEEPEST_STACK: usize = 8;
const MOST_UNITS: usize = 10_000;

#[derive(Default)]
pub(super) struct Stack {
    pub units: Vec<Described>,
    /// The directories that it copies.
    pub templates: BTreeSet<String>,
    pub files: BTreeSet<String>,
    /// It uses `values`, and so is a template itself.
    pub lacks_values: bool,
    /// Why some of its units are not known, in Markdown.
    pub fault: Option<String>,
    /// Its `unit` and `stack` blocks, those of inner stacks included.
    blocks: usize,
}

impl Stack {
    pub fn read(files: Files, dir: &str) -> Self {
        let mut stack = Self::default();
        stack.add(files, dir, None, 0);
        stack.units.iter_mut().for_each(|unit| unit.unit.source.stack = Some(dir.to_owned()));
        stack
    }

    fn add(&mut self, files: Files, dir: &str, values: Option<&Term>, depth: usize) {
        let (file, mut evaluator) = (paths::prefix(dir) + STACK_FILE, Evaluator::new(files, dir));
        let layers = evaluator.layers(&file, values);
        let (files, name) = (&evaluator.files, code(&evaluator.files.original(&file)));
        self.lacks_values |= depth == 0 && evaluator.trace.lacks_values;
        self.files.extend(files.used.iter().cloned());
        self.fault = self.fault.take().or(layers.fault.clone());
        let blocks = ["unit", "stack"].map(|kind| layers.labelled(kind).into_iter().map(move |block| (kind, block)));
        for (kind, (label, block)) in blocks.into_iter().flatten() {
            self.blocks += 1;
            let added = match depth < DEEPEST_STACK && self.blocks <= MOST_UNITS {
                true => self.add_block(files, dir, kind, &block, depth),
                false => Err("it is over the limit of 10,000 units, or of 8 stacks in each other. Split the stack"),
            };
            if let Err(why) = added {
                self.fault.get_or_insert(format!("furrow cannot list the {kind} {} of {name}: {why}.", code(&label)));
            }
        }
    }

    fn add_block(
        &mut self,
        files: &Files,
        dir: &str,
        kind: &str,
        block: &Term,
        depth: usize,
    ) -> Result<(), &'static str> {
        let (source, values) = (block.setting("source"), block.setting("values"));
        let parent = match block.setting("no_dot_terragrunt_stack").as_bool() {
            Some(true) => dir.to_owned(),
            _ => paths::prefix(dir) + STACK_DIR,
        };
        let target = block.setting("path").as_text().and_then(|path| paths::join(&parent, path));
        let target = target.ok_or("its `path` takes a command or a variable. Write it out")?;
        let local = source.as_text().filter(|source| is_local(source));
        let own_file = if kind == "stack" { STACK_FILE } else { UNIT_FILES[0] };
        let mut candidates = [dir, &files.original(dir)].map(|from| place(from, local?)).into_iter().flatten();
        let template =
            candidates.find(|it| files.is_file(&(paths::prefix(it) + own_file))).map(|it| files.original(&it));
        self.templates.extend(template.clone());

        let mut inner = files.clone();
        inner.copies.extend(template.iter().map(|template| (target.clone(), template.clone())));
        let given = Some(&values).filter(|values| **values != Term::Null);
        let mut unit = match (kind, &template) {
            (_, None) if local.is_some_and(|it| !place(dir, it).is_some_and(|it| files.is_in_a_submodule(&it))) => {
                return Err("its `source` is not in the repository. Correct the path");
            }
            ("stack", None) => return Err("its file is in another repository. Put its `unit` blocks in this one"),
            ("stack", _) => {
                self.add(inner, &target, given, depth + 1);
                return Ok(());
            }
            (_, Some(_)) => Evaluator::new(Files { used: BTreeSet::new(), ..inner }, &target).describe(given),
            (_, None) => of_remote_template(inner, dir, &target, &source, &values),
        };
        unit.lacks_values = false;
        unit.from_stack = Some(Digest::of(&(&target, &source, &values)));
        match values.has_unknown() || source.has_unknown() {
            true => unit.files.extend(files.used.iter().cloned()),
            false => unit.stack_files = files.used.difference(&unit.files).cloned().collect(),
        }
        self.units.push(unit);
        Ok(())
    }
}

/// Such a template can find only the files above it, and those that its values name.
fn of_remote_template(mut files: Files, stack_dir: &str, dir: &str, source: &Term, values: &Term) -> Described {
    let mut unit = Described::unknown(dir);
    source.outlines().iter().for_each(|source| unit.add_remote(source));
    files.used.clear();
    unit.files
        .extend(source.as_text().filter(|it| is_local(it)).into_iter().flat_map(|_| files.note(stack_dir, source)));
    let mut evaluator = Evaluator::new(files, dir);
    for above in paths::ancestors(dir).skip(1) {
        let above = evaluator.files.original(above);
        let beside = evaluator.files.reader.tree.get(&above).map(|node| node.children()).unwrap_or_default();
        let is_data = |name: &str| {
            [".hcl", ".yaml", ".yml", ".json", ".tfvars"].iter().any(|ending| name.ends_with(ending))
                && !name.starts_with('.')
                && name != STACK_FILE
                && !PROJECTS_FILES.contains(&name)
        };
        for file in beside.iter().filter(|file| !file.is_dir() && is_data(&file.name)) {
            let path = paths::prefix(&above) + &file.name;
            unit.files.insert(path.clone());
            if path.ends_with(".hcl") {
                evaluator.try_including(&path);
            }
        }
    }
    evaluator.unknown_of([values.clone()]);
    unit.files.extend(evaluator.files.used);
    unit
}
