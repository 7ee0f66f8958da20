//! Writes one value, or the difference between two, as lines.

use similar::{Algorithm, DiffTag, capture_diff_slices, group_diff_ops};

use super::literal;
use super::writer::{DiffWriter, FORCES, Mark, Shape, Slot};
use crate::plan::{HIDDEN, Value};

/// The unchanged lines shown on each side of a changed one in a multi-line string.
const CONTEXT_LINES: usize = 3;

impl DiffWriter<'_> {
    /// Writes "forces replacement" on the deepest line that a replace path can be followed to.
    pub fn diff(&mut self, slot: &Slot, before: Option<&Value>, after: Option<&Value>) {
        let first = self.lines.len();
        let mut untagged = !slot.forcing.is_empty();
        match (before, after) {
            (None, None) => self.whole(slot, Mark::Same, &Value::Null),
            (None, Some(after)) => self.whole(slot, Mark::Add, after),
            (Some(before), None) => self.whole(slot, Mark::Remove, before),
            (Some(before), Some(after)) if before == after => self.whole(slot, Mark::Same, after),
            (Some(before @ Value::Object(_)), Some(after @ Value::Object(_))) => {
                let shape = if slot.label.is_empty() && !slot.tail.is_empty() { Shape::LIST_ITEM } else { Shape::MAP };
                self.enclose(slot, Mark::Change, ["{", "}"], |writer| {
                    untagged = writer.attributes(slot, shape, before.attributes(), after.attributes());
                });
            }
            (Some(Value::List(before)), Some(Value::List(after))) => {
                self.enclose(slot, Mark::Change, ["[", "]"], |writer| untagged = writer.items(slot, before, after));
            }
            (Some(before), Some(after)) => self.scalars(slot, before, after),
        }
        if untagged {
            self.note(first, FORCES);
        }
    }

    /// Writes a value in full, every line with the same mark.
    fn whole(&mut self, slot: &Slot, mark: Mark, value: &Value) {
        if let Some(text) = literal::inline(value, self.secrets) {
            return self.line(mark, slot.depth, format!("{}{text}{}", slot.label, slot.tail));
        }
        match value {
            Value::String(text) => match literal::document(text, self.secrets) {
                Some(document) => self.whole(&in_jsonencode(slot), mark, &document),
                None => self.enclose(slot, mark, ["<<-EOT", "EOT"], |writer| {
                    for line in writer.secrets.redact(text).split_terminator('\n') {
                        writer.line(mark, slot.depth + 1, line.to_owned());
                    }
                }),
            },
            Value::List(items) => self.enclose(slot, mark, ["[", "]"], |writer| {
                let item_slot = Slot { tail: ",".into(), ..slot.inside() };
                items.iter().for_each(|item| writer.whole(&item_slot, mark, item));
            }),
            _ => self.enclose(slot, mark, ["{", "}"], |writer| {
                let labels = writer.labels(value.attributes().keys());
                for (label, attribute) in labels.into_iter().zip(value.children()) {
                    writer.whole(&Slot { label, ..slot.inside() }, mark, attribute);
                }
            }),
        }
    }

    /// Writes two different values that are not both lists or both objects.
    fn scalars(&mut self, slot: &Slot, before: &Value, after: &Value) {
        let first = self.lines.len();
        match (before, after) {
            (Value::Sensitive { value: old, marked: was }, Value::Sensitive { value: new, marked: is }) => {
                self.line(Mark::Change, slot.depth, format!("{}{HIDDEN}{}", slot.label, slot.tail));
                if was != is {
                    self.note(first, if *is { "becomes sensitive" } else { "no longer sensitive" });
                }
                if old == new {
                    self.note(first, "same value");
                }
            }
            (Value::String(old), Value::String(new)) => {
                let is_text = |text| literal::is_multi_line(&self.secrets.redact(text));
                match literal::document(old, self.secrets).zip(literal::document(new, self.secrets)) {
                    Some((old, new)) if old == new => {
                        self.line(Mark::Change, slot.depth, format!("{}jsonencode(…){}", slot.label, slot.tail));
                        self.note(first, "the same JSON, formatted differently");
                    }
                    Some((old, new)) => self.diff(&in_jsonencode(slot), Some(&old), Some(&new)),
                    None if is_text(old) || is_text(new) => self.text(slot, old, new),
                    None => self.transition(slot, before, after),
                }
            }
            _ => self.transition(slot, before, after),
        }
    }

    /// `old -> new`, where either may take several lines.
    fn transition(&mut self, slot: &Slot, before: &Value, after: &Value) {
        let first = self.lines.len();
        self.whole(&Slot { tail: " -> ".into(), ..slot.clone() }, Mark::Remove, before);
        let joint = self.lines.len() - 1;
        self.whole(&Slot { label: String::new(), ..slot.clone() }, Mark::Add, after);
        let start_of_new = self.lines.remove(joint + 1);
        self.lines[joint].text += &start_of_new.text;
        self.lines[joint].mark = Mark::Change;
        self.lines[first].mark = Mark::Change;
    }

    /// Compares the real lines, so that a change within a secret shows, and prints redacted ones.
    fn text(&mut self, slot: &Slot, old: &str, new: &str) {
        let lines = |text: &str| text.split_terminator('\n').map(str::to_owned).collect::<Vec<_>>();
        let shown = |text| lines(&self.secrets.redact_by_line(text));
        let (old_shown, new_shown) = (shown(old), shown(new));
        let ops = capture_diff_slices(Algorithm::Myers, &lines(old), &lines(new));
        let (first, depth) = (self.lines.len(), slot.depth + 1);
        self.enclose(slot, Mark::Change, ["<<-EOT", "EOT"], |writer| {
            let mut next = 0;
            for op in group_diff_ops(ops, CONTEXT_LINES).into_iter().flatten() {
                let (tag, removed, added) = op.as_tag_tuple();
                writer.hidden(depth, removed.start.saturating_sub(next), "unchanged line");
                next = next.max(removed.end);
                let mut write = |mark, lines: &[String]| {
                    lines.iter().for_each(|line| writer.line(mark, depth, line.clone()));
                };
                if tag == DiffTag::Equal {
                    write(Mark::Same, &old_shown[removed]);
                } else {
                    write(Mark::Remove, &old_shown[removed]);
                    write(Mark::Add, &new_shown[added]);
                }
            }
            writer.hidden(depth, old_shown.len() - next, "unchanged line");
        });
        match (old.ends_with('\n'), new.ends_with('\n')) {
            (false, true) => self.note(first, "gains a final newline"),
            (true, false) => self.note(first, "loses its final newline"),
            _ => {}
        }
    }
}

fn in_jsonencode<'a>(slot: &Slot) -> Slot<'a> {
    Slot {
        depth: slot.depth,
        label: format!("{}jsonencode(", slot.label),
        tail: format!("){}", slot.tail),
        forcing: Vec::new(),
    }
}
