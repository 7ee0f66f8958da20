//! Diffs the contents of objects and lists: shows what differs, and counts the rest. It recurses through
//! [`DiffWriter::diff`].

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use super::align::{Edit, align};
use super::literal;
use super::writer::{DiffWriter, FORCES, Mark, Shape, Slot};
use crate::plan::{Attributes, PathStep, Value};
use crate::report::wording::count;

/// Attributes that say which object this is. They are shown even if they do not change.
const IDENTIFYING: [&str; 3] = ["id", "name", "Sid"];

/// An object in a list has no address, so this many of its short attributes are shown to identify it.
const MOST_IDENTIFYING: usize = 4;
const LONGEST_IDENTIFYING: usize = 60;

struct Field<'a> {
    name: &'a str,
    before: Option<&'a Value<'a>>,
    after: Option<&'a Value<'a>>,
    forcing: Vec<&'a [PathStep]>,
}

impl<'a> Field<'a> {
    fn differs(&self) -> bool {
        self.before != self.after
    }

    fn values(&self) -> impl Iterator<Item = &'a Value<'a>> {
        self.before.into_iter().chain(self.after)
    }

    /// Both sides as lists of blocks, if that is what they look like.
    fn blocks(&self) -> Option<[&'a [Value<'a>]; 2]> {
        let blocks = |side: Option<&'a Value<'a>>| match side {
            None => Some(&[][..]),
            Some(Value::List(items)) if items.iter().all(|item| matches!(item, Value::Object(_))) => Some(&items[..]),
            Some(_) => None,
        };
        let sides = [blocks(self.before)?, blocks(self.after)?];
        (sides[0] != sides[1]).then_some(sides)
    }
}

/// How many of an object's attributes are only counted.
struct Hidden {
    unchanged: usize,
    empty: usize,
}

impl DiffWriter<'_> {
    /// Returns whether a replace path is left for the caller to tag.
    pub fn attributes(&mut self, slot: &Slot, shape: Shape, before: &Attributes, after: &Attributes) -> bool {
        let is_one_sided = before.is_empty() || after.is_empty();
        let mut shown = fields(slot, shape, before, after);
        let Hidden { unchanged, empty } = self.drop_unimportant(&mut shown, shape, is_one_sided);
        let (nested, plain): (Vec<_>, Vec<_>) =
            shown.into_iter().partition(|field| shape.has_blocks && field.blocks().is_some());
        let labels = self.labels(plain.iter().map(|field| field.name));
        let labels = labels.into_iter().map(Some).chain(std::iter::repeat(None));
        for (field, label) in plain.iter().chain(&nested).zip(labels) {
            let first = self.lines.len();
            let mut inner = Slot { forcing: field.forcing.clone(), ..slot.inside() };
            if let Some(label) = label {
                inner.label = label;
                if field.before.is_some() && field.after.is_none() && shape.has_schema && !is_one_sided {
                    inner.tail = " -> null".into();
                }
                self.diff(&inner, field.before, field.after);
            } else if let Some([before, after]) = field.blocks() {
                inner.label = literal::key(field.name, self.secrets) + " ";
                self.blocks(&inner, before, after);
            }
            for (_, note) in shape.notes.iter().filter(|(name, _)| name == field.name && field.differs()) {
                self.note(first, note);
            }
        }
        self.hidden(slot.depth + 1, unchanged, "unchanged attribute");
        self.hidden(slot.depth + 1, empty, "empty attribute");
        slot.forcing.iter().any(|path| !matches!(path.first(), Some(PathStep::Key(_))))
    }

    /// Drops the fields that are not worth a line, and counts them.
    fn drop_unimportant(&self, fields: &mut Vec<Field>, shape: Shape, is_one_sided: bool) -> Hidden {
        let (mut unchanged, mut empty, mut identifying) = (0, 0, 0);
        fields.retain(|field| {
            if !field.forcing.is_empty() {
                return true;
            }
            if field.differs() {
                let is_noise = shape.has_blocks && is_one_sided && field.values().all(Value::is_blank);
                empty += usize::from(is_noise);
                return !is_noise;
            }
            let Some(value) = field.after else {
                return false;
            };
            if shape.shows_unchanged && !value.is_blank() {
                return true;
            }
            let identifies_object = self.identifies_object(value)
                && (IDENTIFYING.contains(&field.name) || (shape.is_list_item && identifying < MOST_IDENTIFYING));
            *(if identifies_object { &mut identifying } else { &mut unchanged }) += 1;
            identifies_object
        });
        Hidden { unchanged, empty }
    }

    /// Returns whether a replace path is left for the caller to tag.
    pub fn items(&mut self, slot: &Slot, before: &[Value], after: &[Value]) -> bool {
        let (edits, forcing) = (align(before, after), forcing_by_index(slot));
        for run in edits.chunk_by(|a, b| a == b) {
            let item = Slot { tail: ",".into(), forcing: forcing_of(&forcing, run[0]), ..slot.inside() };
            match sides(run[0], before, after) {
                (None, None) => self.hidden_run(item.depth, run, "element"),
                (before, after) => self.diff(&item, before, after),
            }
        }
        has_untagged_path(slot, &edits)
    }

    fn blocks(&mut self, slot: &Slot, before: &[Value], after: &[Value]) {
        let (mut edits, forcing) = (align(before, after), forcing_by_index(slot));
        let all_force = has_untagged_path(slot, &edits);
        // Nested blocks have no enclosing line, so the count of hidden ones comes last.
        edits.sort_by_key(|edit| (*edit == Edit::Equivalent, *edit == Edit::Same));
        for run in edits.chunk_by(|a, b| a == b) {
            let (old, new) = sides(run[0], before, after);
            let mark = match (old, new) {
                (None, None) => {
                    self.hidden_run(slot.depth, run, &format!("{}block", slot.label));
                    continue;
                }
                (None, _) => Mark::Add,
                (_, None) => Mark::Remove,
                _ => Mark::Change,
            };
            let [old, new] = [old, new].map(|side| side.unwrap_or(&Value::Null).attributes());
            let first = self.lines.len();
            let (label, tail) = (slot.label.clone(), slot.tail.clone());
            let block = Slot { depth: slot.depth, label, tail, forcing: forcing_of(&forcing, run[0]) };
            self.enclose(&block, mark, ["{", "}"], |writer| {
                if writer.attributes(&block, Shape::BLOCK, old, new) || all_force {
                    writer.note(first, FORCES);
                }
            });
        }
    }

    fn hidden_run(&mut self, depth: usize, run: &[Edit], noun: &str) {
        if run[0] == Edit::Same {
            self.hidden(depth, run.len(), &format!("unchanged {noun}"));
        } else {
            let what = count(run.len(), noun);
            self.line(Mark::Same, depth, format!("# ({what} hidden: only empty and null values differ)"));
        }
    }

    fn identifies_object(&self, value: &Value) -> bool {
        !value.is_blank()
            && !matches!(value, Value::Bool(false) | Value::Sensitive { .. })
            && literal::inline(value, self.secrets).is_some_and(|text| text.len() <= LONGEST_IDENTIFYING)
    }
}

/// Every attribute that either side has, or that a replace path names.
fn fields<'a>(slot: &Slot<'a>, shape: Shape, before: &'a Attributes<'a>, after: &'a Attributes<'a>) -> Vec<Field<'a>> {
    let keyed = slot.forcing.iter().filter_map(|path| match path.split_first() {
        Some((PathStep::Key(name), rest)) => Some((name.as_str(), rest)),
        _ => None,
    });
    let mut forcing = keyed.into_group_map();
    let names: BTreeSet<&str> = before.keys().chain(after.keys()).chain(forcing.keys().copied()).collect();
    let side = |of: &'a Attributes<'a>, name| of.get(name).filter(|value| !(shape.has_schema && value.is_null()));
    names
        .into_iter()
        .map(|name| Field {
            name,
            before: side(before, name),
            after: side(after, name),
            forcing: forcing.remove(name).unwrap_or_default(),
        })
        .collect()
}

/// The two sides of an edit; neither, if it is not shown.
fn sides<'a>(
    edit: Edit,
    before: &'a [Value<'a>],
    after: &'a [Value<'a>],
) -> (Option<&'a Value<'a>>, Option<&'a Value<'a>>) {
    match edit {
        Edit::Same | Edit::Equivalent => (None, None),
        Edit::Changed(from, to) => (before.get(from), after.get(to)),
        Edit::Removed(from) => (before.get(from), None),
        Edit::Added(to) => (None, after.get(to)),
    }
}

/// The index by which a replace path names the item of this edit.
fn index_of(edit: Edit) -> Option<usize> {
    match edit {
        Edit::Changed(_, at) | Edit::Removed(at) | Edit::Added(at) => Some(at),
        Edit::Same | Edit::Equivalent => None,
    }
}

fn first_index(path: &[PathStep]) -> Option<usize> {
    path.first()?.try_as_index_ref().copied()
}

/// The rest of each replace path, by the item that it leads into.
fn forcing_by_index<'a>(list: &Slot<'a>) -> HashMap<usize, Vec<&'a [PathStep]>> {
    list.forcing.iter().filter_map(|path| Some((first_index(path)?, &path[1..]))).into_group_map()
}

fn forcing_of<'a>(by_index: &HashMap<usize, Vec<&'a [PathStep]>>, edit: Edit) -> Vec<&'a [PathStep]> {
    index_of(edit).and_then(|index| by_index.get(&index)).cloned().unwrap_or_default()
}

/// Whether a replace path ends at the list, or leads to no item that is shown.
fn has_untagged_path(list: &Slot, edits: &[Edit]) -> bool {
    let shown: HashSet<usize> = edits.iter().copied().filter_map(index_of).collect();
    list.forcing.iter().any(|path| first_index(path).is_none_or(|index| !shown.contains(&index)))
}
