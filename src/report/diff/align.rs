//! Decides which item of the old list became which item of the new one.
//!
//! Plan JSON does not tell a set from a list. It does list a set's members in a fixed order, so an
//! alignment that keeps the order suits both.

use std::ops::Range;

use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::plan::Value;

/// How far ahead an edited item is looked for. It keeps long lists linear.
const LOOKAHEAD: usize = 16;

/// Indexes into the old and the new list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edit {
    Same,
    /// They differ only in that one has null where the other has an empty value.
    Equivalent,
    Changed(usize, usize),
    Removed(usize),
    Added(usize),
}

pub fn align(old: &[Value], new: &[Value]) -> Vec<Edit> {
    let [old_compared, new_compared] = [old, new].map(|items| Vec::from_iter(items.iter().map(Value::without_blanks)));
    // If blanks are all that differs, they are what the reader needs to see.
    let show_blanks = old_compared == new_compared;
    let mut edits = Vec::new();
    for op in capture_diff_slices(Algorithm::Myers, &old_compared, &new_compared) {
        match op.as_tag_tuple() {
            (DiffTag::Equal, removed, added) => {
                edits.extend(removed.zip(added).map(|(from, to)| match (old[from] == new[to], show_blanks) {
                    (true, _) => Edit::Same,
                    (false, true) => Edit::Changed(from, to),
                    (false, false) => Edit::Equivalent,
                }))
            }
            (_, removed, added) => pair_up(&old_compared, &new_compared, removed, added, &mut edits),
        }
    }
    edits
}

/// Within one run of differences, tells edited items from those that were removed and added.
fn pair_up(old: &[Value], new: &[Value], removed: Range<usize>, mut added: Range<usize>, edits: &mut Vec<Edit>) {
    for from in removed.clone() {
        let later_items = || (from + 1..removed.end).take(LOOKAHEAD);
        let best = added
            .clone()
            .take(LOOKAHEAD)
            .filter_map(|to| Some((similarity(&old[from], &new[to])?, to)))
            .max_by_key(|&(score, to)| (score, std::cmp::Reverse(to)))
            .filter(|&(score, to)| later_items().all(|later| similarity(&old[later], &new[to]) <= Some(score)));
        let is_only_block = old.len() == 1 && new.len() == 1 && are_objects(&old[0], &new[0]);
        match best.map(|(_, to)| to).or(is_only_block.then_some(0)) {
            Some(to) => {
                edits.extend((added.start..to).map(Edit::Added));
                edits.push(Edit::Changed(from, to));
                added.start = to + 1;
            }
            None => edits.push(Edit::Removed(from)),
        }
    }
    edits.extend(added.map(Edit::Added));
}

/// How many attributes two objects share, or `None` if they are not the same thing.
fn similarity(old: &Value, new: &Value) -> Option<usize> {
    if matches!((old, new), (Value::Sensitive { .. }, Value::Sensitive { .. })) {
        return Some(0);
    }
    let shared = old.attributes().iter().filter(|(name, value)| new.get(name) == *value).count();
    let size = old.attributes().len().max(new.attributes().len());
    match (old.get("name"), new.get("name")) {
        (Value::String(old), Value::String(new)) => (old == new).then_some(size + shared),
        _ => (shared > 0 && shared * 2 >= size).then_some(shared),
    }
}

fn are_objects(old: &Value, new: &Value) -> bool {
    matches!((old, new), (Value::Object(_), Value::Object(_)))
}
