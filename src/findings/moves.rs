//! Writes `moved` blocks next to the blocks that they are about.

use std::collections::HashSet;

use super::changes::{destroys_less, with_action};
use super::patch::Patch;
use super::source::Module;
use crate::model::FileEdit;
use crate::plan::{Action, Address, Plan};

/// Nobody could review a longer patch.
const MOST_MOVES: usize = 2_000;

/// Both addresses are relative to the root module.
#[derive(Clone, PartialEq, Eq)]
pub struct Move {
    pub from: String,
    pub to: String,
}

/// Adds the `moved` blocks to the patch, and finishes it.
///
/// A move without keys inside one local module is written in that module, where it serves every caller. A move with a
/// key holds for this state only, so it is written in the root module.
pub fn write(moves: &[Move], comment: &str, mut patch: Patch) -> Option<Vec<FileEdit>> {
    if moves.len() > MOST_MOVES {
        return None;
    }
    let mut written = HashSet::new();
    for Move { from, to } in moves {
        let (from, to) = (Address::parse(from), Address::parse(to));
        let is_shared = |segment: &usize| from.before(*segment) == to.before(*segment);
        let depth = (0..=from.last().min(to.last())).take_while(is_shared).last().unwrap_or(0);
        let is_plain =
            [&from, &to].iter().all(|address| address.segments[depth..].iter().all(|segment| segment.key.is_empty()));
        let (depth, module) = match patch.source.module(&to.calls(depth)).filter(|_| is_plain) {
            Some(module) => (depth, module),
            None => (0, patch.source.module(&[])?),
        };
        let [old, new] = [&from, &to].map(|address| &address.text[address.before(depth).len()..]);
        if written.insert((module.dir.clone(), old)) {
            let block = format!("{comment}moved {{\n  from = {old}\n  to   = {new}\n}}\n");
            place(&block, to.segments[depth].name, &module, &mut patch);
        }
    }
    patch.finish()
}

fn place(text: &str, beside: &str, module: &Module, patch: &mut Patch) {
    match module.block(beside).filter(|(file, _)| file.is_editable()) {
        Some((file, block)) => patch.splice(file, [file.add_after(block, text)]),
        None => patch.append(&module.path("moved.tf"), text),
    }
}

/// Whether `fixed` creates and destroys less than `now`, and deletes nothing that it moved.
pub fn destroy_and_create_less(now: &Plan, fixed: &Plan) -> bool {
    let moved_and_deleted =
        |plan: &Plan| with_action(plan, Action::Delete).filter(|change| change.previous_address.is_some()).count();
    destroys_less(now, fixed)
        && fixed.counts().create < now.counts().create
        && moved_and_deleted(fixed) <= moved_and_deleted(now)
}
