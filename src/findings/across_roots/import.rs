//! The taker's half of the fix: `import` blocks, tried with one id after another.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::import_ids::are_one;
use crate::findings::changes::object_changes;
use crate::findings::moves::MOST_MOVES;
use crate::findings::patch::Patch;
use crate::findings::shared_fix::source_of;
use crate::findings::{Evidence, Prover, Source, harm};
use crate::model::{FileEdit, Fix, Handover, Obstacle, Prose};
use crate::plan::{Action, Address, Change, Diagnostic, Plan, quoted};

/// An object, and the position of the id that is being tried for it.
type Attempt<'a> = (&'a Handover, usize);

/// A doubtful object that cannot be imported is left out, and added to `refuted`.
pub fn import(
    evidence: &Evidence,
    objects: &[Handover],
    refuted: &mut BTreeSet<String>,
    prover: &mut Prover,
) -> Result<Fix, Obstacle> {
    let source = source_of(evidence)?;
    let mut attempts: Vec<Attempt> = objects.iter().map(|object| (object, 0)).collect();
    loop {
        for (object, tried) in attempts.extract_if(.., |(object, at)| *at >= object.import_ids.len()) {
            match tried {
                _ if object.is_in_doubt => drop(refuted.insert(object.to.clone())),
                0 => return Err(Obstacle::SecretId(object.shown.0.clone())),
                _ => return Err(Obstacle::NotImported(object.shown.1.clone(), prover.last_error())),
            }
        }
        let edits = write(source, &attempts).ok_or(Obstacle::Unwritable)?;
        let plan = prover.plan(&edits, true);
        let failed = failures(&attempts, plan.as_ref(), &prover.errors);
        if let Some(fixed) = plan.filter(|plan| !plan.errored && failed.is_empty()) {
            let imported = attempts.iter().map(|(object, _)| object.to.as_str()).collect();
            harm::check(evidence.plan.as_ref(), &fixed, [&HashSet::new(), &imported], &prover.secrets)?;
            return Ok(prover.fix(edits, Prose::default(), &fixed));
        }
        if failed.is_empty() || !prover.has_trials_left() {
            return Err(Obstacle::FixFails(prover.last_error()));
        }
        for (position, is_final) in failed {
            let (object, at) = &mut attempts[position];
            *at = if is_final { object.import_ids.len() } else { *at + 1 };
        }
    }
}

/// The positions of the attempts that failed, each with whether another id would be of no use.
fn failures(attempts: &[Attempt], plan: Option<&Plan>, errors: &[Diagnostic]) -> Vec<(usize, bool)> {
    let changes: HashMap<&str, &Change> =
        plan.into_iter().flat_map(object_changes).map(|change| (change.address.as_str(), change)).collect();
    let (mut failed, mut missing) = (Vec::new(), Vec::new());
    for (position, (object, _)) in attempts.iter().enumerate() {
        let Some(change) = changes.get(object.to.as_str()).filter(|change| change.import_id.is_some()) else {
            missing.push(position);
            continue;
        };
        // A name may belong to another object in the taker's account.
        let found = change.values().before;
        let known = |name: &str| Some(object.identity.iter().find(|(own, _)| own == name)?.1.as_str());
        let is_it = are_one(known, |name| Some(found.get(name).unmarked().try_as_string_ref()?.as_ref()));
        if !is_it.unwrap_or(object.identity.is_empty()) {
            failed.push((position, false));
        } else if !matches!(change.action, Action::NoOp | Action::Update) {
            failed.push((position, true));
        }
    }
    // What depends on a failed import is missing too, through no fault of its id.
    let text: String = errors.iter().flat_map(|error| [&*error.summary, " ", &*error.detail, " "]).collect();
    let words: HashSet<&str> = text.split([' ', '\n', '"', '(', ')', ',']).collect();
    let is_named = |position: &&usize| {
        let (object, at) = attempts[**position];
        words.contains(&*object.import_ids[at]) || text.contains(&format!("{:?}", object.to))
    };
    let named: Vec<usize> = missing.iter().filter(is_named).copied().collect();
    let blamed = if named.is_empty() && failed.is_empty() && plan.is_some() { missing } else { named };
    failed.extend(blamed.into_iter().map(|position| (position, false)));
    failed
}

/// Only a root module may have `import` blocks. Each goes after the resource or module call that it is about.
fn write(source: &Source, attempts: &[Attempt]) -> Option<Vec<FileEdit>> {
    let root = source.module(&[]).filter(|_| attempts.len() <= MOST_MOVES)?;
    let mut patch = Patch::new(source);
    for (object, at) in attempts {
        let text = format!("import {{\n  to = {}\n  id = {}\n}}\n", object.to, quoted(&object.import_ids[*at]));
        match root.block(Address::parse(&object.to).segments[0].name).filter(|(file, _)| root.owns(file)) {
            Some((file, block)) => patch.splice(file, [file.add_after(block, &text)]),
            None => patch.append(&root.path("imports.tf"), &text),
        }
    }
    patch.finish()
}
