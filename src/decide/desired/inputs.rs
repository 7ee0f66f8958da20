//! A dependant's `inputs`: the outputs that its upstream projects have now.
//!
//! Each subject reads them from the state with a run of its own, so an upstream project need never
//! have been applied by furrow, and no record holds a sensitive output.

use std::collections::{BTreeMap, BTreeSet};

use super::note::{Fault, unreachable_state};
use crate::decide::facts::ProjectTree;
use crate::decide::lifecycle::Environment;
use crate::decide::pass_state::PassState;
use crate::model::{LocatedProject, Operation, OperationResult, OutputRef, OutputValue, Run, RunSource, StateId};

pub type Values = BTreeMap<String, OutputValue>;

pub enum Lack {
    /// These states must be read first. Those being read already are left out.
    Unread(Vec<Reading>),
    Awaited(Awaited),
    Fault(Fault),
}

pub struct Reading {
    pub located: LocatedProject,
    pub source: RunSource,
    pub outputs: BTreeSet<String>,
}

/// An output that does not exist yet.
pub struct Awaited {
    pub output: OutputRef,
    /// Its state, if that has been applied to and has these other outputs.
    pub instead: Option<(StateId, Vec<String>)>,
}

/// `to_destroy` is destroyed with the values that it was applied with, since its upstream may be gone.
pub fn resolve(
    pass: &PassState,
    tree: &ProjectTree,
    located: &LocatedProject,
    to_destroy: Option<&Environment>,
) -> Result<Values, Lack> {
    let applied = to_destroy.and_then(|environment| environment.source.as_ref()).map(|source| &source.inputs);
    let mut values = Values::new();
    let mut unread: Option<Vec<Reading>> = None;
    let mut awaited = None;
    for (variable, output) in &located.entry.inputs {
        let known = applied.and_then(|applied| applied.get(variable)).cloned();
        match known.map_or_else(|| value_of(pass, tree, output), Ok) {
            Ok(value) => drop(values.insert(variable.clone(), value)),
            Err(Lack::Unread(readings)) => unread.get_or_insert_default().extend(readings),
            Err(lack @ Lack::Awaited(_)) => awaited = awaited.or(Some(lack)),
            Err(fault) => return Err(fault),
        }
    }
    awaited.or(unread.map(Lack::Unread)).map_or(Ok(values), Err)
}

fn value_of(pass: &PassState, tree: &ProjectTree, output: &OutputRef) -> Result<OutputValue, Lack> {
    let awaited = |instead| Lack::Awaited(Awaited { output: output.clone(), instead });
    let located = tree.named(&output.project).ok_or_else(|| awaited(None))?;
    let fault = |cause| Lack::Fault(Fault::Upstream { project: output.project.clone(), cause: Box::new(cause) });
    let location = located.location.as_ref().map_err(|why| fault(Fault::Unlocated(why.clone())))?;
    let state_id = &location.state_id;
    if let Some(why) = unreachable_state(pass, state_id, &location.storage) {
        return Err(fault(why));
    }
    let environment = pass.environments.get(state_id);
    let exists = environment.map_or(!located.entry.ephemeral, |environment| {
        environment.is_live() || (environment.is_only_planned() && !environment.is_ephemeral())
    });
    let is_current = |run: &Run| match &run.operation {
        Operation::ReadOutputs { outputs, generation } => {
            run.sequence > pass.subject_state.reads_after
                && outputs.contains(&output.output)
                && environment.is_some_and(|environment| environment.generation == *generation)
        }
        _ => false,
    };
    let Some(read) = pass.last_read(state_id).filter(|run| exists && is_current(run)) else {
        if !exists || pass.last_apply(state_id).is_some_and(|apply| apply.is_active()) {
            return Err(awaited(None));
        }
        let steps = pass.facts.settings.steps(&pass.facts.default.rules_for(located));
        let source = RunSource { steps, ..tree.source(located, location, pass.facts.pull()) };
        let wanted = tree.located.iter().flat_map(|other| other.entry.inputs.values());
        let outputs = wanted.filter(|other| other.project == output.project).map(|other| other.output.clone());
        // The base and the merge may want different ones, and only the last read counts.
        let mut outputs: BTreeSet<String> = outputs.collect();
        if let Some(Operation::ReadOutputs { outputs: earlier, .. }) =
            pass.last_read(state_id).map(|run| &run.operation)
        {
            outputs.extend(earlier.iter().cloned());
        }
        return Err(Lack::Unread(vec![Reading { located: located.clone(), source, outputs }]));
    };
    match read.result() {
        _ if read.is_active() => Err(Lack::Unread(Vec::new())),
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

/// The project that gives `site` an input, if this subject's apply is the last that its state has had.
pub fn applied_upstream<'a>(pass: &PassState, tree: &ProjectTree, located: &'a LocatedProject) -> Option<&'a str> {
    let was_applied_here = |name: &&str| {
        let state_id = tree.named(name).and_then(LocatedProject::state_id);
        let last = state_id.and_then(|state_id| pass.last_apply(state_id).zip(pass.environments.get(state_id)));
        last.is_some_and(|(apply, environment)| apply.succeeded() && environment.generation == apply.id)
    };
    located.entry.inputs.values().map(|output| output.project.as_str()).find(was_applied_here)
}
