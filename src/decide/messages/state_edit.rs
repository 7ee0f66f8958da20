//! What furrow says of `import`, `state mv` and `state rm`.

use itertools::{Itertools, chain};

use super::text::{bullets, errors, paragraphs};
use crate::model::{Effect, ObjectChange, Run, StateEdit};
use crate::plan::Counts;
use crate::report::markdown::code;

/// The command as inline code, without its selector.
pub fn typed(edit: &StateEdit) -> String {
    code(&chain!(edit.verb().iter().copied(), edit.operands()).join(" "))
}

fn line(object: &ObjectChange) -> String {
    let address = code(&object.address);
    match &object.moved_from {
        Some(from) => format!("moves {} to {address}", code(from)),
        None if object.effect == Effect::Forget => format!("forgets {address}, which goes on existing"),
        None => format!("imports {address}"),
    }
}

/// What a trial did to the copy, and what the next plan would then do.
pub fn tried(plan: &Run) -> Option<String> {
    let (edit, objects) = (plan.as_plan()?.edit.as_ref()?, &plan.plan_result()?.tried_edit.as_ref()?.objects);
    let lines = bullets(objects, line);
    let effect =
        if objects.is_empty() { "It changes no managed object." } else { "Applying it changes only the state:" };
    let counts = plan.changes()?.counts;
    let next = match counts.is_empty() {
        true => "The plan that would follow has **no changes**.".to_owned(),
        false => format!("The plan that would follow has **{}**, and is not applied with it.", all_of(counts)),
    };
    Some(paragraphs([format!("{} was tried on a copy of the state. {effect}", typed(edit)), lines, next]))
}

/// A headline leaves the rest out if anything is destroyed.
fn all_of(counts: Counts) -> String {
    let rest = Counts { replace: 0, delete: 0, unknown: 0, ..counts };
    chain!([counts.headline()], (counts.is_destructive() && !rest.is_empty()).then(|| rest.headline())).join(", ")
}

pub fn failed(trial: &Run) -> String {
    let edit = trial.as_plan().and_then(|plan| plan.edit.as_ref()).map(typed).unwrap_or_default();
    let heading = format!(
        "**Nothing was changed:** on a copy of the state of {}, {edit} or the plan after it failed.",
        code(&trial.project)
    );
    paragraphs([heading, errors(trial)])
}
