//! Writes and proves `removed` blocks, which make a project forget objects without destroying them.

use std::collections::BTreeSet;

use super::changes::object_changes;
use super::patch::Patch;
use super::{Evidence, Prover, Source};
use crate::model::{Engine, FileEdit};
use crate::plan::{Action, Address, Plan, block_address};

const KEEPS: &str = "\n  lifecycle {\n    destroy = false\n  }\n";

/// The edits that forget the blocks of these objects, and the plan that shows it. `source` has the `earlier` edits.
pub fn prove(
    evidence: &Evidence,
    (source, earlier): (&Source, &[FileEdit]),
    objects: &BTreeSet<&String>,
    prover: &mut Prover,
) -> Option<(Vec<FileEdit>, Plan)> {
    let blocks: BTreeSet<String> = objects.iter().map(|address| block_address(address)).collect();
    let mut attempt = |lifecycle: &str| {
        let edits = write(source, evidence.before.as_ref(), &blocks, lifecycle)?;
        let fixed = prover.plan(&FileEdit::chain(earlier, &edits), true).filter(|plan| !plan.errored)?;
        let forgotten = object_changes(&fixed).filter(|one| one.action == Action::Forget);
        (forgotten.filter(|one| objects.contains(&one.address)).count() == objects.len()).then_some((edits, fixed))
    };
    // An older OpenTofu refuses `lifecycle` here, and always forgets. Without it Terraform would destroy.
    attempt(KEEPS).or_else(|| (evidence.engine == Engine::Tofu).then(|| attempt("")).flatten())
}

/// Each goes in the root's file that had the block or its module call, if that file is still there.
fn write(
    source: &Source,
    before: Option<&Source>,
    blocks: &BTreeSet<String>,
    lifecycle: &str,
) -> Option<Vec<FileEdit>> {
    let root = source.module(&[])?;
    let mut patch = Patch::new(source);
    for block in blocks {
        let old_place = before.and_then(|before| source.file(&before.block(&Address::parse(block), 0)?.0.path));
        let path =
            old_place.filter(|file| root.owns(file)).map_or_else(|| root.path("removed.tf"), |file| file.path.clone());
        patch.append(&path, &format!("removed {{\n  from = {block}\n{lifecycle}}}\n"));
    }
    patch.finish()
}
