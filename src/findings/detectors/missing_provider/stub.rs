//! Restores removed `provider` blocks from the source before the change, with the variables, locals and data sources
//! that they refer to.
//!
//! A removed module comes back as a *stub*, a module that holds only those. It gets a new directory, since the old one
//! may be gone or may still have other callers.

use std::collections::{BTreeMap, BTreeSet};

use crate::findings::Source;
use crate::findings::hcl::{Attribute, File, Span, attribute_lines};
use crate::findings::patch::Patch;
use crate::findings::source::Module;
use crate::model::FileEdit;
use crate::paths;
use crate::plan::quoted;

/// The comment above each block that a fix restores. It is committed to users' repositories and searched for later, so
/// it must not change.
pub const MARK: &str = "# Kept only until the objects that it made are destroyed.";

/// What has to be restored in one module.
#[derive(Default)]
struct Needs {
    /// Blocks as text, by address.
    blocks: BTreeMap<String, String>,
    /// The calls to stubs, by address, each with the variables that it must set.
    calls: BTreeMap<String, BTreeSet<String>>,
}

/// `places` are the calls that lead to each module whose provider is missing.
pub fn edits(source: &Source, before: &Source, places: &BTreeSet<Vec<&str>>) -> Option<Vec<FileEdit>> {
    let mut pending: BTreeMap<Vec<&str>, Needs> =
        places.iter().map(|calls| (calls.clone(), Needs::default())).collect();
    let mut patch = Patch::new(source);
    // A module sorts after its caller, so it is handled first and can add its variables to the caller's needs.
    while let Some((calls, mut needs)) = pending.pop_last() {
        let (old, current) = (before.module(&calls)?, source.module(&calls));
        let dir = directory(source, &calls)?;
        let mut restorer = Restorer { old: &old, current: current.as_ref(), blocks: &mut needs.blocks };
        if places.contains(&calls) || current.is_none() {
            old.blocks("provider").try_for_each(|(_, provider)| restorer.restore(&provider.address()))?;
        }
        let mut stub_calls = Vec::new();
        for (call, variables) in &needs.calls {
            let stub = directory(source, &[calls.as_slice(), &[call]].concat())?;
            stub_calls.push(restorer.call(call, variables, &paths::from(&dir, &stub))?);
        }
        let old_file = |address: &str| old.block(address).and_then(|(file, _)| source.file(&file.path));
        let first = needs.calls.keys().chain(needs.blocks.keys()).find_map(|address| old_file(address));
        let path = match (&current, first.filter(|file| file.is_editable())) {
            (Some(_), Some(file)) => file.path.clone(),
            (Some(_), None) => format!("{}stubs.tf", paths::prefix(&dir)),
            (None, _) => format!("{dir}/main.tf"),
        };
        if current.is_none() {
            let requirements = old.blocks("terraform").filter(|(file, _)| file.is_editable());
            requirements.for_each(|(file, block)| patch.append(&path, file.at(&block.span)));
            let (call, callers) = calls.split_last()?;
            let variables = needs.blocks.keys().filter_map(|address| address.strip_prefix("var."));
            pending
                .entry(callers.to_vec())
                .or_default()
                .calls
                .insert((*call).to_owned(), variables.map(str::to_owned).collect());
        }
        needs.blocks.values().chain(&stub_calls).for_each(|text| patch.append(&path, text));
    }
    patch.finish()
}

/// Where the module at these calls is, or where its stub goes.
fn directory(source: &Source, calls: &[&str]) -> Option<String> {
    let (depth, nearest) = (0..=calls.len()).rev().find_map(|depth| Some((depth, source.module(&calls[..depth])?)))?;
    let names: Vec<_> = calls[depth..].iter().map(|call| call.trim_start_matches("module.")).collect();
    Some(if names.is_empty() { nearest.dir } else { nearest.path(&format!("stubs/{}", names.join("/"))) })
}

struct Restorer<'a> {
    old: &'a Module<'a>,
    /// `None` for a stub.
    current: Option<&'a Module<'a>>,
    blocks: &'a mut BTreeMap<String, String>,
}

impl Restorer<'_> {
    /// Restores a block or local value, and whatever it refers to. `None` if that includes a resource or a module,
    /// which would then never be destroyed.
    fn restore(&mut self, address: &str) -> Option<()> {
        let local = address.strip_prefix("local.");
        let is_there = self.current.is_some_and(|module| match local {
            Some(name) => module.local(name).is_some(),
            None => module.block(address).is_some(),
        });
        if is_there || self.blocks.contains_key(address) {
            return Some(());
        }
        if let Some((file, attribute)) = local.and_then(|name| self.old.local(name)) {
            self.blocks.insert(address.to_owned(), format!("locals {{\n  {}\n}}", text(file, &attribute.span)?));
            return self.restore_inputs([attribute]);
        }
        // An address with no definition is built in, such as `path.module`, or is a loop variable.
        let Some((file, block)) = self.old.block(address) else { return Some(()) };
        let mark = match block.kind.as_str() {
            "resource" | "module" => return None,
            "provider" => format!("{MARK}\n"),
            _ => String::new(),
        };
        self.blocks.insert(address.to_owned(), mark + text(file, &block.span)?);
        self.restore_inputs(block.all_attributes())
    }

    fn restore_inputs<'b>(&mut self, attributes: impl IntoIterator<Item = &'b Attribute>) -> Option<()> {
        attributes
            .into_iter()
            .flat_map(|attribute| attribute.value.references())
            .try_for_each(|address| self.restore(&address))
    }

    /// The old call, pointed at the stub, with only the arguments that the stub has.
    fn call(&mut self, address: &str, variables: &BTreeSet<String>, stub: &str) -> Option<String> {
        let (file, call) = self.old.block(address)?;
        let needed: Vec<&Attribute> =
            call.attributes.iter().filter(|one| variables.contains(&one.name) || one.name == "providers").collect();
        self.restore_inputs(needed.iter().copied())?;
        let place = quoted(&format!("./{stub}"));
        let mut arguments = vec![("source", place.as_str())];
        for attribute in needed {
            arguments.push((&attribute.name, text(file, &attribute.value.span)?));
        }
        Some(format!("{MARK}\nmodule {} {{\n{}}}", quoted(call.labels.first()?), attribute_lines(&arguments)))
    }
}

fn text<'f>(file: &'f File, span: &Span) -> Option<&'f str> {
    file.is_editable().then(|| file.at(span))
}
