//! Collects the edits of one fix, across several files.

use std::collections::BTreeMap;

use super::Source;
use super::hcl::{File, Splice, spliced};
use crate::model::FileEdit;

pub struct Patch<'a> {
    pub source: &'a Source,
    /// By path. A file that is not in the source is new.
    splices: BTreeMap<String, Vec<Splice>>,
}

impl<'a> Patch<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self { source, splices: BTreeMap::new() }
    }

    pub fn splice(&mut self, file: &File, splices: impl IntoIterator<Item = Splice>) {
        self.splices.entry(file.path.clone()).or_default().extend(splices);
    }

    /// Adds a top-level block at the end of a file, creating the file if needed.
    pub fn append(&mut self, path: &str, text: &str) {
        let file = self.source.file(path);
        let (path, old) = file.map_or((path, ""), |file| (&file.path, &file.text));
        let splices = self.splices.entry(path.to_owned()).or_default();
        let end = old.len()..old.len();
        let last = splices.iter().rfind(|(span, _)| *span == end).map_or(old, |(_, added)| added);
        let gap = match last {
            _ if last.is_empty() || last.ends_with("\n\n") => "",
            _ if last.ends_with('\n') => "\n",
            _ => "\n\n",
        };
        splices.push((end, format!("{gap}{}\n", text.trim_end())));
    }

    /// `None` if nothing changes, if two edits overlap, or if a file is not editable.
    pub fn finish(self) -> Option<Vec<FileEdit>> {
        let mut edits = Vec::new();
        for (path, splices) in self.splices.into_iter().filter(|(_, splices)| !splices.is_empty()) {
            edits.push(match self.source.file(&path) {
                Some(file) => file.edited(splices)?,
                None => FileEdit { path, before: None, after: Some(spliced("", 0..0, splices)?) },
            });
        }
        edits.retain(|edit| edit.before != edit.after);
        (!edits.is_empty()).then_some(edits)
    }
}
