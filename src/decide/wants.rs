//! What a subject wants of each project, whatever has been run so far.

use super::dependants::dependants;
use super::draft::Draft;
use super::lifecycle;
use super::speech::notes;
use super::tip::{Fate, Tip};
use crate::model::{
    Address, Approve, Cause, Condition, Digest, Environment, Location, OnDelete, PullNumber, Purpose, Recipe, Rules,
    Site, StateHome, Topic,
};

/// The word for a deleted project whose infrastructure stays.
pub(super) const KEPT: &str = "deleted, and kept";

pub(super) struct Want {
    pub project: String,
    pub dir: String,
    /// `None` if its state cannot be located.
    pub address: Option<Address>,
    pub standing: bool,
    pub goal: Goal,
    pub notes: Vec<String>,
}

pub(super) enum Goal {
    Plan(Box<Target>),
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
}

/// A plan that should exist.
pub(super) struct Target {
    pub purpose: Purpose,
    pub destroy: bool,
    pub recipe: Recipe,
    /// `None` if the source is in the store already.
    pub site: Option<Site>,
    /// A plan made on another basis is stale.
    pub basis: Digest,
    pub rules: Rules,
    pub upstream: Vec<Address>,
    pub approval: Approval,
    /// A bare `apply` will not do.
    pub needs_id: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Approval {
    ByComment,
    ByRule,
    /// By rule if it has the changes that were shown for the merged head, and else by comment.
    ByRuleIfShown,
    /// By rule, once the pull request has merged.
    AfterMerge,
    /// It is for reading only.
    Never,
}

impl Want {
    fn for_site(site: &Site, goal: Goal) -> Self {
        let entry = &site.entry;
        Self {
            project: entry.name.clone(),
            dir: entry.dir.clone(),
            address: site.address().cloned(),
            standing: !entry.ephemeral,
            goal,
            notes: Vec::new(),
        }
    }

    pub fn for_record(environment: &Environment, goal: Goal) -> Self {
        Self {
            project: environment.project.clone(),
            dir: environment.dir.clone(),
            address: Some(environment.address.clone()),
            standing: !environment.is_ephemeral(),
            goal,
            notes: Vec::new(),
        }
    }

    fn noting(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        self.notes.extend(notes);
        self
    }

    pub fn is_blocked(&self) -> bool {
        matches!(self.goal, Goal::Wait(Wait::Dependants(_) | Wait::Lock(_)))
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
        let deletions: Vec<_> =
            base.standing().map(|(site, location)| (site, location, merged.fate_of(base, site, location))).collect();
        wants.extend(merged.sites.iter().filter_map(|site| proposal(draft, merged, base, site, &deletions)));
        wants
            .extend(deletions.iter().filter_map(|(site, location, fate)| deletion(draft, base, site, location, *fate)));
    }
    if facts.merged_tree().is_some() || facts.is_closed() {
        wants
            .extend(draft.held_locks().iter().filter_map(|address| take_back(draft, draft.environments.get(address)?)));
    }
    wants
        .extend(draft.kept().filter_map(|environment| catch_up(draft, environment).or_else(|| left_over(environment))));
    if let Topic::Drift(address) = &facts.subject.topic {
        wants.extend(draft.environments.get(address).and_then(|environment| drift(draft, environment)));
    }
    let mut seen = std::collections::BTreeSet::new();
    wants.retain(|want| want.address.clone().is_none_or(|address| seen.insert(address)));
    wants
}

/// A plan of a project as `tip` has it, to be approved by comment.
fn target(draft: &Draft, tip: &Tip, site: &Site, location: &Location, purpose: Purpose) -> Target {
    let facts = draft.facts;
    let upstream = tip.upstream_of(site);
    let applied_at = |address| draft.environments.get(address)?.applied.as_ref().map(|applied| applied.at);
    let head = facts.pull().filter(|_| facts.is_open()).map(|pull| &pull.head);
    let asked_at = draft.memory.checked_at.filter(|_| purpose == Purpose::Drift);
    let surroundings =
        (head, asked_at, draft.other_holder(&location.address), upstream.iter().map(applied_at).collect::<Vec<_>>());
    Target {
        purpose,
        destroy: site.entry.destroy || purpose == Purpose::Teardown,
        recipe: tip.recipe(site, location, facts.pull()),
        site: Some(site.clone()),
        basis: Digest::of(&(purpose, &site.root.inputs, surroundings)),
        rules: facts.default.rules_for(site),
        upstream,
        approval: Approval::ByComment,
        needs_id: false,
    }
}

/// A destroy plan from source in the store. Only a change to the state makes it stale.
fn stored_target(environment: &Environment, purpose: Purpose, approval: Approval) -> Option<Target> {
    let recipe = lifecycle::teardown_recipe(environment)?.clone();
    let basis = Digest::of(&(purpose, environment.ending.as_ref().map(|ending| ending.since)));
    let rules = environment.rules.clone();
    Some(Target {
        purpose,
        destroy: true,
        recipe,
        site: None,
        basis,
        rules,
        upstream: Vec::new(),
        approval,
        needs_id: false,
    })
}

/// Plans, unless something must go first.
fn pursue(draft: &Draft, address: &Address, mut target: Target) -> Goal {
    if !draft.facts.policy.apply {
        target.approval = Approval::Never;
    }
    let is_proposed = draft.facts.is_open() && target.site.is_some();
    let dependants = if target.destroy { dependants(draft, address) } else { Vec::new() };
    match draft.other_holder(address) {
        _ if draft.read.foreign.contains(address) => Goal::Fault(notes::foreign_state()),
        _ if is_proposed && !draft.may_plan_head() => Goal::Wait(Wait::Trust),
        _ if !dependants.is_empty() => Goal::Wait(Wait::Dependants(dependants)),
        Some(holder) if !is_proposed => Goal::Wait(Wait::Lock(holder)),
        _ => Goal::Plan(Box::new(target)),
    }
}

type Deletion<'a> = (&'a Site, &'a Location, Fate<'a>);

/// A project as an open pull request would have it.
fn proposal(draft: &Draft, merged: &Tip, base: &Tip, site: &Site, deletions: &[Deletion]) -> Option<Want> {
    let facts = draft.facts;
    let environment = site.address().and_then(|address| draft.environments.get(address));
    let before = base.entry_of(site).map_or_else(|| Rules::defaults(site.entry.ephemeral), |old| old.rules.clone());
    let new_rules = notes::new_rules(&site.entry.rules.differences(&before), &facts.default.branch);
    let applied_here = site.address().is_some_and(|address| draft.last_apply(address).is_some());
    if base.has_unchanged(site) && !applied_here {
        return new_rules.is_some().then(|| Want::for_site(site, Goal::Rest("not planned")).noting(new_rules));
    }
    let location = match &site.location {
        Ok(location) => location,
        Err(fault) => return Some(Want::for_site(site, Goal::Fault(fault.clone()))),
    };
    if environment.is_some_and(|environment| environment.pull != facts.number().filter(|_| site.entry.ephemeral)) {
        return Some(Want { address: None, ..Want::for_site(site, Goal::Fault(notes::taken_state())) });
    }
    if environment.is_some_and(|environment| environment.asleep) {
        return Some(Want::for_site(site, Goal::Rest("parked")).noting([notes::asleep()]));
    }
    let mut target = target(draft, merged, site, location, Purpose::Proposal);
    let mut notes: Vec<String> = new_rules.into_iter().collect();
    let succeeds = |(.., fate): &&Deletion| matches!(fate, Fate::Readdressed(new) if new.entry.name == site.entry.name);
    let left_behind = match deletions.iter().find(succeeds) {
        Some((old, location, _)) => Some(notes::state_left_behind(&old.entry.name, location.home == StateHome::Kept)),
        None => unmanaged_twin(draft, site, location),
    };
    target.needs_id = left_behind.is_some();
    notes.extend(left_behind);
    target.approval = match target.rules.approve {
        _ if !site.entry.ephemeral && facts.default.branch_of(&target.rules) != base.branch => {
            notes.push(notes::other_branch(facts.default.branch_of(&target.rules)));
            Approval::Never
        }
        Approve::Auto if !facts.is_trusted() || target.needs_id => Approval::ByComment,
        Approve::Auto if site.entry.ephemeral => Approval::ByRule,
        Approve::Auto => Approval::AfterMerge,
        Approve::Manual => Approval::ByComment,
    };
    notes.extend(site.entry.destroy.then(notes::destroy_flag));
    notes.extend(
        environment
            .and_then(|environment| environment.steward.as_ref())
            .map(|steward| notes::unapplied(facts, steward)),
    );
    notes.extend(draft.other_holder(&location.address).map(|holder| notes::locked(facts, holder)));
    Some(Want::for_site(site, pursue(draft, &location.address, target)).noting(notes))
}

/// A warning, if a project that was never applied looks like one whose state was left behind.
fn unmanaged_twin(draft: &Draft, site: &Site, location: &Location) -> Option<String> {
    let is_applied = draft.environments.get(&location.address).is_some_and(|own| own.condition != Condition::Planned);
    let is_kept = |other: &Environment| other.recipe.as_ref().is_some_and(|recipe| recipe.home == StateHome::Kept);
    let is_declared = |address: &&String| {
        let declares = |block: &String| {
            address.strip_prefix(block).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        site.root.blocks.iter().any(declares)
    };
    let is_twin = |other: &&Environment| {
        let resources = &other.state.resources;
        other.project == site.entry.name
            || (is_kept(other) && resources.iter().filter(is_declared).count() * 2 > resources.len())
    };
    let mut left = draft.environments.values().filter(|other| other.unmanaged && other.address != location.address);
    let twin = left.find(is_twin).filter(|_| !is_applied && !site.entry.ephemeral)?;
    Some(notes::state_left_behind(&twin.project, is_kept(twin)))
}

/// A standing project that an open pull request takes away.
fn deletion(draft: &Draft, base: &Tip, site: &Site, location: &Location, fate: Fate) -> Option<Want> {
    let default = &draft.facts.default;
    match fate {
        Fate::Deleted => {}
        Fate::Misplaced(dir) => return Some(Want::for_site(site, Goal::Fault(notes::misplaced(&site.entry.dir, dir)))),
        Fate::Present | Fate::Readdressed(_) => return None,
    }
    let mut target = target(draft, base, site, location, Purpose::Teardown);
    if target.rules.on_delete == OnDelete::Keep || default.branch_of(&target.rules) != base.branch {
        return Some(
            Want::for_site(site, Goal::Rest(KEPT))
                .noting([notes::kept_on_delete(draft.environments.get(&location.address))]),
        );
    }
    if target.rules.approve_teardown == Approve::Auto {
        target.approval = Approval::AfterMerge;
    }
    Some(Want::for_site(site, pursue(draft, &location.address, target)).noting([notes::destroyed_on_delete()]))
}

fn ending(draft: &Draft, environment: &Environment) -> Option<Want> {
    let cause = environment.ending.as_ref()?.cause;
    // The project is back, and the branch's pass is about to call this off.
    let is_back = draft.facts.base.as_ref().is_some_and(|base| base.at(&environment.address).is_some());
    if cause == Cause::Deleted && is_back && !environment.is_ephemeral() {
        return None;
    }
    // Resources that furrow never applied may be someone else's.
    let is_ours = environment.condition == Condition::Live || !environment.is_ephemeral();
    let by_rule = environment.rules.approve_teardown == Approve::Auto && is_ours && draft.facts.pull.is_some();
    let target =
        stored_target(environment, Purpose::Teardown, if by_rule { Approval::ByRule } else { Approval::ByComment });
    let goal = match target.filter(|_| environment.may_hold_resources()) {
        Some(target) => pursue(draft, &environment.address, target),
        None => Goal::Cleanup,
    };
    Some(Want::for_record(environment, goal).noting([notes::ending(cause)]))
}

/// A standing project that this pull request applied, and that will not be merged as applied.
fn take_back(draft: &Draft, environment: &Environment) -> Option<Want> {
    let facts = draft.facts;
    if facts.merged_tree().is_some_and(|merged| merged.may_have(environment)) || facts.has_landed(environment) {
        return None;
    }
    let branch = facts.default.branch_of(&environment.rules);
    let Some(base) = facts.base.iter().chain([&facts.default]).find(|tip| tip.branch == branch) else {
        return Some(Want::for_record(environment, Goal::Fault(notes::cannot_take_back(branch))));
    };
    let (target, note) = match base.at(&environment.address) {
        Some((site, location)) => {
            (target(draft, base, site, location, Purpose::TakeBack), notes::take_back(&base.branch))
        }
        // What was there before this pull request is not its to destroy.
        None if environment.tracked.is_some() || environment.unmanaged || environment.inherited => return None,
        None => (
            stored_target(environment, Purpose::TakeBack, Approval::ByComment)?,
            notes::take_back_by_destroying(&base.branch),
        ),
    };
    Some(
        Want::for_record(environment, pursue(draft, &environment.address, Target { needs_id: true, ..target }))
            .noting([note]),
    )
}

/// A standing project whose branch has moved on from what was last applied.
fn catch_up(draft: &Draft, environment: &Environment) -> Option<Want> {
    let facts = draft.facts;
    let base = facts.base.as_ref().filter(|_| !environment.is_ephemeral() && !facts.is_open())?;
    let (site, location) = base.at(&environment.address)?;
    let mut target = target(draft, base, site, location, Purpose::CatchUp);
    let left_behind = unmanaged_twin(draft, site, location);
    target.needs_id = left_behind.is_some();
    if target.rules.approve == Approve::Auto && facts.is_trusted() && !target.needs_id {
        target.approval = Approval::ByRuleIfShown;
    }
    let notes = [notes::catch_up(base, facts.pull.is_some())]
        .into_iter()
        .chain(left_behind)
        .chain(site.entry.destroy.then(notes::destroy_flag));
    Some(Want::for_site(site, pursue(draft, &location.address, target)).noting(notes))
}

/// An environment of this pull request that its head no longer speaks of.
fn left_over(environment: &Environment) -> Option<Want> {
    let (word, note) = match environment.condition {
        _ if !environment.is_ephemeral() => return None,
        Condition::Parked if environment.asleep => ("parked", notes::asleep()),
        Condition::Live => ("live", notes::left_over()),
        Condition::Planned | Condition::Parked => return None,
    };
    Some(Want::for_record(environment, Goal::Rest(word)).noting([note]))
}

fn drift(draft: &Draft, environment: &Environment) -> Option<Want> {
    let default = &draft.facts.default;
    draft.facts.policy.drift_interval?;
    let (site, location) = default.at(&environment.address)?;
    let is_parked = site.entry.destroy || environment.condition == Condition::Parked;
    if is_parked || environment.steward.is_some() || default.branch_of(&site.entry.rules) != default.branch {
        return None;
    }
    let target = Target { needs_id: true, ..target(draft, default, site, location, Purpose::Drift) };
    Some(Want::for_site(site, pursue(draft, &location.address, target)).noting([notes::drift(default)]))
}
