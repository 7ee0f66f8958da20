//! One file of a unit while it is evaluated, and what the evaluation has come across.

use std::collections::{BTreeSet, HashMap};

use hcl_edit::expr::Expression;
use hcl_edit::structure::Body;

use super::files::Files;
use crate::model::Term;

/// The values, and the bytes of text, that one unit may make. Past that, everything is unknown.
const BUDGET: usize = 8 << 20;
const DEEPEST_VALUE: usize = 64;

pub(super) struct Evaluator<'r, 'a> {
    pub files: Files<'r, 'a>,
    /// `get_original_terragrunt_dir()`.
    pub unit_dir: String,
    pub trace: Trace,
    /// What `read_terragrunt_config` has given, by path.
    pub configs: HashMap<String, Term>,
    pub budget: usize,
    pub depth: usize,
}

#[derive(Clone, Default)]
pub(super) struct Trace {
    /// Each use of an output, in order, with its dependency's name.
    pub used_outputs: Vec<(String, String)>,
    pub derived: BTreeSet<(String, String)>,
    /// The `dependency` blocks of the files that it reads, each with its file's directory and its label.
    pub other_dependencies: Vec<(String, String, Term)>,
    pub runs_commands: bool,
    /// It uses `values`, and has none.
    pub lacks_values: bool,
    /// A file was not read that may hold a dependency.
    pub is_incomplete: bool,
}

pub(super) struct Scope<'a> {
    pub file: String,
    /// `get_terragrunt_dir()`, which for an included file is the unit's.
    pub dir: String,
    /// The label and the directory of each include. An included file has only its own.
    pub parents: Vec<(String, String)>,
    pub locals: HashMap<&'a str, Local<'a>>,
    /// `include`, `values` and the variables of `for`. The last of a name counts.
    pub names: Vec<(String, Term)>,
}

pub(super) enum Local<'a> {
    Pending(&'a Expression),
    Done(Term),
}

impl<'a> Scope<'a> {
    pub fn new(file: &str, dir: &str, body: &'a Body, values: Option<&Term>) -> Self {
        let locals = body.get_blocks("locals").flat_map(|block| block.body.attributes());
        Self {
            file: file.to_owned(),
            dir: dir.to_owned(),
            parents: Vec::new(),
            locals: locals.map(|local| (local.key.as_str(), Local::Pending(&local.value))).collect(),
            names: Vec::from_iter(values.map(|values| ("values".to_owned(), values.clone()))),
        }
    }
}

impl<'r, 'a> Evaluator<'r, 'a> {
    pub fn new(files: Files<'r, 'a>, unit_dir: &str) -> Self {
        let (unit_dir, configs) = (unit_dir.to_owned(), HashMap::new());
        Self { files, unit_dir, trace: Trace::default(), configs, budget: BUDGET, depth: 0 }
    }

    /// Takes a value's size from the budget. Values share their parts, so a short file could make a huge one.
    pub fn charged(&mut self, term: Term) -> Term {
        fn charge(term: &Term, budget: usize, depth: usize) -> Option<usize> {
            let left =
                budget.checked_sub(1 + term.as_text().map_or(0, str::len) / 8).filter(|_| depth < DEEPEST_VALUE)?;
            term.parts().try_fold(left, |left, part| charge(part, left, depth + 1))
        }
        self.budget = charge(&term, self.budget, 0).unwrap_or(0);
        if self.budget > 0 { term } else { self.give_up() }
    }

    /// From here on, the unit may read any file and depend on any unit.
    pub fn give_up(&mut self) -> Term {
        self.trace.is_incomplete = true;
        self.files.used.insert(String::new());
        Term::Unknown
    }
}
