//! The first step of the fix: edits that set `create_before_destroy`, and undo whatever deletes the objects.

use std::collections::{BTreeSet, HashSet};

use super::uses::Use;
use crate::findings::Source;
use crate::findings::hcl::{Attribute, Block, Expr, File, Splice, spliced};
use crate::findings::patch::Patch;
use crate::model::FileEdit;
use crate::plan::Address;

pub const FLAG: &str = "create_before_destroy";

pub struct FirstStep {
    pub edits: Vec<FileEdit>,
    /// The edits that simulate the second step: the flags are set, and the removal stays.
    pub flags_alone: Vec<FileEdit>,
    /// The addresses of the blocks that get the flag.
    pub flagged: BTreeSet<String>,
}

pub fn edits(source: &Source, before: &Source, uses: &[Use]) -> Option<FirstStep> {
    let mut undo = Undo { source, before, patch: Patch::new(source), seen: HashSet::new() };
    let (mut flags_alone, mut flagged) = (Patch::new(source), BTreeSet::new());
    for Use { user, deleted } in uses {
        let (user, deleted) = (Address::parse(&user.address), Address::parse(&deleted.address));
        for segment in 0..deleted.segments.len() {
            undo.repetition(&deleted.calls(segment), deleted.segments[segment].name);
        }
        if before.block(&deleted, deleted.last()).is_some() && source.block(&deleted, deleted.last()).is_none() {
            if flagged.insert(deleted.block()) {
                undo.deletion(&deleted)?;
            }
            continue;
        }
        // A downloaded module cannot be edited, but the engine passes a flag on to dependencies.
        let (address, (file, block)) =
            [&deleted, &user].into_iter().find_map(|one| Some((one, source.block(one, one.last())?)))?;
        if flagged.insert(address.block()) {
            undo.patch.splice(file, flag(file, block));
            flags_alone.splice(file, flag(file, block));
        }
    }
    Some(FirstStep { edits: undo.patch.finish()?, flags_alone: flags_alone.finish().unwrap_or_default(), flagged })
}

fn flag(file: &File, resource: &Block) -> Vec<Splice> {
    let Some(lifecycle) = resource.nested("lifecycle") else {
        return file.extend(resource, &format!("lifecycle {{\n  {FLAG} = true\n}}"));
    };
    match lifecycle.attribute(FLAG) {
        Some(flag) => vec![(flag.value.span.clone(), "true".to_owned())],
        None => file.extend(lifecycle, &format!("{FLAG} = true")),
    }
}

/// Follows a `count` or `for_each` through locals and variables, and restores the old text of each expression.
struct Undo<'a> {
    source: &'a Source,
    before: &'a Source,
    patch: Patch<'a>,
    /// The addresses that have been followed.
    seen: HashSet<String>,
}

type Written<'a> = Option<(&'a File, &'a Attribute)>;

impl<'a> Undo<'a> {
    /// Puts a deleted resource back, with the flag.
    fn deletion(&mut self, address: &Address) -> Option<()> {
        let (file, block) = self.before.block(address, address.last()).filter(|(file, _)| file.is_editable())?;
        self.source.module_of(address)?;
        self.patch.append(&file.path, &spliced(&file.text, block.span.clone(), flag(file, block))?);
        Some(())
    }

    fn repetition(&mut self, calls: &[&str], address: &str) {
        if !self.seen.insert(format!("{} {address}", calls.join("."))) {
            return;
        }
        let [now, old] = [self.source, self.before].map(|source| source.module(calls)?.block(address));
        for name in ["count", "for_each"] {
            let written =
                [now, old].map(|placed| placed.and_then(|(file, block)| Some((file, block.attribute(name)?))));
            self.attribute(calls, written);
        }
        // Lists that are read by the same index have been shortened too.
        let is_position = |index: &Expr| index.is("count.index") || index.is("each.key") || index.is("each.value");
        for expr in now.into_iter().flat_map(|(_, block)| block.all_expressions()) {
            if expr.indexes().any(is_position) {
                self.inputs(calls, expr);
            }
        }
    }

    /// Restores one attribute, given where it is written now and where it was before the change.
    fn attribute(&mut self, calls: &[&str], [now, old]: [Written<'a>; 2]) {
        match (now, old) {
            (Some((file, now)), Some((old_file, old))) => {
                if file.at(&now.value.span) != old_file.at(&old.value.span) {
                    self.patch.splice(file, [(now.value.span.clone(), old_file.at(&old.value.span).to_owned())]);
                }
                self.inputs(calls, &old.value);
            }
            (Some((file, now)), None) => self.patch.splice(file, [file.remove(&now.span)]),
            (None, Some((_, old))) => self.inputs(calls, &old.value),
            (None, None) => {}
        }
    }

    fn inputs(&mut self, calls: &[&str], expr: &Expr) {
        for address in expr.references() {
            let is_value = address.starts_with("local.") || address.starts_with("var.");
            if !is_value {
                self.repetition(calls, &address);
            } else if self.seen.insert(format!("{} {address}", calls.join("."))) {
                self.value(calls, &address);
            }
        }
    }

    /// Restores a local value, or a variable wherever it is set: its default, the module call or a `.tfvars` file.
    fn value(&mut self, calls: &[&str], address: &str) {
        let sources = [self.source, self.before];
        let name = address.split_once('.').map_or(address, |(_, name)| name);
        let in_block = |calls: &[&str], block: &str, attribute: &str| {
            sources.map(|source| {
                let (file, block) = source.module(calls)?.block(block)?;
                Some((file, block.attribute(attribute)?))
            })
        };
        if address.starts_with("local.") {
            return self.attribute(calls, sources.map(|source| source.module(calls)?.local(name)));
        }
        self.attribute(calls, in_block(calls, address, "default"));
        if let Some((call, callers)) = calls.split_last() {
            return self.attribute(callers, in_block(callers, call, name));
        }
        for file in self.source.variable_files() {
            let files = [Some(file), self.before.file(&file.path)];
            self.attribute(calls, files.map(|file| Some((file?, file?.body().attribute(name)?))));
        }
    }
}
