//! The functions that look at files, directories or the environment.

use std::collections::BTreeSet;
use std::sync::Arc;

use hcl_edit::expr::FuncCall;
use itertools::Itertools;

use super::files::{absolute, place, way};
use super::pure;
use super::scope::{Evaluator, Scope};
use crate::model::{ANYTHING, Term, UNIT_FILES};
use crate::paths;
use crate::source::facts::Syntax;
use crate::source::path_refs::Start;
use crate::source::watch::{self, Pattern};

/// A path that may be more files than this is not followed into them.
const MOST_CANDIDATES: usize = 50;

impl<'a> Evaluator<'_, 'a> {
    pub fn call(&mut self, scope: &mut Scope<'a>, call: &'a FuncCall) -> Term {
        let (name, lacked_values) = (call.name.name.as_str(), self.trace.lacks_values);
        let mut arguments: Vec<Term> = call.args.iter().map(|argument| self.evaluate(scope, argument)).collect();
        if let Some(last) = arguments.pop_if(|_| call.args.expand_final()) {
            let Some(items) = last.as_list() else { return self.unknown_of(arguments) };
            arguments.extend(items.iter().cloned());
        }
        let first = arguments.first().cloned().unwrap_or(Term::Null);
        let (dir, own_dir) = (scope.dir.clone(), paths::split(&scope.file).0.to_owned());
        let parent = || {
            let named = scope.parents.iter().find(|(label, _)| Some(label.as_str()) == first.as_text());
            named.or(scope.parents.first()).map_or(&dir, |(_, parent)| parent)
        };
        match name {
            "try" | "can" => {
                self.trace.lacks_values = lacked_values;
                self.attempt(name, arguments)
            }
            _ if arguments.contains(&Term::Failed) => Term::Failed,
            "get_env" => first.as_text().map_or(Term::Unknown, |name| {
                Term::Variable(name.to_owned(), Arc::new(arguments.get(1).cloned().unwrap_or(Term::Failed)))
            }),
            "get_repo_root" => absolute(""),
            "get_terragrunt_dir" => absolute(&dir),
            "get_original_terragrunt_dir" => absolute(&self.unit_dir),
            "get_parent_terragrunt_dir" => absolute(parent()),
            "get_path_from_repo_root" => way("", &dir),
            "get_path_to_repo_root" => way(&dir, ""),
            "path_relative_to_include" => way(parent(), &dir),
            "path_relative_from_include" => way(&dir, parent()),
            "find_in_parent_folders" => self.find_above(&dir, &first, arguments.get(1)),
            "abspath" => {
                first.as_text().and_then(|path| place(&dir, path)).map_or(first.clone(), |path| absolute(&path))
            }
            "pathexpand" => first,
            "read_terragrunt_config" => self.read_config(&dir, &first, arguments.get(1)),
            "read_tfvars_file" | "sops_decrypt_file" => {
                self.files.note(&self.unit_dir, &first);
                self.files.note(&dir, &first);
                Term::Unknown
            }
            "mark_as_read" => {
                self.files.note(&dir, &first);
                first
            }
            "mark_glob_as_read" => self.glob(&dir, &first, false),
            "fileset" => {
                let glob = Term::joined([first, "/".into(), arguments.get(1).cloned().unwrap_or(Term::Unknown)]);
                self.glob(&own_dir, &glob, true)
            }
            "run_cmd" => self.run_command(&dir, arguments),
            _ if name.starts_with("file") || name == "templatefile" => {
                // The engines' functions start at the file that calls them. Terragrunt has not always done so.
                self.files.note(&dir, &first);
                self.unknown_of(arguments.into_iter().skip(1));
                self.read_file(name, &own_dir, &first)
            }
            _ => pure::call(name, &arguments).unwrap_or_else(|| self.unknown_of(arguments)),
        }
    }

    fn attempt(&mut self, name: &str, arguments: Vec<Term>) -> Term {
        let mut left = arguments.into_iter().filter(|argument| *argument != Term::Failed);
        match (name, left.next()) {
            ("can", None) => Term::Bool(false),
            ("can", Some(value)) => {
                if value.has_unknown() {
                    Term::Unknown
                } else {
                    Term::Bool(true)
                }
            }
            (_, None) => Term::Failed,
            (_, Some(value)) if matches!(value, Term::Map(_) | Term::List(_)) || !value.has_unknown() => value,
            (_, Some(value)) => left.fold(value, |earlier, later| Term::choice(Term::Unknown, earlier, later)),
        }
    }

    fn find_above(&mut self, dir: &str, name: &Term, fallback: Option<&Term>) -> Term {
        let name = if *name == Term::Null { &Term::from(UNIT_FILES[0]) } else { name };
        let Some(name) = name.as_text() else {
            let ending = name.outlines().into_iter().next_back().unwrap_or_default();
            return Term::joined([Term::Unknown, ending.rsplit(ANYTHING).next().unwrap_or_default().into()]);
        };
        let mut candidates = paths::ancestors(dir).skip(1).filter_map(|above| paths::join(above, name));
        match candidates.find(|path| self.files.exists(path) || path == ".git") {
            Some(path) => {
                // It may be only a landmark, but where it is found decides the value.
                self.files.facts(&path, Syntax::Text);
                absolute(&path)
            }
            None => fallback.cloned().unwrap_or(Term::Failed),
        }
    }

    fn read_file(&mut self, function: &str, dir: &str, path: &Term) -> Term {
        let found = self.files.note(dir, path);
        for template in found.iter().filter(|_| function == "templatefile").take(MOST_CANDIDATES) {
            let Some(facts) = self.files.facts(template, Syntax::Template) else { continue };
            if facts.reads.plan_reads_unknown {
                self.files.used.insert(String::new());
            }
            for path_ref in facts.reads.path_refs.iter().filter(|it| it.start != Start::Module) {
                let more = path_ref.ending.as_ref().map(|ending| format!("{ANYTHING}{ending}")).unwrap_or_default();
                self.files.note(dir, &format!("{}{more}", path_ref.path).into());
            }
        }
        let exact = path.as_text().and_then(|path| place(dir, path)).filter(|it| !self.files.is_in_a_submodule(it));
        match (function, exact) {
            ("fileexists", Some(path)) => Term::Bool(self.files.is_file(&path)),
            ("file", Some(path)) => self.files.facts(&path, Syntax::Text).map_or(Term::Failed, |it| (&it.text).into()),
            _ => Term::Unknown,
        }
    }

    /// With `is_relative`, the result is as `fileset` gives it.
    fn glob(&mut self, dir: &str, glob: &Term, is_relative: bool) -> Term {
        let Some(pattern) = glob.as_text().and_then(|glob| place(dir, glob)).map(|it| self.files.original(&it)) else {
            let open = glob.outlines().into_iter().map(|it| it.replace(['*', '?', '{', '}', '[', ']'], "\0"));
            open.for_each(|outline| drop(self.files.note(dir, &outline.into())));
            return Term::Unknown;
        };
        let (start, rest) = watch::split(&pattern);
        let found = match rest {
            "" => self.files.matching(start),
            _ => self
                .files
                .reader
                .matches(&Pattern { dir: start.trim_end_matches('/').into(), glob: rest.into() })
                .to_vec(),
        };
        self.files.used.extend(found.iter().cloned());
        if is_relative { Term::Unknown } else { Term::list(found.iter().map(|path| absolute(path))) }
    }

    fn read_config(&mut self, dir: &str, path: &Term, default: Option<&Term>) -> Term {
        let Some(exact) = path.as_text() else {
            self.read_candidates(dir, path);
            return Term::Unknown;
        };
        let Some(exact) = place(dir, exact) else { return Term::Unknown };
        let file = if self.files.is_file(&exact) { exact } else { paths::prefix(&exact) + UNIT_FILES[0] };
        match self.files.note("", &(&file).into()).is_empty() {
            true => default.cloned().unwrap_or(Term::Failed),
            false => self.config(&file),
        }
    }

    /// Evaluates each file that a path may be, for what that reads in turn.
    pub fn read_candidates(&mut self, dir: &str, path: &Term) {
        let candidates = self.files.note(dir, path);
        let own = paths::prefix(&self.unit_dir) + UNIT_FILES[0];
        if candidates.len() > MOST_CANDIDATES {
            self.give_up();
        }
        let known = self.trace.other_dependencies.len();
        for file in candidates.iter().filter(|file| **file != own).take(MOST_CANDIDATES) {
            self.config(file);
        }
        // Only Terragrunt can tell which of their dependencies count.
        for (_, _, block) in &mut self.trace.other_dependencies[known..] {
            let settings = block.as_map().cloned().unwrap_or_default().into_iter();
            *block = Term::map(settings.chain([("enabled".to_owned(), Term::Unknown)]));
        }
    }

    /// Nothing is run. A command is taken to read the files that it names, and those that its script names.
    fn run_command(&mut self, dir: &str, arguments: Vec<Term>) -> Term {
        self.trace.runs_commands = true;
        let named = self.files.named_in(&[dir], &Term::list(arguments.iter().cloned()));
        self.follow_scripts(dir, named);
        self.unknown_of(arguments)
    }

    pub fn follow_scripts(&mut self, dir: &str, named: impl IntoIterator<Item = String>) {
        let mut pending: Vec<String> = named.into_iter().collect();
        let mut seen = BTreeSet::new();
        while let Some(path) = pending.pop() {
            let Some(facts) = self.files.facts(&path, Syntax::Text).filter(|_| seen.insert(path.clone())) else {
                continue;
            };
            let is_script = facts.text.starts_with("#!") || [".sh", ".py", ".js"].iter().any(|it| path.ends_with(it));
            let words = facts.text.split(|c: char| !c.is_alphanumeric() && !"._-/".contains(c)).filter(|_| is_script);
            // A word may follow a variable, as in `$ROOT/data/zones.txt`.
            for word in words
                .filter(|word| word.contains('.'))
                .unique()
                .flat_map(|it| [it, it.split_once('/').map_or("", |it| it.1)])
            {
                let starts = paths::ancestors(dir).chain([paths::split(&path).0]);
                pending.extend(starts.filter_map(|start| paths::join(start, word)).filter(|it| self.files.is_file(it)));
            }
        }
    }
}
