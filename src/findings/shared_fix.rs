//! One project's share in a fix that was made for another, and that edits files which both read.

use std::collections::HashSet;

use super::detectors::index_shift;
use super::patch::Patch;
use super::{Evidence, Prover, Source, harm, moves};
use crate::model::{FileEdit, Fix, Obstacle, Prose, Rekey};
use crate::plan::Plan;

/// Adds `own` and this state's moves to `edits`, and plans the result. The fix has only what was added.
pub fn follow(
    evidence: &Evidence,
    [edits, own]: [&[FileEdit]; 2],
    rekeys: &[Rekey],
    prover: &mut Prover,
) -> Result<Fix, Obstacle> {
    let plan_fails = Obstacle::PlanFails(prover.summary_of(&evidence.diagnostics));
    let (source, so_far) = (source_of(evidence)?, FileEdit::chain(edits, own));
    let edited = edited(source, &so_far, prover)?;
    let (moves, removed) = match (&evidence.plan, rekeys) {
        (_, []) => Default::default(),
        (Some(plan), _) => index_shift::follow(plan, source, rekeys, prover)?,
        (None, _) => return Err(plan_fails),
    };
    let moves = moves::missing(moves, &edited.module(&[]).ok_or(Obstacle::Unwritable)?)
        .map_err(|address| Obstacle::OtherMove(prover.secrets.redact(&address)))?;
    let written = match moves.is_empty() {
        true => Vec::new(),
        false => moves::write(&moves, "", Patch::new(&edited)).ok_or(Obstacle::Unwritable)?,
    };
    let removed: HashSet<&str> = removed.iter().map(String::as_str).collect();
    let checked = plan_with(&FileEdit::chain(&so_far, &written), prover).and_then(|fixed| {
        harm::check(evidence.plan.as_ref(), &fixed, [&removed, &HashSet::new()], &prover.secrets).map(|()| fixed)
    });
    // Without a plan to compare with, the fix cannot be blamed.
    let fixed = checked.map_err(|obstacle| if evidence.successful_plan().is_some() { obstacle } else { plan_fails })?;
    Ok(prover.fix(FileEdit::chain(own, &written), Prose::default(), &fixed))
}

/// Only plans. The caller compares the counts with those that it has.
pub fn confirm(evidence: &Evidence, edits: &[FileEdit], prover: &mut Prover) -> Result<Fix, Obstacle> {
    edited(source_of(evidence)?, edits, prover)?;
    let fixed = plan_with(edits, prover)?;
    Ok(prover.fix(Vec::new(), Prose::default(), &fixed))
}

pub fn source_of(evidence: &Evidence) -> Result<&Source, Obstacle> {
    evidence.source.as_ref().ok_or(Obstacle::Unwritable)
}

pub fn edited(source: &Source, edits: &[FileEdit], prover: &Prover) -> Result<Source, Obstacle> {
    source.edited(edits).map_err(|path| Obstacle::OtherVersion(prover.secrets.redact(path)))
}

fn plan_with(edits: &[FileEdit], prover: &mut Prover) -> Result<Plan, Obstacle> {
    prover.plan(edits, true).filter(|plan| !plan.errored).ok_or_else(|| Obstacle::FixFails(prover.last_error()))
}
