//! Writes `moved` blocks next to the blocks that they are about.

use std::collections::{HashMap, HashSet};

use super::changes::{destroys_less, with_action};
use super::patch::Patch;
use super::source::Module;
use crate::model::FileEdit;
use crate::plan::{Action, Address, Plan};

/// Nobody could review a longer patch.
pub const MOST_MOVES: usize = 2_000;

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
            place(&block, to.segments[depth].name, is_plain, &module, &mut patch);
        }
    }
    patch.finish()
}

/// The moves that the root module has no block for yet. The error is an address for which it has another move, since
/// the engine allows only one from each address, and one to each.
pub fn missing(moves: Vec<Move>, root: &Module) -> Result<Vec<Move>, String> {
    let written = root.blocks("moved").filter_map(|(file, block)| {
        let [from, to] = ["from", "to"].map(|name| block.attribute(name).map(|it| file.at(&it.value.span)));
        from.zip(to)
    });
    let written: HashMap<&str, &str> = written.collect();
    let taken: HashSet<&str> = written.values().copied().collect();
    let mut missing = Vec::new();
    for one in moves {
        match written.get(one.from.as_str()) {
            Some(to) if *to == one.to => {}
            None if !taken.contains(one.to.as_str()) => missing.push(one),
            _ => return Err(one.from),
        }
    }
    Ok(missing)
}

fn place(text: &str, beside: &str, serves_all: bool, module: &Module, patch: &mut Patch) {
    match module.block(beside).filter(|(file, _)| module.owns(file) || (serves_all && file.is_editable())) {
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
