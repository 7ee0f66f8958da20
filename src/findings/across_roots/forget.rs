//! The giver's half of the fix: `removed` blocks for what the takers import.

use std::collections::{BTreeSet, HashSet};

use crate::findings::shared_fix::{edited, source_of};
use crate::findings::{Evidence, Prover, harm, removals};
use crate::model::{FileEdit, Fix, Obstacle, Prose};
use crate::plan::{Address, block_address};

/// `edits` are the project's own imports, if it takes objects too. The fix has only what is added to them.
pub fn forget(
    evidence: &Evidence,
    edits: &[FileEdit],
    addresses: &[String],
    prover: &mut Prover,
) -> Result<Fix, Obstacle> {
    if evidence.operation.destroy {
        return Err(Obstacle::DestroyPlan);
    }
    let plan = evidence.successful_plan().ok_or(Obstacle::PlanFails(None))?;
    let source = edited(source_of(evidence)?, edits, prover)?;
    let objects: BTreeSet<&String> = addresses.iter().collect();
    let blocks: BTreeSet<String> = addresses.iter().map(|address| block_address(address)).collect();
    // A `removed` block takes no instance key, so it would also forget the instances that nobody imports.
    let others = plan.objects.iter().filter(|object| !objects.contains(&object.address));
    let with_others = others.map(|object| block_address(&object.address)).find(|block| blocks.contains(block));
    let is_declared = |block: &&String| {
        let address = Address::parse(block);
        source.block(&address, address.last()).is_some()
    };
    if let Some(block) = with_others.as_ref().or(blocks.iter().find(is_declared)) {
        return Err(Obstacle::PartOfBlock(prover.secrets.redact(block)));
    }
    let (added, fixed) = removals::prove(evidence, (&source, edits), &objects, prover)
        .ok_or_else(|| Obstacle::FixFails(prover.last_error()))?;
    let imports = fixed.changes.iter().filter(|change| change.import_id.is_some());
    let imported = imports.map(|change| change.address.as_str()).collect();
    harm::check(Some(plan), &fixed, [&HashSet::new(), &imported], &prover.secrets)?;
    Ok(prover.fix(added, Prose::default(), &fixed))
}
