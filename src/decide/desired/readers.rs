//! The projects that take another's outputs, and must be planned again once those have changed.

use super::inputs;
use crate::decide::facts::ProjectTree;
use crate::decide::pass_state::PassState;
use crate::model::{LocatedProject, Run};

/// The standing projects that take an output which this plan changes.
pub fn readers_of<'a>(pass: &'a PassState, plan: &Run) -> Vec<&'a str> {
    let outputs = plan.changed_outputs();
    let tree = pass.facts.current_tree().filter(|_| !outputs.is_empty());
    let Some((tree, (upstream, _))) = tree.and_then(|tree| Some((tree, tree.at(&plan.state_id)?))) else {
        return Vec::new();
    };
    let readers = tree.located.iter().filter(|reader| follows_upstream(reader));
    readers.filter(|it| it.takes_any(&upstream.entry.name, &outputs)).map(|it| it.entry.name.as_str()).collect()
}

/// An upstream project that this subject has applied, if that may have changed a standing project's `inputs`.
pub fn with_new_inputs<'a>(pass: &PassState, tree: &ProjectTree, located: &'a LocatedProject) -> Option<&'a str> {
    let upstream = inputs::applied_upstream(pass, tree, located).filter(|_| follows_upstream(located))?;
    let applied = pass.environments.get(located.state_id()?).and_then(|environment| environment.source.as_ref());
    let is_as_applied = |values| applied.is_some_and(|source| source.inputs == values);
    (!inputs::resolve(pass, tree, located, None).is_ok_and(is_as_applied)).then_some(upstream)
}

/// The upstream projects in whose states this subject has changed an output that a standing project reads.
pub fn with_new_outputs<'a>(
    pass: &'a PassState,
    tree: &'a ProjectTree,
    located: &'a LocatedProject,
) -> impl Iterator<Item = &'a LocatedProject> {
    let upstream = located.reads.iter().filter(|_| follows_upstream(located)).filter_map(|name| tree.named(name));
    upstream.filter(|upstream| {
        let changed = upstream.state_id().and_then(|state_id| pass.subject_state.changed_outputs.get(state_id));
        changed.is_some_and(|outputs| located.reads_any(&upstream.entry.name, outputs))
    })
}

/// Whether this subject has applied a reader, or found it to have no changes, since it last applied `upstream`.
pub fn has_caught_up(pass: &PassState, reader: &LocatedProject, upstream: &LocatedProject) -> bool {
    let Some((own, upstream)) = reader.state_id().zip(upstream.state_id()) else { return false };
    let applied_at = pass.last_apply(upstream).and_then(|apply| Some(apply.outcome.as_ref()?.finished_at));
    pass.runs_on(own).filter(|run| Some(run.created_at) >= applied_at && run.succeeded()).any(|run| {
        run.operation.planned().is_some_and(|planned| planned.covers_all())
            && (run.as_apply().is_some() || run.changes().is_some_and(|changes| changes.empty))
    })
}

/// A preview is planned only if its pull request changes it, and a parked project not at all.
fn follows_upstream(located: &LocatedProject) -> bool {
    !located.entry.ephemeral && !located.entry.destroy
}
