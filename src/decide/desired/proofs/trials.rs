//! Finds the runs that a fix for several projects needs, and notes those that are missing.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::own::{awaits_own_proof, counts, proof_of};
use crate::decide::desired::inputs::{MissingInput, Reading};
use crate::decide::desired::note::unusable_state;
use crate::decide::desired::plan_spec::PlanSpec;
use crate::decide::facts::ProjectTree;
use crate::decide::pass_state::PassState;
use crate::model::{
    Analysis, Checkout, Fix, LocatedProject, Obstacle, Operation, PlanOperation, ProofScope, Purpose, Run, RunId,
    RunSource, StateId, Verdict,
};

/// Why a fix is not offered now.
pub enum Held {
    Pending,
    Stopped(String, Obstacle),
}

/// A project, as a proof plans it.
#[derive(Clone)]
pub struct Target {
    pub state_id: StateId,
    pub project: String,
    /// The plan to compare with. The default id if there is none, so that the proof makes one.
    pub plan: RunId,
    pub planned: PlanOperation,
    pub source: RunSource,
    /// `None` if it is in the store already.
    pub checkout: Option<Checkout>,
}

#[derive(Default)]
pub struct Needs {
    /// The runs that have been queued, whether or not they have ended.
    pub found: Vec<Rc<Run>>,
    pub missing: Vec<(Target, ProofScope)>,
    /// The upstream outputs that a project takes, and that this subject has not read.
    pub readings: Vec<Reading>,
    /// The plans whose own proofs are among `missing`.
    unproven: BTreeSet<RunId>,
}

impl Target {
    pub fn of_plan(plan: &Run) -> Self {
        Self {
            state_id: plan.state_id.clone(),
            project: plan.project.clone(),
            plan: plan.id.clone(),
            planned: plan.as_plan().cloned().unwrap_or_default(),
            source: plan.source.clone(),
            checkout: None,
        }
    }

    pub fn stopped(&self, obstacle: Obstacle) -> Held {
        Held::Stopped(self.project.clone(), obstacle)
    }
}

/// The subject's finished plan of a project as `located` has it, if the report shows one.
pub fn current_plan<'a>(pass: &'a PassState, located: &LocatedProject) -> Option<&'a Rc<Run>> {
    let state_id = located.state_id()?;
    let (plan, environment) = (pass.last_plan(state_id)?, pass.environments.get(state_id)?);
    let operation = plan.as_plan()?;
    let is_listed = pass.subject_state.plan_set.as_ref().is_some_and(|set| set.plans.contains_key(state_id));
    let is_current = matches!(plan.verdict(), Some(Verdict::Succeeded | Verdict::Failed))
        && operation.inputs.as_ref() == Some(&located.root.inputs)
        && operation.generation == environment.generation
        && !pass.was_started(state_id, &plan.id)
        && (is_listed || pass.facts.base.as_ref().is_none_or(|base| !base.has_unchanged(located)));
    is_current.then_some(plan)
}

impl Needs {
    /// Adds a plan's own proof, if it needs one. Returns whether that has yet to end.
    pub fn own_proof(&mut self, pass: &PassState, plan: &Run) -> bool {
        let is_pending = awaits_own_proof(pass, plan);
        match proof_of(pass, plan) {
            Some(proof) => self.found.push(proof.clone()),
            None if is_pending && self.unproven.insert(plan.id.clone()) => {
                self.missing.push((Target::of_plan(plan), ProofScope::default()));
            }
            None => {}
        }
        is_pending
    }

    /// How to plan a project that reads a file which a fix edits.
    pub fn target(&mut self, pass: &PassState, tree: &ProjectTree, located: &LocatedProject) -> Result<Target, Held> {
        let stopped = |obstacle| Held::Stopped(located.entry.name.clone(), obstacle);
        // Each project's drift issue would otherwise plan all the others.
        if !pass.facts.is_open() {
            return Err(stopped(Obstacle::NoOpenPull));
        }
        if !pass.may_plan_head() {
            return Err(stopped(Obstacle::Untrusted));
        }
        let location = located.location.as_ref().map_err(|_| stopped(Obstacle::NoState))?;
        let environment = pass.environments.get(&location.state_id);
        let is_anothers =
            environment.is_some_and(|it| it.pull != pass.facts.number().filter(|_| located.entry.ephemeral));
        if is_anothers || unusable_state(pass, &location.state_id, &location.storage).is_some() {
            return Err(stopped(Obstacle::NoState));
        }
        let is_whole = |it: &PlanOperation| it.covers_all() && it.destroy == located.entry.destroy;
        if let Some(plan) = current_plan(pass, located).filter(|plan| plan.as_plan().is_some_and(is_whole)) {
            return Ok(Target::of_plan(plan));
        }
        let spec = PlanSpec::new(pass, tree, located, location, Purpose::Proposal);
        match spec.missing_input {
            None => {}
            Some(MissingInput::Unread(readings)) => {
                self.readings.extend(readings);
                return Err(Held::Pending);
            }
            Some(_) => return Err(stopped(Obstacle::NoInputs)),
        }
        let planned = PlanOperation {
            destroy: spec.destroy,
            inputs: Some(located.root.inputs.clone()),
            generation: environment.map(|environment| environment.generation.clone()).unwrap_or_default(),
            ..PlanOperation::default()
        };
        let (state_id, project) = (location.state_id.clone(), located.entry.name.clone());
        Ok(Target { state_id, project, plan: RunId::default(), planned, source: spec.source, checkout: spec.checkout })
    }

    /// The run that has done this task on the project's present code and state, and its result.
    pub fn result<'a>(
        &mut self,
        pass: &'a PassState,
        target: &Target,
        scope: ProofScope,
    ) -> Result<(&'a Run, &'a Analysis), Held> {
        let is_it = |run: &&Rc<Run>| {
            matches!(&run.operation, Operation::Prove { plan, planned, scope: own }
                if (plan, planned, own, &run.source.inputs) == (&target.plan, &target.planned, &scope, &target.source.inputs))
        };
        let Some(run) = pass.runs_on(&target.state_id).find(is_it).filter(|run| counts(pass, run)) else {
            self.missing.push((target.clone(), scope));
            return Err(Held::Pending);
        };
        self.found.push(run.clone());
        match (run.verdict(), run.analysis()) {
            (None, _) => Err(Held::Pending),
            (Some(Verdict::Succeeded), Some(analysis)) => Ok((run, analysis)),
            (Some(Verdict::Cancelled), _) => Err(target.stopped(Obstacle::Cancelled)),
            _ => Err(target.stopped(Obstacle::RunFailed)),
        }
    }

    /// As [`Self::result`], for the project's part of a fix.
    pub fn part<'a>(&mut self, pass: &'a PassState, target: &Target, scope: ProofScope) -> Result<&'a Fix, Held> {
        match self.result(pass, target, scope)?.1.part.as_deref() {
            Some(Ok(fix)) => Ok(fix),
            Some(Err(obstacle)) => Err(target.stopped(obstacle.clone())),
            None => Err(target.stopped(Obstacle::RunFailed)),
        }
    }

    /// Adds what `prove` needs. Once one project has stopped the fix, no further run is of any use.
    pub fn until_stopped<T>(&mut self, prove: impl FnOnce(&mut Self) -> Result<T, Held>) -> Result<T, Held> {
        let (found, missing, readings) = (self.found.len(), self.missing.len(), self.readings.len());
        let result = prove(self);
        if let Err(Held::Stopped(..)) = result {
            self.found.extract_if(found.., |run| run.is_active()).for_each(drop);
            self.missing.truncate(missing);
            self.readings.truncate(readings);
        }
        result
    }
}

/// Goes on past a run that is pending, so that the others are queued beside it. Such a run sets `is_pending`.
pub fn unless_pending<T>(result: Result<T, Held>, is_pending: &mut bool) -> Result<Option<T>, Held> {
    match result {
        Err(Held::Pending) => {
            *is_pending = true;
            Ok(None)
        }
        other => other.map(Some),
    }
}
