//! Text edits to `.tf` files, formatted as `tofu fmt` would format them.

use super::{Attribute, Block, File, Span, uses_crlf};
use crate::model::FileEdit;

/// A range of text and its replacement.
pub type Splice = (Span, String);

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

impl File {
    /// The whole file with the splices made, and with the line ends and byte order mark that it had. `None` if it
    /// is not editable, or if two splices overlap.
    pub fn edited(&self, splices: Vec<Splice>) -> Option<FileEdit> {
        let before = self.original.clone()?;
        let mut after = spliced(&self.text, 0..self.text.len(), splices)?;
        if uses_crlf(&before) {
            after = after.replace('\n', "\r\n");
        }
        if before.starts_with('\u{feff}') {
            after.insert(0, '\u{feff}');
        }
        Some(FileEdit { path: self.path.clone(), before: Some(before), after: Some(after) })
    }

    /// Adds a top-level block right after another.
    pub fn add_after(&self, block: &Block, text: &str) -> Splice {
        let at = self.line_end(block.span.end);
        (at..at, format!("\n\n{}", text.trim_end()))
    }

    /// Gives an attribute a new name, and keeps the equals signs around it in line if they were.
    pub fn rename(&self, block: &Block, attribute: &Attribute, name: &str) -> Vec<Splice> {
        let run = self.aligned_with(block, attribute);
        let column = |one: &Attribute| one.value.span.start - one.span.start;
        let run = if run.iter().all(|one| column(one) == column(attribute)) { run } else { vec![attribute] };
        let new_name = |one: &Attribute| if one.name == attribute.name { name.to_owned() } else { one.name.clone() };
        let width = run.iter().map(|one| new_name(one).len()).max().unwrap_or(0);
        run.iter().map(|one| (one.span.start..one.value.span.start, format!("{:width$} = ", new_name(one)))).collect()
    }

    /// This attribute and the adjacent one-line attributes, whose equals signs `fmt` aligns with it.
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

    /// Removes the lines that a span is on.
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
