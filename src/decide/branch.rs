//! What commits on a base branch mean for its standing projects.
//!
//! It plans nothing itself. It marks which subject owes each catch-up or teardown, and wakes it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::draft::environment_writes;
use super::lifecycle;
use super::tip::{Fate, Tip};
use crate::model::{
    Address, Checkout, Digest, Environment, Location, Policy, PullNumber, Recipe, Records, RepoKey, RunId, Site, Topic,
    Writes,
};

pub struct Facts {
    pub now: Timestamp,
    pub seed: Digest,
    pub repo: RepoKey,
    pub policy: Policy,
    pub default: Tip,
    /// The branch as last seen, if git still has that commit.
    pub before: Option<Tip>,
    /// The way from there to its tip, which is the last.
    pub steps: Vec<Step>,
}

/// The branch after one merge, or after direct pushes.
pub struct Step {
    pub tip: Tip,
    pub merge: Option<Merge>,
}

pub struct Merge {
    pub pull: PullNumber,
    /// The branch one commit earlier. A rebase brings more than one, so `planned` tells the rest.
    pub parent: Option<Tip>,
    pub planned: BTreeSet<Address>,
}

pub struct Decision {
    pub writes: Writes,
    pub sources: Vec<Checkout>,
    /// It puts something on a drift issue.
    pub blames_a_push: bool,
}

struct Ledger<'a> {
    facts: &'a Facts,
    environments: BTreeMap<Address, Environment>,
    foreign: &'a BTreeSet<Address>,
    sources: Vec<Checkout>,
}

pub fn decide(facts: &Facts, records: &Records) -> Decision {
    let mut ledger =
        Ledger { facts, environments: records.environments.clone(), foreign: &records.foreign, sources: Vec::new() };
    let mut before = facts.before.as_ref();
    for step in &facts.steps {
        ledger.follow_deletions(before, step);
        ledger.follow_changes(before, step);
        before = Some(&step.tip);
    }
    let mut wake: BTreeSet<Topic> =
        facts.steps.iter().filter_map(|step| Some(Topic::Pull(step.merge.as_ref()?.pull))).collect();
    if let Some(tip) = before.filter(|tip| facts.policy.drift_interval.is_some() && tip.branch == facts.default.branch)
    {
        for (site, location) in tip
            .standing()
            .filter(|(site, _)| site.entry.rules.branch.as_ref().is_none_or(|branch| *branch == tip.branch))
        {
            wake.extend(ledger.record(tip, site, location).map(|_| Topic::Drift(location.address.clone())));
        }
    }
    let Ledger { environments, sources, .. } = ledger;
    let (environments, _) = environment_writes(&records.environments, environments);
    let mut blames_a_push = false;
    for environment in &environments {
        let former = records.environments.get(&environment.address).and_then(|old| old.steward.clone());
        blames_a_push |= former != environment.steward && matches!(environment.steward, Some(Topic::Drift(_)));
        wake.extend(former.into_iter().chain(environment.steward.clone()));
    }
    Decision { writes: Writes { environments, wake, ..Writes::default() }, sources, blames_a_push }
}

impl Ledger<'_> {
    /// Where a tip's rules come from: itself, on the default branch.
    fn lawgiver<'t>(&'t self, tip: &'t Tip) -> &'t Tip {
        if tip.branch == self.facts.default.branch { tip } else { &self.facts.default }
    }

    fn belongs_on(&self, tip: &Tip, site: &Site) -> bool {
        self.facts.default.branch_of(&self.lawgiver(tip).rules_for(site)) == tip.branch
    }

    /// A project's record, begun if need be, and brought up to what `tip` says.
    fn record(&mut self, tip: &Tip, site: &Site, location: &Location) -> Option<&mut Environment> {
        let facts = self.facts;
        if self.foreign.contains(&location.address) {
            return None;
        }
        let rules = self.lawgiver(tip).rules_for(site);
        let generation = RunId(Digest::of(&(&facts.seed, &location.address)).prefix(20));
        let environment = self.environments.entry(location.address.clone());
        let environment = environment.or_insert_with(|| {
            lifecycle::begin(&facts.repo, site, location, None, rules.clone(), generation, facts.now)
        });
        if environment.is_ephemeral() {
            return None;
        }
        environment.rules = rules;
        (environment.project, environment.dir) = (site.entry.name.clone(), site.entry.dir.clone());
        environment.depends_on = tip.upstream_of(site);
        environment.tracked = Some(tip.branch.clone());
        Some(environment)
    }

    fn follow_changes(&mut self, before: Option<&Tip>, step: &Step) {
        for (site, location) in step.tip.standing() {
            let known = self.environments.get(&location.address);
            let changed = match before {
                Some(before) => !before.has_unchanged(site),
                None => known.is_some_and(|environment| environment.applied.is_some()),
            };
            if !(changed || known.is_some()) || !self.belongs_on(&step.tip, site) {
                continue;
            }
            let steward = steward(step, &location.address, |parent| !parent.has_unchanged(site));
            let Some(environment) = self.record(&step.tip, site, location) else { continue };
            lifecycle::restore(environment);
            if changed && environment.ending.is_none() {
                // A run under way may be about to change what was last applied.
                let is_in_step = environment.writer.is_none() && lifecycle::matches(environment, &site.root.inputs);
                environment.steward = (!is_in_step).then_some(steward);
                environment.waits_for = None;
                // What was applied some other way came from this source, and findings compare with it.
                if let Some((before, (old, location))) =
                    before.and_then(|before| Some((before, before.at(&location.address)?)))
                    && environment.recipe.is_none()
                {
                    environment.recipe = Some(before.recipe(old, location, None));
                    self.sources.push(old.root.checkout.clone());
                }
            }
        }
    }

    fn follow_deletions(&mut self, before: Option<&Tip>, step: &Step) {
        let facts = self.facts;
        let mut fates = BTreeMap::new();
        for (before, (site, location)) in
            before.into_iter().flat_map(|before| before.standing().map(move |site| (before, site)))
        {
            if step.tip.at(&location.address).is_some() || !self.belongs_on(before, site) {
                continue;
            }
            // This is the last source that has the project, so it is what a teardown runs from.
            if let Some(environment) = self.record(before, site, location) {
                let inputs = environment.recipe.take().map(|applied| applied.inputs).unwrap_or_default();
                let steps = facts.policy.steps(&environment.rules);
                environment.recipe = Some(Recipe { inputs, steps, ..before.recipe(site, location, None) });
                self.sources.push(site.root.checkout.clone());
                fates.insert(&location.address, step.tip.fate_of(before, site, location));
            }
        }
        let is_followed = |environment: &&mut Environment| {
            environment.tracked.as_ref() == Some(&step.tip.branch)
                && !environment.unmanaged
                && environment.ending.is_none()
        };
        for environment in self.environments.values_mut().filter(is_followed) {
            let address = environment.address.clone();
            let fate = fates.get(&address).copied().unwrap_or_else(|| {
                step.tip.fate(&address, &environment.project, &environment.dir, &environment.workspace)
            });
            match fate {
                Fate::Present => continue,
                // Without the commit that deleted it, a move cannot be told from a deletion.
                Fate::Deleted if fates.contains_key(&address) => lifecycle::delete(environment, facts.now),
                Fate::Deleted | Fate::Readdressed(_) | Fate::Misplaced(_) => environment.unmanaged = true,
            }
            environment.steward =
                environment.ending.is_some().then(|| steward(step, &address, |parent| parent.at(&address).is_some()));
            environment.waits_for = None;
        }
    }
}

/// The merged pull request if it touched the project, and else the project's drift issue.
fn steward(step: &Step, address: &Address, last_commit_did: impl Fn(&Tip) -> bool) -> Topic {
    let touched =
        |merge: &&Merge| merge.planned.contains(address) || merge.parent.as_ref().is_some_and(&last_commit_did);
    step.merge.as_ref().filter(touched).map_or_else(|| Topic::Drift(address.clone()), |merge| Topic::Pull(merge.pull))
}
