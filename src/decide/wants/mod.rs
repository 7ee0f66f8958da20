//! What a subject wants of each project, whatever has been run so far.

mod proposed;
mod recorded;
mod take_back;

use std::collections::BTreeSet;

use self::recorded::{catch_up, drift, ending, follower, left_over};
pub(super) use self::take_back::is_still_proposed;
use self::take_back::{is_reverted, take_back};
use super::dependants::dependants;
use super::draft::Draft;
use super::inputs::{Awaited, Lack, Reading};
use super::target::{Approval, Target};
use crate::model::{Address, Environment, PullNumber, Site, Topic};

/// The word for a deleted project whose infrastructure stays.
pub(super) const KEPT: &str = "deleted, and kept";

pub(super) struct Want {
    pub project: String,
    pub dir: String,
    pub workspace: String,
    /// `None` if its state cannot be located.
    pub address: Option<Address>,
    pub standing: bool,
    pub goal: Goal,
    pub notes: Vec<String>,
    /// Why an open pull request plans it.
    pub reason: Option<Reason>,
    pub takes_inputs: bool,
}

pub(super) enum Reason {
    /// Its inputs are not those on the base.
    Changed,
    AppliedHere,
    /// This ephemeral dependant needs it in its own environment.
    NeededBy(String),
    /// This upstream project's apply changed an output that it takes.
    FedBy(String),
}

pub(super) enum Goal {
    Plan(Box<Target>),
    /// It is planned once its upstream outputs have been read.
    Read(Vec<Reading>),
    /// Verify that its state is empty, and drop it.
    Cleanup,
    /// It cannot be planned until someone changes something. Markdown.
    Fault(String),
    /// It goes on by itself later.
    Wait(Wait),
    /// There is nothing to do. The word says why.
    Rest(&'static str),
}

pub(super) enum Wait {
    /// For a writer to let this head be planned.
    Trust,
    /// For these live environments to go first.
    Dependants(Vec<String>),
    Lock(PullNumber),
    Upstream(Awaited),
}

impl Want {
    fn for_site(site: &Site, goal: Goal) -> Self {
        let entry = &site.entry;
        Self {
            project: entry.name.clone(),
            dir: entry.dir.clone(),
            workspace: site.location.as_ref().map_or(&entry.workspace, |location| &location.workspace).clone(),
            address: site.address().cloned(),
            standing: !entry.ephemeral,
            goal,
            notes: Vec::new(),
            reason: None,
            takes_inputs: !entry.inputs.is_empty(),
        }
    }

    pub fn for_record(environment: &Environment, goal: Goal) -> Self {
        Self {
            project: environment.project.clone(),
            dir: environment.dir.clone(),
            workspace: environment.workspace.clone(),
            address: Some(environment.address.clone()),
            standing: !environment.is_ephemeral(),
            goal,
            notes: Vec::new(),
            reason: None,
            takes_inputs: false,
        }
    }

    fn noting(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        self.notes.extend(notes);
        self
    }

    pub fn is_blocked(&self) -> bool {
        matches!(self.goal, Goal::Wait(Wait::Dependants(_) | Wait::Lock(_) | Wait::Upstream(_)))
    }

    pub fn target(&self) -> Option<&Target> {
        match &self.goal {
            Goal::Plan(target) => Some(target),
            _ => None,
        }
    }
}

/// The first want for a state wins, so an ending goes before anything else.
pub(super) fn of(draft: &Draft) -> Vec<Want> {
    let facts = draft.facts;
    let mut wants: Vec<Want> = draft.kept().filter_map(|environment| ending(draft, environment)).collect();
    if let (Some(merged), Some(base)) = (facts.merged_tree(), &facts.base) {
        wants.extend(proposed::of(draft, merged, base));
    }
    if facts.merged_tree().is_some() || facts.is_closed() {
        let is_owed = |address: &&Address| draft.holds_lock(address) || is_reverted(draft, address);
        let held = draft.held_locks();
        let owed: BTreeSet<_> = held.iter().chain(draft.runs.keys()).filter(is_owed).collect();
        wants.extend(owed.into_iter().filter_map(|address| take_back(draft, draft.environments.get(address)?)));
    }
    wants
        .extend(draft.kept().filter_map(|environment| catch_up(draft, environment).or_else(|| left_over(environment))));
    if let Some(base) = facts.base.as_ref().filter(|_| !facts.is_open()) {
        wants.extend(base.standing().filter_map(|(site, location)| follower(draft, base, site, location)));
    }
    if let Topic::Drift(address) = &facts.subject.topic {
        wants.extend(draft.environments.get(address).and_then(|environment| drift(draft, environment)));
    }
    let mut seen = BTreeSet::new();
    wants.retain(|want| want.address.clone().is_none_or(|address| seen.insert(address)));
    wants
}

/// Plans, unless something must go first.
fn pursue(draft: &Draft, address: &Address, mut target: Target) -> Goal {
    if !draft.facts.policy.apply {
        target.approval = Approval::Never;
    }
    if let Some(why) = draft.why_out_of_reach(address, &target.recipe.home) {
        return Goal::Fault(why);
    }
    let is_proposed = draft.facts.is_open() && target.site.is_some();
    let dependants = if target.destroy { dependants(draft, address) } else { Vec::new() };
    match draft.other_holder(address) {
        _ if is_proposed && !draft.may_plan_head() => Goal::Wait(Wait::Trust),
        _ if !dependants.is_empty() => Goal::Wait(Wait::Dependants(dependants)),
        Some(holder) if !is_proposed => Goal::Wait(Wait::Lock(holder)),
        _ => match target.lack.take() {
            None => Goal::Plan(Box::new(target)),
            Some(Lack::Unread(readings)) => Goal::Read(readings),
            Some(Lack::Awaited(awaited)) => Goal::Wait(Wait::Upstream(awaited)),
            Some(Lack::Fault(why)) => Goal::Fault(why),
        },
    }
}
