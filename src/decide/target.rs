//! A plan that should exist: what it is made from, what makes it stale, and what its apply needs.

use std::collections::{BTreeMap, BTreeSet};

use super::draft::Draft;
use super::inputs::{self, Lack};
use super::ownership::Fit;
use super::{Facts, Tip, lifecycle, reuse};
use crate::model::{
    Address, BlobId, Checkout, Digest, Environment, Location, People, Policies, Purpose, Recipe, Rules, Site, StateHome,
};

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
    /// Why `recipe` lacks its upstream outputs.
    pub lack: Option<Lack>,
    pub before: Option<Before>,
    pub policies: Option<Policies>,
    /// The lists that whoever applies it must all be on.
    pub appliers: Vec<People>,
    /// It is a destroy from a pull request's code that has not passed the gate, and so is exempt from no rule.
    pub has_unapproved_code: bool,
    /// Of a take-back, once it has been planned.
    pub fit: Option<Fit>,
}

/// The project's source from before the change that is planned.
pub(super) struct Before {
    pub source: BlobId,
    pub var_files: Vec<String>,
    /// `None` if it is in the store already.
    pub checkout: Option<Checkout>,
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

impl Target {
    /// A plan of a project as `tip` has it, to be approved by comment.
    pub fn new(draft: &Draft, tip: &Tip, site: &Site, location: &Location, purpose: Purpose) -> Self {
        let (facts, address) = (draft.facts, &location.address);
        let environment = draft.environments.get(address);
        let mut rules = facts.default.rules_for(site);
        rules.unhonoured.extend(site.entry.rules.unhonoured.iter().cloned());
        let destroy = site.entry.destroy || purpose == Purpose::Teardown;
        let (inputs, lack) = match inputs::resolve(draft, tip, site, environment.filter(|_| destroy)) {
            Ok(inputs) => (inputs, None),
            Err(lack) => (BTreeMap::new(), Some(lack)),
        };
        let recipe = Recipe { inputs, steps: facts.policy.steps(&rules), ..tip.recipe(site, location, facts.pull()) };
        let policies = policies(facts, &rules.policies);

        let upstream = tip.upstream_of(site);
        let applied_at = |address| draft.environments.get(address)?.applied.as_ref().map(|applied| applied.at);
        let surroundings = (
            reuse::head_in_basis(draft, site, &recipe, address),
            draft.memory.checked_at.filter(|_| purpose == Purpose::Drift),
            draft.other_holder(address),
            upstream.iter().map(applied_at).collect::<Vec<_>>(),
        );
        let basis = Digest::of(&(purpose, &site.root.inputs, surroundings));
        let basis = also(basis, (!recipe.inputs.is_empty()).then_some(&recipe.inputs));
        let basis = also(basis, (!recipe.steps.is_empty()).then_some(&recipe.steps));
        let basis = also(basis, (!rules.ignore_findings.is_empty()).then_some(&rules.ignore_findings));
        let basis = also(basis, draft.memory.unlocked.get(address));
        Self {
            purpose,
            destroy,
            site: Some(site.clone()),
            basis: completed(basis, facts, &recipe, policies.as_ref()),
            upstream,
            approval: Approval::ByComment,
            needs_id: false,
            lack,
            before: before(facts, site, environment, purpose),
            policies,
            appliers: appliers(facts, facts.default.appliers_for(site)),
            has_unapproved_code: false,
            fit: None,
            recipe,
            rules,
        }
    }

    /// A destroy plan from source in the store. Only a change to the state or to a policy makes it stale.
    pub fn stored(facts: &Facts, environment: &Environment, purpose: Purpose, approval: Approval) -> Option<Self> {
        let recipe = lifecycle::teardown_recipe(environment)?.clone();
        let basis = Digest::of(&(purpose, environment.ending.as_ref().map(|ending| ending.since)));
        let mut rules = environment.rules.clone();
        let has_unapproved_code = !lifecycle::has_approved_code(environment);
        // No rule may keep a pull request's environment alive.
        let (policies, appliers) = if environment.is_ephemeral() && !has_unapproved_code {
            (rules.unhonoured, rules.steps) = Default::default();
            (None, Vec::new())
        } else {
            let is_still_named = |path: &String| facts.default.all_rules().any(|rules| rules.policies.contains(path));
            rules.policies.retain(is_still_named);
            rules.policies.extend(facts.default.common.rules.policies.iter().cloned());
            (policies(facts, &rules.policies), appliers(facts, vec![rules.appliers.clone()]))
        };
        Some(Self {
            purpose,
            destroy: true,
            before: Some(Before::applied(&recipe)),
            basis: completed(basis, facts, &recipe, policies.as_ref()),
            recipe,
            site: None,
            rules,
            upstream: Vec::new(),
            approval,
            needs_id: false,
            lack: None,
            policies,
            appliers,
            has_unapproved_code,
            fit: None,
        })
    }

    /// Whether it has steps that the server does not run.
    pub fn skips_steps(&self, facts: &Facts) -> bool {
        !facts.policy.allow_steps && !self.rules.steps.is_empty()
    }

    /// A key that is not honoured, and that could have stopped an apply.
    pub fn barred_by(&self, facts: &Facts) -> Option<&str> {
        let unhonoured = self.rules.unhonoured.iter().find(|key| key.blocks).map(|key| key.key.as_str());
        unhonoured.or(self.skips_steps(facts).then_some("steps"))
    }
}

impl Before {
    fn applied(recipe: &Recipe) -> Self {
        Self { source: recipe.source.clone(), var_files: recipe.var_files.clone(), checkout: None }
    }
}

/// The base's source, unless the infrastructure is known to come from another.
fn before(facts: &Facts, site: &Site, environment: Option<&Environment>, purpose: Purpose) -> Option<Before> {
    let differs_from_base = |environment: &&Environment| match purpose {
        Purpose::CatchUp | Purpose::TakeBack => true,
        _ if environment.is_ephemeral() => environment.applied.is_some(),
        _ => environment.steward.is_some(),
    };
    let applied = environment.filter(differs_from_base).and_then(|environment| environment.recipe.as_ref());
    applied.map(Before::applied).or_else(|| {
        let root = &facts.base.as_ref()?.counterpart(site)?.root;
        let checkout = Some(root.checkout.clone());
        Some(Before { source: root.checkout.id.clone(), var_files: root.var_files.clone(), checkout })
    })
}

fn policies(facts: &Facts, paths: &BTreeSet<String>) -> Option<Policies> {
    let server = facts.policy.server_policies.is_some();
    let checkout = facts.default.common.policies.as_ref().filter(|_| !paths.is_empty());
    (server || !paths.is_empty()).then(|| Policies {
        source: checkout.map(|checkout| checkout.id.clone()),
        paths: paths.iter().cloned().collect(),
        server,
    })
}

fn appliers(facts: &Facts, of_project: Vec<People>) -> Vec<People> {
    [facts.policy.appliers.clone()].into_iter().chain(of_project).filter(|people| !people.is_empty()).collect()
}

/// Adds what makes any plan stale, wherever its source is from.
fn completed(basis: Digest, facts: &Facts, recipe: &Recipe, policies: Option<&Policies>) -> Digest {
    // The saved plans of a schema 4 store name the state itself, and not a copy.
    let basis = also(basis, (recipe.home == StateHome::Kept).then_some("copy"));
    also(basis, policies.map(|policies| (policies, &facts.policy.server_policies)))
}

/// Bases are stored, so what a project does not use leaves its basis as it was.
fn also(basis: Digest, part: Option<impl serde::Serialize>) -> Digest {
    match part {
        Some(part) => Digest::of(&(basis, part)),
        None => basis,
    }
}
