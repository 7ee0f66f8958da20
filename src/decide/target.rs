//! A plan that should exist: what it is made from, what makes it stale, and what its apply needs.

use std::collections::{BTreeMap, BTreeSet};

use super::draft::PassState;
use super::inputs::{self, Lack};
use super::ownership::Fit;
use super::{Facts, ProjectTree, lifecycle, reuse};
use crate::model::{
    BlobId, Checkout, Digest, Environment, LocatedProject, Location, People, Policies, Purpose, Rules, RunSource,
    StateId, StateStorage,
};

pub(super) struct PlanSpec {
    pub purpose: Purpose,
    pub destroy: bool,
    pub source: RunSource,
    /// `None` if the source is in the store already.
    pub located: Option<LocatedProject>,
    /// A plan made on another basis is stale.
    pub fingerprint: Digest,
    pub rules: Rules,
    pub upstream: Vec<StateId>,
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

impl PlanSpec {
    /// A plan of a project as `tip` has it, to be approved by comment.
    pub fn new(
        pass: &PassState,
        tree: &ProjectTree,
        located: &LocatedProject,
        location: &Location,
        purpose: Purpose,
    ) -> Self {
        let (facts, state_id) = (pass.facts, &location.state_id);
        let environment = pass.environments.get(state_id);
        let mut rules = facts.default.rules_for(located);
        rules.unhonoured.extend(located.entry.rules.unhonoured.iter().cloned());
        let destroy = located.entry.destroy || purpose == Purpose::Teardown;
        let (inputs, lack) = match inputs::resolve(pass, tree, located, environment.filter(|_| destroy)) {
            Ok(inputs) => (inputs, None),
            Err(lack) => (BTreeMap::new(), Some(lack)),
        };
        let source =
            RunSource { inputs, steps: facts.settings.steps(&rules), ..tree.source(located, location, facts.pull()) };
        let policies = policies(facts, &rules.policies);

        let upstream = tree.upstream_of(located);
        let applied_at = |state_id| pass.environments.get(state_id)?.applied.as_ref().map(|applied| applied.at);
        let surroundings = (
            reuse::head_in_basis(pass, located, &source, state_id),
            pass.subject_state.checked_at.filter(|_| purpose == Purpose::Drift),
            pass.other_holder(state_id),
            upstream.iter().map(applied_at).collect::<Vec<_>>(),
        );
        let fingerprint = Digest::of(&(purpose, &located.root.inputs, surroundings));
        let fingerprint = also(fingerprint, (!source.inputs.is_empty()).then_some(&source.inputs));
        let fingerprint = also(fingerprint, (!source.steps.is_empty()).then_some(&source.steps));
        let fingerprint = also(fingerprint, (!rules.ignore_findings.is_empty()).then_some(&rules.ignore_findings));
        let fingerprint = also(fingerprint, pass.subject_state.unlocked.get(state_id));
        Self {
            purpose,
            destroy,
            located: Some(located.clone()),
            fingerprint: completed(fingerprint, facts, &source, policies.as_ref()),
            upstream,
            approval: Approval::ByComment,
            needs_id: false,
            lack,
            before: before(facts, located, environment, purpose),
            policies,
            appliers: appliers(facts, facts.default.appliers_for(located)),
            has_unapproved_code: false,
            fit: None,
            source,
            rules,
        }
    }

    /// A destroy plan from source in the store. Only a change to the state or to a policy makes it stale.
    pub fn stored(facts: &Facts, environment: &Environment, purpose: Purpose, approval: Approval) -> Option<Self> {
        let source = lifecycle::teardown_source(environment)?.clone();
        let fingerprint = Digest::of(&(purpose, environment.teardown.as_ref().map(|teardown| teardown.since)));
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
            before: Some(Before::applied(&source)),
            fingerprint: completed(fingerprint, facts, &source, policies.as_ref()),
            source,
            located: None,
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
        !facts.settings.allow_steps && !self.rules.steps.is_empty()
    }

    /// A key that is not honoured, and that could have stopped an apply.
    pub fn barred_by(&self, facts: &Facts) -> Option<&str> {
        let unhonoured = self.rules.unhonoured.iter().find(|key| key.blocks).map(|key| key.key.as_str());
        unhonoured.or(self.skips_steps(facts).then_some("steps"))
    }
}

impl Before {
    fn applied(source: &RunSource) -> Self {
        Self { source: source.archive.clone(), var_files: source.var_files.clone(), checkout: None }
    }
}

/// The base's source, unless the infrastructure is known to come from another.
fn before(
    facts: &Facts,
    located: &LocatedProject,
    environment: Option<&Environment>,
    purpose: Purpose,
) -> Option<Before> {
    let differs_from_base = |environment: &&Environment| match purpose {
        Purpose::CatchUp | Purpose::Rollback => true,
        _ if environment.is_ephemeral() => environment.applied.is_some(),
        _ => environment.pending_on.is_some(),
    };
    let applied = environment.filter(differs_from_base).and_then(|environment| environment.source.as_ref());
    applied.map(Before::applied).or_else(|| {
        let root = &facts.base.as_ref()?.counterpart(located)?.root;
        let checkout = Some(root.checkout.clone());
        Some(Before { source: root.checkout.id.clone(), var_files: root.var_files.clone(), checkout })
    })
}

fn policies(facts: &Facts, paths: &BTreeSet<String>) -> Option<Policies> {
    let server = facts.settings.server_policies.is_some();
    let checkout = facts.default.common.policies.as_ref().filter(|_| !paths.is_empty());
    (server || !paths.is_empty()).then(|| Policies {
        source: checkout.map(|checkout| checkout.id.clone()),
        paths: paths.iter().cloned().collect(),
        server,
    })
}

fn appliers(facts: &Facts, of_project: Vec<People>) -> Vec<People> {
    [facts.settings.appliers.clone()].into_iter().chain(of_project).filter(|people| !people.is_empty()).collect()
}

/// Adds what makes any plan stale, wherever its source is from.
fn completed(fingerprint: Digest, facts: &Facts, source: &RunSource, policies: Option<&Policies>) -> Digest {
    // The saved plans of a schema 4 store name the state itself, and not a copy.
    let fingerprint = also(fingerprint, (source.storage == StateStorage::Local).then_some("copy"));
    also(fingerprint, policies.map(|policies| (policies, &facts.settings.server_policies)))
}

/// Bases are stored, so what a project does not use leaves its basis as it was.
fn also(fingerprint: Digest, part: Option<impl serde::Serialize>) -> Digest {
    match part {
        Some(part) => Digest::of(&(fingerprint, part)),
        None => fingerprint,
    }
}
