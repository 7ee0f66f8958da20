//! A dependant's `inputs`: the outputs that its upstream projects have now.
//!
//! Each subject reads them from the state with a run of its own, so an upstream project need never
//! have been applied by furrow, and no record holds a sensitive output.

use std::collections::{BTreeMap, BTreeSet};

use super::Tip;
use super::draft::Draft;
use super::speech::notes;
use crate::model::{Address, Condition, Environment, OutputRef, OutputValue, Recipe, Run, Site, Task};

pub(super) type Values = BTreeMap<String, OutputValue>;

pub(super) enum Lack {
    /// These states must be read first. Those being read already are left out.
    Unread(Vec<Reading>),
    Awaited(Awaited),
    /// Markdown.
    Fault(String),
}

pub(super) struct Reading {
    pub site: Site,
    pub recipe: Recipe,
    pub outputs: BTreeSet<String>,
}

/// An output that does not exist yet.
pub(super) struct Awaited {
    pub output: OutputRef,
    /// Its state, if that has been applied to and has these other outputs.
    pub instead: Option<(Address, Vec<String>)>,
}

/// `to_destroy` is destroyed with the values that it was applied with, since its upstream may be gone.
pub(super) fn resolve(draft: &Draft, tip: &Tip, site: &Site, to_destroy: Option<&Environment>) -> Result<Values, Lack> {
    let applied = to_destroy.and_then(|environment| environment.recipe.as_ref()).map(|recipe| &recipe.inputs);
    let mut values = Values::new();
    let mut unread: Option<Vec<Reading>> = None;
    let mut awaited = None;
    for (variable, output) in &site.entry.inputs {
        let known = applied.and_then(|applied| applied.get(variable)).cloned();
        match known.map_or_else(|| value_of(draft, tip, output), Ok) {
            Ok(value) => drop(values.insert(variable.clone(), value)),
            Err(Lack::Unread(readings)) => unread.get_or_insert_default().extend(readings),
            Err(lack @ Lack::Awaited(_)) => awaited = awaited.or(Some(lack)),
            Err(fault) => return Err(fault),
        }
    }
    awaited.or(unread.map(Lack::Unread)).map_or(Ok(values), Err)
}

fn value_of(draft: &Draft, tip: &Tip, output: &OutputRef) -> Result<OutputValue, Lack> {
    let awaited = |instead| Lack::Awaited(Awaited { output: output.clone(), instead });
    let site = tip.named(&output.project).ok_or_else(|| awaited(None))?;
    let fault = |why: &str| Lack::Fault(notes::unreadable_upstream(&output.project, why));
    let location = site.location.as_ref().map_err(|why| fault(why))?;
    let address = &location.address;
    if let Some(why) = draft.why_out_of_reach(address, &location.home) {
        return Err(fault(&why));
    }
    let environment = draft.environments.get(address);
    let exists = environment.map_or(!site.entry.ephemeral, |environment| match environment.condition {
        Condition::Planned => !environment.is_ephemeral(),
        Condition::Live => true,
        Condition::Parked => false,
    });
    let is_current = |run: &Run| match &run.task {
        Task::Read { outputs, generation } => {
            run.sequence > draft.memory.reads_after
                && outputs.contains(&output.output)
                && environment.is_some_and(|environment| environment.generation == *generation)
        }
        _ => false,
    };
    let Some(read) = draft.last_read(address).filter(|run| exists && is_current(run)) else {
        if !exists || draft.last_apply(address).is_some_and(|apply| apply.is_active()) {
            return Err(awaited(None));
        }
        let steps = draft.facts.policy.steps(&draft.facts.default.rules_for(site));
        let recipe = Recipe { steps, ..tip.recipe(site, location, draft.facts.pull()) };
        let wanted = tip.sites.iter().flat_map(|other| other.entry.inputs.values());
        let outputs = wanted.filter(|other| other.project == output.project).map(|other| other.output.clone());
        // The base and the merge may want different ones, and only the last read counts.
        let mut outputs: BTreeSet<String> = outputs.collect();
        if let Some(Task::Read { outputs: earlier, .. }) = draft.last_read(address).map(|run| &run.task) {
            outputs.extend(earlier.iter().cloned());
        }
        return Err(Lack::Unread(vec![Reading { site: site.clone(), recipe, outputs }]));
    };
    match &read.outcome {
        None => Err(Lack::Unread(Vec::new())),
        Some(outcome) if outcome.succeeded() => outcome.values.get(&output.output).cloned().ok_or_else(|| {
            let state = outcome.state.as_ref().filter(|state| state.resource_count + state.outputs.len() > 0);
            let names = state.map(|state| state.outputs.iter().map(|other| other.name.clone()).collect());
            awaited(names.map(|names| (address.clone(), names)))
        }),
        Some(_) => Err(fault(&notes::failed_read(read))),
    }
}

/// The project that gives `site` an input, if this subject's apply is the last that its state has had.
pub(super) fn applied_upstream<'a>(draft: &Draft, tip: &Tip, site: &'a Site) -> Option<&'a str> {
    let was_applied_here = |name: &&str| {
        let address = tip.named(name).and_then(Site::address);
        let last = address.and_then(|address| draft.last_apply(address).zip(draft.environments.get(address)));
        last.is_some_and(|(apply, environment)| apply.succeeded() && environment.generation == apply.id)
    };
    site.entry.inputs.values().map(|output| output.project.as_str()).find(was_applied_here)
}
