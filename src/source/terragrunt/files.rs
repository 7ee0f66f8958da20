//! The repository as a unit sees it, with its stack generated, and the record of which files it has used.
//!
//! Paths are from the repository's root. In a value, an absolute path starts with [`TOP`].

use std::collections::BTreeSet;

use hcl_edit::structure::Body;

use crate::model::{ANYTHING, Term};
use crate::paths;
use crate::source::facts::{FileFacts, Syntax};
use crate::source::tree_reader::TreeReader;
use crate::source::watch::Pattern;

/// The name of the checkout's directory, which only a run knows.
pub(super) const CHECKOUT: char = '\u{e000}';
pub(super) const TOP: &str = "/\u{e000}";

#[derive(Clone)]
pub(super) struct Files<'r, 'a> {
    pub reader: &'r TreeReader<'a>,
    /// Each generated directory, with the one that it is a copy of.
    pub copies: Vec<(String, String)>,
    /// The files and directories that exist, and that a value may depend on.
    pub used: BTreeSet<String>,
}

pub(super) fn absolute(path: &str) -> Term {
    format!("{TOP}/{path}").trim_end_matches('/').into()
}

/// Where an outline leads from `dir`. `None` if that is outside the repository.
pub(super) fn place(dir: &str, outline: &str) -> Option<String> {
    match (outline.strip_prefix(TOP), outline.rsplit_once("../")) {
        (_, Some((before, after))) if before.contains(ANYTHING) => Some(format!("{ANYTHING}{after}")),
        (Some(rest), _) => paths::join("", rest.trim_start_matches('/')),
        _ if outline.starts_with('~') => None,
        _ if outline.starts_with(ANYTHING) => Some(outline.replace("//", "/")),
        _ => paths::join(dir, outline),
    }
}

/// The way from one directory to another, as Go writes it.
pub(super) fn way(from: &str, to: &str) -> Term {
    let way = paths::from(from, &paths::prefix(to));
    paths::shown(way.trim_end_matches('/')).into()
}

impl<'r, 'a> Files<'r, 'a> {
    pub fn new(reader: &'r TreeReader<'a>) -> Self {
        Self { reader, copies: Vec::new(), used: BTreeSet::new() }
    }

    /// The path in the repository of one that may be generated.
    pub fn original(&self, path: &str) -> String {
        let of_copy = |(copy, original): &(String, String)| {
            let rest = path.strip_prefix(copy).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
            paths::join(original, rest.trim_start_matches('/'))
        };
        self.copies.iter().rev().find_map(of_copy).unwrap_or_else(|| path.to_owned())
    }

    pub fn exists(&self, path: &str) -> bool {
        let tree = self.reader.tree;
        tree.route("", &self.original(path))
            .is_some_and(|route| tree.get(&route.end).is_some() || tree.submodule_over(&route.end).is_some())
    }

    pub fn is_in_a_submodule(&self, path: &str) -> bool {
        self.reader.tree.submodule_over(&self.original(path)).is_some()
    }

    pub fn is_file(&self, path: &str) -> bool {
        self.reader.tree.file(&self.original(path)).is_some()
    }

    /// What exists of the paths that an outline may stand for.
    pub fn matching(&self, outline: &str) -> Vec<String> {
        let outline = self.original(outline);
        let (Some((start, _)), Some((_, end))) = (outline.split_once(ANYTHING), outline.rsplit_once(ANYTHING)) else {
            return Vec::from_iter(self.exists(&outline).then_some(outline));
        };
        if start.is_empty() && end.is_empty() {
            return vec![String::new()];
        }
        let ending = globset::escape(end);
        let glob = if end.starts_with('/') { format!("**{ending}") } else { format!("**/*{ending}") };
        let found = self.reader.matches(&Pattern { dir: paths::split(start).0.to_owned(), glob });
        found.iter().filter(|path| path.starts_with(start)).cloned().collect()
    }

    /// Records every file that a path from `dir` may be, and returns them.
    pub fn note(&mut self, dir: &str, path: &Term) -> Vec<String> {
        let places = path.outlines().into_iter().filter_map(|outline| place(dir, &outline));
        let found: Vec<String> = places.flat_map(|place| self.matching(&place)).collect();
        self.used.extend(found.iter().cloned());
        found
    }

    /// What exists of the paths in a value's texts, which may be command lines, from any of `dirs`.
    pub fn named_in(&self, dirs: &[&str], value: &Term) -> BTreeSet<String> {
        let texts = match value {
            Term::List(_) | Term::Map(_) | Term::Choice(_) => {
                return value.parts().flat_map(|part| self.named_in(dirs, part)).collect();
            }
            _ => value.outlines(),
        };
        let words = texts.iter().flat_map(|text| {
            let words = text.split(|c: char| c.is_whitespace() || "\"'=;,()<>|&".contains(c));
            words.chain((!text.contains('\n')).then_some(text.as_str()))
        });
        let is_anchored = |word: &str| word.starts_with(TOP) || word.starts_with("./") || word.starts_with("..");
        let is_path = |word: &&str| is_anchored(word) || (word.contains(['.', '/']) && !word.contains([ANYTHING, ':']));
        let places = words.filter(is_path).flat_map(|word| dirs.iter().filter_map(move |dir| place(dir, word)));
        places.flat_map(|place| self.matching(&place.replace('*', "\0"))).collect()
    }

    pub fn facts(&mut self, path: &str, syntax: Syntax) -> Option<&'a FileFacts> {
        let original = self.original(path);
        let file = self.reader.tree.file(&original)?;
        self.used.insert(original);
        Some(self.reader.facts(file, syntax))
    }

    /// A parsed file, or why it cannot be read.
    pub fn body(&mut self, path: &str) -> Result<&'a Body, &'a str> {
        let facts = self.facts(path, Syntax::Terragrunt).ok_or("it does not exist")?;
        facts.body.as_deref().ok_or(facts.unreadable.as_deref().unwrap_or("it is over a limit"))
    }
}
