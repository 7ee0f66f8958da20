//! A dependant's `inputs`, and a Terragrunt unit's dependencies: the outputs that its upstream projects have now.
//!
//! Each subject reads them from the state with a run of its own, so an upstream project need never
//! have been applied by furrow, and no record holds a sensitive output.

use std::collections::{BTreeMap, BTreeSet};

use super::note::{Fault, unusable_state};
use crate::decide::facts::ProjectTree;
use crate::decide::lifecycle::Environment;
use crate::decide::pass_state::PassState;
use crate::model::{
    ALL, Checkout, LocateError, LocatedProject, Operation, OperationResult, OutputRef, OutputValue, Run, RunSource,
    StateId, as_unit_input, project_dir, unit_input,
};

/// How many units in a row are read, each for the sake of the next.
const LONGEST_CHAIN: usize = 50;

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
    let of_variables = located.entry.inputs.iter().map(|(variable, output)| {
        let known = applied.and_then(|applied| applied.get(variable)).cloned();
        Ok(Values::from([(variable.clone(), known.map_or_else(|| value_of(pass, tree, output), Ok)?)]))
    });
    let of_units = upstream_units(located).map(|(dir, project)| {
        let known = applied.map(|applied| of_unit(applied, dir)).filter(|known| !known.is_empty());
        known.map_or_else(|| unit_outputs(pass, tree, dir, project, 0), Ok)
    });
    for found in of_variables.chain(of_units) {
        match found {
            Ok(more) => values.extend(more),
            Err(MissingInput::Unread(readings)) => unread.get_or_insert_default().extend(readings),
            Err(missing_input @ MissingInput::Awaited(_)) => awaited = awaited.or(Some(missing_input)),
            Err(fault) => return Err(fault),
        }
    }
    awaited.or(unread.map(MissingInput::Unread)).map_or(Ok(values), Err)
}

/// Gives a stored source the outputs of each upstream unit that it lacks, as when furrow has never applied it.
pub fn complete(pass: &PassState, environment: &Environment, source: &mut RunSource) -> Result<(), MissingInput> {
    let tree = pass.facts.base.as_ref().unwrap_or(&pass.facts.default);
    let reads = source.unit.iter().flat_map(|unit| &unit.links.reads);
    for dir in Vec::from_iter(reads.filter(|dir| of_unit(&source.inputs, dir).is_empty())) {
        let mut upstream = environment.depends_on.iter().filter_map(|state_id| Some(&tree.at(state_id)?.0.entry));
        if let Some(entry) = upstream.find(|entry| entry.dir == project_dir(dir)) {
            source.inputs.extend(unit_outputs(pass, tree, dir, &entry.name, 0)?);
        }
    }
    Ok(())
}

/// The directory and the project of each unit whose outputs it reads.
fn upstream_units(located: &LocatedProject) -> impl Iterator<Item = (&String, &String)> {
    located.linked_projects.iter().filter(|(dir, _)| located.links.reads.contains(*dir))
}

fn of_unit(values: &Values, dir: &str) -> Values {
    let own = values.iter().filter(|(key, _)| as_unit_input(key).is_some_and(|(from, _)| from == dir));
    own.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// A unit without a state has no outputs, and Terragrunt may go on with mocks.
fn unit_outputs(
    pass: &PassState,
    tree: &ProjectTree,
    dir: &str,
    project: &str,
    depth: usize,
) -> Result<Values, MissingInput> {
    let read = last_read(pass, tree, &OutputRef { project: project.to_owned(), output: ALL.to_owned() }, depth)?;
    let values = read.into_iter().flat_map(|(_, values)| values);
    Ok(values.map(|(name, value)| (unit_input(dir, name), value.clone())).collect())
}

fn value_of(pass: &PassState, tree: &ProjectTree, output: &OutputRef) -> Result<OutputValue, MissingInput> {
    let awaited = |existing| MissingInput::Awaited(Awaited { output: output.clone(), existing });
    let (read, values) = last_read(pass, tree, output, 0)?.ok_or_else(|| awaited(None))?;
    let value = values.get(&output.output).ok_or_else(|| {
        let state = read.state().filter(|state| state.resource_count + state.outputs.len() > 0);
        let names = state.map(|state| state.outputs.iter().map(|other| other.name.clone()).collect());
        awaited(names.map(|names| (read.state_id.clone(), names)))
    })?;
    Ok(OutputValue { kind: None, ..value.clone() })
}

/// The current read of an upstream state that has asked for this output. `None` if there is no such state.
fn last_read<'a>(
    pass: &'a PassState,
    tree: &ProjectTree,
    output: &OutputRef,
    depth: usize,
) -> Result<Option<(&'a Run, &'a Values)>, MissingInput> {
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
                && (outputs.contains(&output.output) || outputs.contains(ALL))
                && environment.is_some_and(|environment| environment.generation == *generation)
        }
        _ => false,
    };
    let last_read = pass.last_read(state_id);
    let Some(read) = last_read.filter(|run| exists && is_current(run)) else {
        if pass.last_apply(state_id).is_some_and(|apply| apply.is_active()) {
            return Err(awaited(None));
        }
        if !exists {
            return Ok(None);
        }
        let (mut source, checkout) = (tree.source(located, pass.facts.pull()), tree.checkout(located));
        if source.unit.as_ref().is_some_and(|unit| !unit.has_plain_backend) && depth < LONGEST_CHAIN {
            for (dir, project) in upstream_units(located) {
                source.inputs.extend(unit_outputs(pass, tree, dir, project, depth + 1)?);
            }
        }
        let inputs = tree.located.iter().flat_map(|other| other.entry.inputs.values());
        let mut outputs: BTreeSet<String> =
            inputs.filter(|other| other.project == output.project).map(|other| other.output.clone()).collect();
        outputs.insert(output.output.clone());
        // The base and the merged tree may need different outputs, and only the last read counts.
        if let Some(Operation::ReadOutputs { outputs: earlier, .. }) = last_read.map(|run| &run.operation) {
            outputs.extend(earlier.iter().cloned());
        }
        return Err(MissingInput::Unread(vec![Reading { located: located.clone(), source, checkout, outputs }]));
    };
    match read.result() {
        _ if read.is_active() => Err(MissingInput::Unread(Vec::new())),
        Some(OperationResult::Outputs(values)) if read.succeeded() => Ok(Some((read, values))),
        _ if read.lacks_outputs() && !located.links.reads.is_empty() => Err(awaited(None)),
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
