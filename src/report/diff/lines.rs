//! The lines of a diff. Forges colour by the first column only, so each line has its mark there.

use crate::report::markdown::defuse;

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
    pub fn new(mark: Mark, depth: usize, text: String) -> Self {
        Self { mark, depth, text, notes: Vec::new() }
    }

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
        out.push_str(&defuse(&self.text));
        for note in &self.notes {
            out.push_str(" # ");
            out.push_str(note);
        }
        out.push('\n');
    }
}
