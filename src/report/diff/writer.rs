//! Collects the lines of a diff. Forges colour a line by its first column, so each line has its mark there.

use super::literal;
use crate::plan::{PathStep, Secrets};
use crate::report::markdown::escape;
use crate::report::wording::count;

pub const FORCES: &str = "forces replacement";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Same,
    Add,
    Remove,
    Change,
}

pub struct Line {
    pub mark: Mark,
    /// 1 for an attribute of the resource.
    pub depth: usize,
    pub text: String,
    /// Remarks for the end of the line, such as "forces replacement".
    pub notes: Vec<&'static str>,
}

impl Line {
    /// Appends the line, safe for a fence and with its newline.
    pub fn write(&self, out: &mut String) {
        let (gutter, symbol) = match self.mark {
            Mark::Same => (' ', "  "),
            Mark::Add => ('+', "  "),
            Mark::Remove => ('-', "  "),
            Mark::Change => ('!', "~ "),
        };
        out.push(gutter);
        out.extend(std::iter::repeat_n(' ', 1 + 4 * self.depth));
        out.push_str(symbol);
        out.push_str(&escape(&self.text));
        for note in &self.notes {
            out.push_str(" # ");
            out.push_str(note);
        }
        out.push('\n');
    }
}

pub struct DiffWriter<'a> {
    pub secrets: &'a Secrets,
    pub lines: Vec<Line>,
}

/// Where a value is written: its indentation, and the text before and after it.
#[derive(Clone, Default)]
pub struct Slot<'a> {
    pub depth: usize,
    /// `name = `, or nothing for an item of a list.
    pub label: String,
    /// What follows the value, such as the comma after an item.
    pub tail: String,
    /// The rest of each `replace_paths` entry that leads into this value.
    pub forcing: Vec<&'a [PathStep]>,
}

impl Slot<'_> {
    pub fn inside(&self) -> Self {
        Self { depth: self.depth + 1, ..Self::default() }
    }
}

/// How the attributes of an object are read.
#[derive(Clone, Copy)]
pub struct Shape<'a> {
    /// The object has a schema, which lists every attribute, so null means "not set".
    pub has_schema: bool,
    /// A list of objects is written as nested blocks.
    pub has_blocks: bool,
    pub is_list_item: bool,
    pub shows_unchanged: bool,
    /// A note for each of these attributes, if it differs.
    pub notes: &'a [(String, &'static str)],
}

impl Shape<'_> {
    pub const MAP: Self =
        Self { has_schema: false, has_blocks: false, is_list_item: false, shows_unchanged: false, notes: &[] };
    pub const LIST_ITEM: Self = Self { is_list_item: true, ..Self::MAP };
    pub const BLOCK: Self = Self { has_schema: true, has_blocks: true, ..Self::LIST_ITEM };
}

impl DiffWriter<'_> {
    pub fn line(&mut self, mark: Mark, depth: usize, text: String) {
        self.lines.push(Line { mark, depth, text, notes: Vec::new() });
    }

    /// Says how many things are not shown, if any.
    pub fn hidden(&mut self, depth: usize, number: usize, noun: &str) {
        if number > 0 {
            self.line(Mark::Same, depth, format!("# ({} hidden)", count(number, noun)));
        }
    }

    pub fn note(&mut self, line: usize, note: &'static str) {
        if let Some(line) = self.lines.get_mut(line).filter(|line| !line.notes.contains(&note)) {
            line.notes.push(note);
        }
    }

    pub fn enclose(&mut self, slot: &Slot, mark: Mark, [open, close]: [&str; 2], inside: impl FnOnce(&mut Self)) {
        self.line(mark, slot.depth, format!("{}{open}", slot.label));
        inside(self);
        let mark = if mark == Mark::Change { Mark::Same } else { mark };
        self.line(mark, slot.depth, format!("{close}{}", slot.tail));
    }

    /// `name = ` for each name, with the equals signs lined up.
    pub fn labels<'n>(&self, names: impl Iterator<Item = &'n str>) -> Vec<String> {
        const WIDEST: usize = 50;
        let keys: Vec<String> = names.map(|name| literal::key(name, self.secrets)).collect();
        let widths = keys.iter().map(|key| key.chars().count());
        let width = widths.filter(|width| *width <= WIDEST).max().unwrap_or(0);
        keys.iter().map(|key| format!("{key:width$} = ")).collect()
    }
}
