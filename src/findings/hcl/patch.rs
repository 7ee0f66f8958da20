//! Edits to the text of files, laid out as `fmt` would lay them out.

use std::collections::BTreeMap;

use super::{Attribute, Block, File, Span, uses_crlf};
use crate::findings::Source;
use crate::model::FileEdit;

/// A stretch of text, and what takes its place.
pub type Splice = (Span, String);

pub struct Patch<'a> {
    source: &'a Source,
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

    /// Adds a top-level block, which ends in a newline, right after another.
    pub fn add_after(&mut self, file: &File, block: &Block, text: &str) {
        let at = file.line_end(block.span.end);
        self.splice(file, [(at..at, format!("\n\n{}", text.trim_end()))]);
    }

    /// Adds a top-level block at the end of a file, which is made if need be.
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

    /// `None` if it changes nothing, or cannot be made cleanly.
    pub fn finish(self) -> Option<Vec<FileEdit>> {
        let mut edits = Vec::new();
        for (path, splices) in self.splices.into_iter().filter(|(_, splices)| !splices.is_empty()) {
            let file = self.source.file(&path);
            let old = file.map_or("", |file| &file.text);
            let mut after = spliced(old, 0..old.len(), splices)?;
            let before = match file {
                Some(file) => Some(file.original.clone()?),
                None => None,
            };
            if before.as_deref().is_some_and(uses_crlf) {
                after = after.replace('\n', "\r\n");
            }
            if before.as_ref().is_some_and(|text| text.starts_with('\u{feff}')) {
                after.insert(0, '\u{feff}');
            }
            edits.push(FileEdit { path, before, after: Some(after) });
        }
        edits.retain(|edit| edit.before != edit.after);
        (!edits.is_empty()).then_some(edits)
    }
}

/// This span of the text, with the splices made. `None` if two of them overlap.
pub fn spliced(text: &str, span: Span, mut splices: Vec<Splice>) -> Option<String> {
    splices.sort_by_key(|(span, _)| (span.start, span.end));
    splices.dedup();
    let (mut result, mut copied) = (String::new(), span.start);
    for (replaced, replacement) in splices {
        result = result + text.get(copied..replaced.start)? + &replacement;
        copied = replaced.end;
    }
    Some(result + text.get(copied..span.end)?)
}

/// A string literal.
pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace("${", "$${").replace("%{", "%%{")
}

impl File {
    /// Gives an attribute a new name, and keeps the equals signs around it in line if they were.
    pub fn rename(&self, block: &Block, attribute: &Attribute, name: &str) -> Vec<Splice> {
        let run = self.aligned_with(block, attribute);
        let column = |one: &Attribute| one.value.span.start - one.span.start;
        let run = if run.iter().all(|one| column(one) == column(attribute)) { run } else { vec![attribute] };
        let new_name = |one: &Attribute| if one.name == attribute.name { name.to_owned() } else { one.name.clone() };
        let width = run.iter().map(|one| new_name(one).len()).max().unwrap_or(0);
        run.iter().map(|one| (one.span.start..one.value.span.start, format!("{:width$} = ", new_name(one)))).collect()
    }

    /// The one-line attributes on the lines next to this one, and itself.
    fn aligned_with<'b>(&self, block: &'b Block, attribute: &'b Attribute) -> Vec<&'b Attribute> {
        let is_one_line =
            |one: &Attribute| !self.at(&one.span).contains('\n') || self.at(&one.value.span).starts_with("<<");
        let are_neighbours = |above: &Attribute, below: &Attribute| {
            is_one_line(above)
                && is_one_line(below)
                && self.line_end(above.span.end) + 1 == self.line_start(below.span.start)
        };
        let mut runs = block.attributes.chunk_by(are_neighbours);
        runs.find(|run| run.iter().any(|one| one.name == attribute.name)).unwrap_or_default().iter().collect()
    }

    /// Adds lines at the end of a block, as a paragraph of their own.
    pub fn extend(&self, block: &Block, lines: &str) -> Vec<Splice> {
        let line = self.at(&(self.line_start(block.span.start)..block.span.start));
        let indent = &line[..line.len() - line.trim_start().len()];
        let inner: String = lines.lines().map(|line| format!("{indent}  {line}\n")).collect();
        let brace = block.span.end.saturating_sub(1);
        let content = self.at(&(block.span.start..brace)).trim_end();
        let content_end = block.span.start + content.len();
        let gap = if content.ends_with('{') { "\n" } else { "\n\n" };
        let mut splices = vec![(content_end..brace, format!("{gap}{inner}{indent}"))];
        if let [only] = block.attributes.as_slice()
            && let opening = self.at(&(block.span.start..only.span.start))
            && !opening.contains('\n')
        {
            splices.push((block.span.start + opening.trim_end().len()..only.span.start, format!("\n{indent}  ")));
        }
        splices
    }

    /// Takes out the lines that a span is on.
    pub fn remove(&self, span: &Span) -> Splice {
        (self.line_start(span.start)..(self.line_end(span.end) + 1).min(self.text.len()), String::new())
    }
}

/// Attributes, one a line, with their equals signs in line.
pub fn attribute_lines(attributes: &[(&str, &str)]) -> String {
    let is_one_line = |(_, value): &(&str, &str)| !value.contains('\n');
    let runs = attributes.chunk_by(|above, below| is_one_line(above) && is_one_line(below));
    let lines = runs.flat_map(|run| {
        let width = run.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        run.iter().map(move |(name, value)| format!("  {name:width$} = {value}\n"))
    });
    lines.collect()
}
