//! Evaluates a whole file with its includes, each into a map of its settings and blocks.

use std::collections::BTreeMap;

use hcl_edit::structure::{Block, Body};

use super::files::place;
use super::scope::{Evaluator, Scope};
use crate::model::Term;
use crate::paths;
use crate::report::markdown::code;

/// A file and its includes, in the order in which they are merged: the file itself is last.
#[derive(Default)]
pub(super) struct Layers {
    pub merged: Vec<Term>,
    /// Includes with `no_merge`.
    pub apart: Vec<Term>,
    pub includes: Vec<String>,
    /// Why a file cannot be read, in Markdown.
    pub fault: Option<String>,
    /// Its `remote_state` takes a dependency's output.
    pub has_dependent_backend: bool,
}

impl<'a> Evaluator<'_, 'a> {
    pub fn layers(&mut self, file: &str, values: Option<&Term>) -> Layers {
        let (mut layers, dir) = (Layers::default(), paths::split(file).0);
        let Some(body) = self.body(file, &mut layers) else { return layers };
        let (mut scope, mut exposed) = (Scope::new(file, dir, body, values), BTreeMap::new());
        for block in body.get_blocks("include") {
            let Some((path, included)) = self.include(&mut scope, block, &mut layers) else { continue };
            let parent = (label(block), paths::split(&path).0.to_owned());
            let mut inner = Scope { parents: vec![parent.clone()], ..Scope::new(&path, dir, included, values) };
            let layer = self.settings(&mut inner, included, &mut layers);
            let strategy = block.body.get_attribute("merge_strategy").and_then(|it| it.value.as_str());
            if strategy == Some("no_merge") { &mut layers.apart } else { &mut layers.merged }.push(layer.clone());
            exposed.insert(parent.0.clone(), layer);
            scope.parents.push(parent);
            layers.includes.push(self.files.original(&path));
        }
        let exposed = if layers.includes.len() < body.get_blocks("include").count() {
            Term::Unknown
        } else {
            exposed.remove("").unwrap_or_else(|| Term::map(exposed))
        };
        scope.names.push(("include".into(), exposed));
        let own = self.settings(&mut scope, body, &mut layers);
        layers.merged.push(own);
        layers
    }

    /// Evaluates a file as if the unit included it, for what it would read.
    pub fn try_including(&mut self, file: &str) {
        let Ok(body) = self.files.body(file) else { return };
        let parents = vec![(String::new(), paths::split(file).0.to_owned())];
        let mut scope = Scope { parents, ..Scope::new(file, &self.unit_dir, body, None) };
        let settings = self.settings(&mut scope, body, &mut Layers::default());
        self.unknown_of([settings.setting("inputs"), settings.setting("terraform")]);
    }

    /// What `read_terragrunt_config` gives.
    pub fn config(&mut self, file: &str) -> Term {
        if let Some(known) = self.configs.get(file) {
            return known.clone();
        }
        self.configs.insert(file.to_owned(), Term::Failed);
        let layers = self.layers(file, None);
        let dir = paths::split(file).0;
        self.trace
            .other_dependencies
            .extend(layers.labelled("dependency").into_iter().map(|(label, it)| (dir.to_owned(), label, it)));
        let mut members: BTreeMap<_, _> =
            layers.merged.iter().filter_map(Term::as_map).flat_map(Clone::clone).collect();
        members.extend((layers.merged.len() > 1).then(|| ("inputs".to_owned(), Term::Unknown)));
        let config = if layers.merged.is_empty() { Term::Unknown } else { Term::map(members) };
        self.configs.insert(file.to_owned(), config.clone());
        config
    }

    fn body(&mut self, file: &str, layers: &mut Layers) -> Option<&'a Body> {
        let body = self.files.body(file);
        if let Err(why) = body {
            self.trace.is_incomplete = true;
            if file.ends_with(".json") {
                self.give_up();
            } else if !self.files.is_in_a_submodule(file) {
                let file = code(&self.files.original(file));
                layers
                    .fault
                    .get_or_insert(format!("Terragrunt needs {file}, which cannot be read: {}. Fix that.", code(why)));
            }
        }
        body.ok()
    }

    fn include(&mut self, scope: &mut Scope<'a>, block: &'a Block, layers: &mut Layers) -> Option<(String, &'a Body)> {
        let path = block.body.get_attribute("path").map_or(Term::Failed, |path| self.evaluate(scope, &path.value));
        let Some(exact) = path.as_text().and_then(|path| place(&scope.dir, path)) else {
            self.trace.is_incomplete = true;
            self.read_candidates(&scope.dir, &path);
            if path == Term::Failed {
                let file = code(&self.files.original(&scope.file));
                layers
                    .fault
                    .get_or_insert(format!("An `include` of {file} finds no file. Add it, or correct the `path`."));
            }
            return None;
        };
        self.files.note("", &(&exact).into());
        self.body(&exact, layers).map(|body| (exact, body))
    }

    fn settings(&mut self, scope: &mut Scope<'a>, body: &'a Body, layers: &mut Layers) -> Term {
        let mut members = BTreeMap::new();
        let locals = body.get_blocks("locals").flat_map(|block| block.body.attributes()).map(|it| it.key.as_str());
        members.insert("locals".to_owned(), Term::map(locals.map(|name| (name.to_owned(), self.local(scope, name)))));
        let uses = self.trace.used_outputs.len();
        let backend = body.get_blocks("remote_state").next().map(|block| self.block(scope, &block.body, &[]));
        layers.has_dependent_backend |= self.trace.used_outputs.len() > uses;
        members.extend(backend.map(|backend| ("remote_state".to_owned(), backend)));
        let others = self.block(scope, body, &["locals", "include", "remote_state"]);
        Term::map(members.into_iter().chain(others.as_map().into_iter().flat_map(Clone::clone)))
    }

    /// Blocks with a label become a map by their labels.
    pub fn block(&mut self, scope: &mut Scope<'a>, body: &'a Body, skipped: &[&str]) -> Term {
        let mut members: BTreeMap<String, Term> =
            body.attributes().map(|it| (it.key.to_string(), self.evaluate(scope, &it.value))).collect();
        let mut labelled: BTreeMap<String, BTreeMap<String, Term>> = BTreeMap::new();
        for block in body.blocks().filter(|block| !skipped.contains(&block.ident.as_str())) {
            let (kind, inner) = (block.ident.to_string(), self.block(scope, &block.body, &[]));
            match block.labels.is_empty() {
                true => members.insert(kind, inner),
                false => labelled.entry(kind).or_default().insert(label(block), inner),
            };
        }
        members.extend(labelled.into_iter().map(|(kind, blocks)| (kind, Term::map(blocks))));
        self.charged(Term::map(members))
    }
}

fn label(block: &Block) -> String {
    block.labels.first().map(|label| label.as_str().to_owned()).unwrap_or_default()
}

impl Layers {
    /// Each layer's setting at this path, if it has one.
    pub fn each<'l>(&'l self, keys: &'l [&str]) -> impl Iterator<Item = Term> + 'l {
        let setting = |layer: &Term| keys.iter().fold(layer.clone(), |term, key| term.setting(key));
        self.merged.iter().map(setting).filter(|term| *term != Term::Null)
    }

    /// The setting that counts, or null.
    pub fn last(&self, keys: &[&str]) -> Term {
        self.each(keys).last().unwrap_or(Term::Null)
    }

    /// The blocks of a kind, by label. A later layer's settings go over an earlier one's.
    pub fn labelled(&self, kind: &str) -> BTreeMap<String, Term> {
        let mut blocks = BTreeMap::<String, Term>::new();
        for all in self.each(&[kind]) {
            let unknown = BTreeMap::from([(String::new(), Term::Unknown)]);
            for (label, block) in all.as_map().unwrap_or(&unknown) {
                let both = blocks.get(label).and_then(Term::as_map).zip(block.as_map());
                let merged = both.map(|(old, new)| Term::map(old.clone().into_iter().chain(new.clone())));
                blocks.insert(label.clone(), merged.unwrap_or(block.clone()));
            }
        }
        blocks
    }
}
