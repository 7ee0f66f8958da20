//! A dependant's `inputs`: the outputs that its upstream projects have now.
//!
//! Each subject reads them from the state with a run of its own, so an upstream project need never
//! have been applied by furrow, and no record holds a sensitive output.

use std::collections::{BTreeMap, BTreeSet};

use super::note::{Fault, unusable_state};
use crate::decide::facts::ProjectTree;
use crate::decide::lifecycle::Environment;
use crate::decide::pass_state::PassState;
use crate::model::{
    Checkout, LocateError, LocatedProject, Operation, OperationResult, OutputRef, OutputValue, Run, RunSource, StateId,
};

pub type Values = BTreeMap<String, OutputValue>;

/// Why a project's `inputs` have no values yet.
pub enum MissingInput {
    /// These upstream states must be read first. Those that are already being read are left out.
    Unread(Vec<Reading>),
    Awaited(Awaited),
    Fault(Fault),
}

pub struct Reading {
    pub located: LocatedProject,
    pub source: RunSource,
    pub checkout: Checkout,
    pub outputs: BTreeSet<String>,
}

/// An output that does not exist yet.
pub struct Awaited {
    pub output: OutputRef,
    /// The upstream state and the names of the outputs that it does have, unless it is empty.
    pub existing: Option<(StateId, Vec<String>)>,
}

/// The values of a project's `inputs`. `to_destroy` gets those that it was applied with, since its upstream may be
/// gone.
pub fn resolve(
    pass: &PassState,
    tree: &ProjectTree,
    located: &LocatedProject,
    to_destroy: Option<&Environment>,
) -> Result<Values, MissingInput> {
    let applied = to_destroy.and_then(|environment| environment.source.as_ref()).map(|source| &source.inputs);
    let mut values = Values::new();
    let mut unread: Option<Vec<Reading>> = None;
    let mut awaited = None;
    for (variable, output) in &located.entry.inputs {
        let known = applied.and_then(|applied| applied.get(variable)).cloned();
        match known.map_or_else(|| value_of(pass, tree, output), Ok) {
            Ok(value) => drop(values.insert(variable.clone(), value)),
            Err(MissingInput::Unread(readings)) => unread.get_or_insert_default().extend(readings),
            Err(missing_input @ MissingInput::Awaited(_)) => awaited = awaited.or(Some(missing_input)),
            Err(fault) => return Err(fault),
        }
    }
    awaited.or(unread.map(MissingInput::Unread)).map_or(Ok(values), Err)
}

fn value_of(pass: &PassState, tree: &ProjectTree, output: &OutputRef) -> Result<OutputValue, MissingInput> {
    let awaited = |existing| MissingInput::Awaited(Awaited { output: output.clone(), existing });
    let located = tree.named(&output.project).ok_or_else(|| awaited(None))?;
    let fault =
        |cause| MissingInput::Fault(Fault::Upstream { project: output.project.clone(), cause: Box::new(cause) });
    let location = located.location.as_ref().map_err(|why| match why {
        LocateError::NotYet { failure: None } => {
            let inspection = tree.source(located, None).key.and_then(|key| pass.runs_on(&key.inspection_id()).next());
            if inspection.is_some_and(|run| run.failed()) { awaited(None) } else { MissingInput::Unread(Vec::new()) }
        }
        _ => fault(Fault::Unlocated(why.clone())),
    })?;
    let state_id = &location.state_id;
    if let Some(why) = unusable_state(pass, state_id, &location.storage) {
        return Err(fault(why));
    }
    let environment = pass.environments.get(state_id);
    let exists = environment.map_or(!located.entry.ephemeral, |environment| {
        environment.is_live() || (environment.is_only_planned() && !environment.is_ephemeral())
    });
    let is_current = |run: &Run| match &run.operation {
        Operation::ReadOutputs { outputs, generation } => {
            run.sequence > pass.subject_state.last_stale_read
                && outputs.contains(&output.output)
                && environment.is_some_and(|environment| environment.generation == *generation)
        }
        _ => false,
    };
    let last_read = pass.last_read(state_id);
    let Some(read) = last_read.filter(|run| exists && is_current(run)) else {
        if !exists || pass.last_apply(state_id).is_some_and(|apply| apply.is_active()) {
            return Err(awaited(None));
        }
        let (source, checkout) = (tree.source(located, pass.facts.pull()), tree.checkout(located));
        let inputs = tree.located.iter().flat_map(|other| other.entry.inputs.values());
        let mut outputs: BTreeSet<String> =
            inputs.filter(|other| other.project == output.project).map(|other| other.output.clone()).collect();
        // The base and the merged tree may need different outputs, and only the last read counts.
        if let Some(Operation::ReadOutputs { outputs: earlier, .. }) = last_read.map(|run| &run.operation) {
            outputs.extend(earlier.iter().cloned());
        }
        return Err(MissingInput::Unread(vec![Reading { located: located.clone(), source, checkout, outputs }]));
    };
    match read.result() {
        _ if read.is_active() => Err(MissingInput::Unread(Vec::new())),
        Some(OperationResult::Outputs(values)) if read.succeeded() => {
            values.get(&output.output).cloned().ok_or_else(|| {
                let state = read.state().filter(|state| state.resource_count + state.outputs.len() > 0);
                let names = state.map(|state| state.outputs.iter().map(|other| other.name.clone()).collect());
                awaited(names.map(|names| (state_id.clone(), names)))
            })
        }
        _ => Err(fault(Fault::ReadFailed(read.clone()))),
    }
}

/// An upstream project that gives `located` an input, and whose state was last changed by an apply of this subject.
pub fn applied_upstream<'a>(pass: &PassState, tree: &ProjectTree, located: &'a LocatedProject) -> Option<&'a str> {
    let was_applied_here = |name: &&str| {
        let state_id = tree.named(name).and_then(LocatedProject::state_id);
        let last = state_id.and_then(|state_id| pass.last_apply(state_id).zip(pass.environments.get(state_id)));
        last.is_some_and(|(apply, environment)| apply.succeeded() && environment.generation == apply.id)
    };
    located.entry.inputs.values().map(|output| output.project.as_str()).find(was_applied_here)
}
