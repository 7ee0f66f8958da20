//! A project's goal: what should be run for it, regardless of what has been run so far.

use std::collections::BTreeSet;

use super::dependants::dependants;
use super::inputs::{Awaited, MissingInput, Reading};
use super::note::{Fault, Note, unusable_state};
use super::plan_spec::{Approval, PlanSpec};
use crate::decide::facts::ProjectTree;
use crate::decide::lifecycle::Environment;
use crate::decide::pass_state::PassState;
use crate::model::{
    Checkout, Digest, LocateError, LocatedProject, Pull, PullNumber, Question, RunSource, StateId, StateStorage,
};

pub struct DesiredProject {
    pub name: String,
    pub dir: String,
    pub workspace: String,
    /// `None` if its state cannot be located.
    pub state_id: Option<StateId>,
    pub standing: bool,
    pub goal: Goal,
    pub notes: Vec<Note>,
    /// Why an open pull request plans it.
    pub reason: Option<Reason>,
    pub takes_inputs: bool,
}

pub enum Reason {
    /// Its files or settings differ from the base branch's.
    Changed,
    AlreadyApplied,
    /// This ephemeral dependant needs it in its own environment.
    NeededBy(String),
    /// This upstream project's apply changed an output that it takes.
    TakesOutputsOf(String),
    /// The pull request does not change it, and a writer had it planned.
    Joined,
    /// The same, for a preview that a writer started.
    Requested,
}

pub enum Goal {
    Plan(Box<PlanSpec>),
    /// It is planned once its upstream outputs have been read.
    Read(Vec<Reading>),
    /// It is planned once `init` has shown where its state is.
    Inspect(Box<Inspecting>),
    /// Verify that its state is empty, and drop it.
    Cleanup,
    /// It cannot be planned until someone changes something.
    Fault(Fault),
    /// It is planned later, without a new command.
    Wait(Wait),
    /// There is nothing to do.
    Skip(Skip),
}

pub struct Inspecting {
    /// What its runs are filed under, in place of a state id.
    pub id: StateId,
    pub source: RunSource,
    pub checkout: Checkout,
    /// The likely cause, if it fails.
    pub incomplete_backend: Option<LocateError>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Skip {
    /// The pull request changes only its rules.
    NotPlanned,
    Parked,
    /// A preview that nobody has asked for yet.
    OnRequest,
    /// A live preview whose project the head does not plan.
    Live,
    DeletedAndKept,
    /// Its Terragrunt unit is still there, or may be.
    NoLongerAProject,
    /// By its Terragrunt unit's `exclude` block.
    Excluded,
}

/// What a project waits for.
pub enum Wait {
    /// For a writer to allow this head to be planned.
    Trust,
    /// For `furrow plan`, under `autoplan: false`. Holds the digest of the project's inputs.
    Comment(Digest),
    /// For these statuses or checks to pass on the head.
    Checks(BTreeSet<String>),
    /// For these dependants to be destroyed.
    Dependants(Vec<String>),
    Lock(PullNumber),
    Upstream(Awaited),
}

impl Inspecting {
    pub fn new(tree: &ProjectTree, located: &LocatedProject, question: Question, pull: Option<&Pull>) -> Self {
        let mut source = tree.source(located, pull);
        if question == Question::State {
            (source.storage, source.address) = (StateStorage::Backend, None);
        }
        let id = source.key.as_ref().expect("a tree gives each source a key").inspection_id();
        Self { id, source, checkout: tree.checkout(located), incomplete_backend: located.incomplete_backend() }
    }
}

impl DesiredProject {
    pub fn for_project(located: &LocatedProject, goal: Goal) -> Self {
        let entry = &located.entry;
        Self {
            name: entry.name.clone(),
            dir: entry.dir.clone(),
            workspace: located.location.as_ref().map_or(&entry.workspace, |location| &location.workspace).clone(),
            state_id: located.state_id().cloned(),
            standing: !entry.ephemeral,
            goal,
            notes: Vec::new(),
            reason: None,
            takes_inputs: !entry.inputs.is_empty() || !located.links.reads.is_empty(),
        }
    }

    pub fn for_record(environment: &Environment, goal: Goal) -> Self {
        Self {
            name: environment.project.clone(),
            dir: environment.dir.clone(),
            workspace: environment.workspace.clone(),
            state_id: Some(environment.state_id.clone()),
            standing: !environment.is_ephemeral(),
            goal,
            notes: Vec::new(),
            reason: None,
            takes_inputs: false,
        }
    }

    pub fn noting(mut self, notes: impl IntoIterator<Item = Note>) -> Self {
        self.notes.extend(notes);
        self
    }

    /// Whether it is in the report only because a writer had it planned. The merge does not wait for such a project.
    pub fn has_joined(&self) -> bool {
        matches!(self.reason, Some(Reason::Joined))
    }

    pub fn is_blocked(&self) -> bool {
        matches!(self.goal, Goal::Wait(Wait::Checks(_) | Wait::Dependants(_) | Wait::Lock(_) | Wait::Upstream(_)))
    }

    pub fn spec(&self) -> Option<&PlanSpec> {
        match &self.goal {
            Goal::Plan(spec) => Some(spec),
            _ => None,
        }
    }
}

/// The goal of making this plan, or whatever must happen first.
pub fn plan_when_possible(pass: &PassState, state_id: &StateId, mut spec: PlanSpec) -> Goal {
    if !pass.facts.settings.apply {
        spec.approval = Approval::Never;
    }
    if let Some(why) = unusable_state(pass, state_id, &spec.source.storage) {
        return Goal::Fault(why);
    }
    let is_proposed = pass.facts.is_open() && spec.located.is_some();
    let dependants = if spec.destroy { dependants(pass, state_id) } else { Vec::new() };
    match pass.other_holder(state_id) {
        _ if is_proposed && !pass.may_plan_head() => Goal::Wait(Wait::Trust),
        _ if !dependants.is_empty() => Goal::Wait(Wait::Dependants(dependants)),
        Some(holder) if !is_proposed => Goal::Wait(Wait::Lock(holder)),
        _ => match spec.missing_input.take() {
            None => Goal::Plan(Box::new(spec)),
            Some(MissingInput::Unread(readings)) => Goal::Read(readings),
            Some(MissingInput::Awaited(awaited)) => Goal::Wait(Wait::Upstream(awaited)),
            Some(MissingInput::Fault(why)) => Goal::Fault(why),
        },
    }
}
