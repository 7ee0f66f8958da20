//! A plan that should exist: what it is made from, what makes it stale, and what its apply needs.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::inputs::{self, MissingInput};
use super::ownership::RollbackScope;
use super::upstream::applied_times;
use crate::decide::facts::{Facts, ProjectTree};
use crate::decide::lifecycle::Environment;
use crate::decide::pass_state::PassState;
use crate::model::{
    BlobId, Checkout, Digest, LocatedProject, Location, People, Policies, Purpose, Rules, Run, RunSource, Sha, StateId,
    Unsupported,
};

pub struct PlanSpec {
    pub purpose: Purpose,
    pub destroy: bool,
    pub source: RunSource,
    /// These are `None` if the source is in the store already.
    pub located: Option<LocatedProject>,
    pub checkout: Option<Checkout>,
    /// A plan with another fingerprint is stale.
    pub fingerprint: Digest,
    /// The head that the fingerprint names, while the pull request is open.
    pub head: Option<Sha>,
    pub rules: Rules,
    /// The states that apply before it.
    pub upstream: Arc<[StateId]>,
    /// When the last apply ended that may have changed what it reads.
    pub upstream_applied_at: Option<Timestamp>,
    pub approval: Approval,
    /// `furrow apply` must name the plan id.
    pub needs_id: bool,
    /// Why `source` does not have its upstream outputs yet.
    pub missing_input: Option<MissingInput>,
    pub before: Option<Before>,
    pub policies: Option<Policies>,
    /// The `appliers` lists. Whoever applies the plan must be on all of them.
    pub appliers: Vec<People>,
    /// The plan is a destroy from pull request code that has never passed the gate, so every rule applies to it.
    pub has_unapproved_code: bool,
    /// Set for a rollback, once it has been planned.
    pub rollback_scope: Option<RollbackScope>,
}

/// The project's source from before the change that is planned.
pub struct Before {
    pub source: BlobId,
    pub var_files: Vec<String>,
    /// `None` if it is in the store already.
    pub checkout: Option<Checkout>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Approval {
    ByComment,
    ByRule,
    /// By rule if it has the changes that the report showed before the merge, and otherwise by comment.
    ByRuleIfShown,
    /// By rule, once the pull request has merged.
    AfterMerge,
    /// It is for reading only.
    Never,
}

impl PlanSpec {
    /// A plan of a project as `tree` has it, to be approved by comment.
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
        rules.unsupported.extend(located.entry.rules.unsupported.iter().cloned());
        let destroy = located.entry.destroy || purpose == Purpose::Teardown;
        let (inputs, missing_input) = match inputs::resolve(pass, tree, located, environment.filter(|_| destroy)) {
            Ok(inputs) => (inputs, None),
            Err(missing_input) => (BTreeMap::new(), Some(missing_input)),
        };
        let source = RunSource { inputs, ..tree.source(located, facts.pull()) };
        let policies = policies(facts, &rules.policies);

        let head = head_of_plan(pass, located, &source, state_id);
        let fingerprint_at = |applied: &[Timestamp]| {
            let surroundings = (
                head,
                pass.subject_state.checked_at.filter(|_| purpose == Purpose::Drift),
                (pass.other_holder(state_id), pass.subject_state.unlocked.get(state_id)),
                applied,
            );
            let code = (&located.root.inputs, &source.inputs, &source.steps, &rules.ignore_findings);
            let mut own = fingerprint(facts, policies.as_ref(), (purpose, code, &source.address, surroundings));
            // Added apart, so that the stored fingerprints of other projects stay as they are.
            if !source.env.is_empty() || !source.tuning.is_empty() {
                own = Digest::of(&(own, &source.env, &source.tuning));
            }
            if let Some(unit) = &source.unit {
                own = Digest::of(&(own, &unit.links.reads));
            }
            with_server_inputs(facts, own, &source, &located.entry.name)
        };
        let times = applied_times(pass, tree, located, state_id);
        let of_last_plan = pass.last_plan(state_id).and_then(|plan| Some(&plan.as_plan()?.fingerprint));
        let fingerprint = match fingerprint_at(&times.for_last_plan) {
            kept if times.for_last_plan == times.now || Some(&kept) == of_last_plan => kept,
            _ => fingerprint_at(&times.now),
        };
        Self {
            purpose,
            destroy,
            located: Some(located.clone()),
            fingerprint,
            head: head.cloned(),
            checkout: Some(tree.checkout(located)),
            upstream: located.upstream.clone(),
            upstream_applied_at: times.for_last_plan.into_iter().max(),
            approval: Approval::ByComment,
            needs_id: false,
            missing_input,
            before: before(facts, located, environment, purpose),
            policies,
            appliers: appliers(facts, facts.default.appliers_for(located)),
            has_unapproved_code: false,
            rollback_scope: None,
            source,
            rules,
        }
    }

    /// A destroy plan from source in the store. Only a change to the state, a policy or the server makes it stale.
    pub fn stored(facts: &Facts, environment: &Environment, purpose: Purpose, approval: Approval) -> Option<Self> {
        let source = environment.teardown_source()?.clone();
        let since = environment.teardown().map(|teardown| teardown.since);
        let mut rules = environment.rules.clone();
        let has_unapproved_code = !environment.has_approved_code();
        // Rules must not block a preview's teardown, or it would stay alive.
        let (policies, appliers) = if environment.is_ephemeral() && !has_unapproved_code {
            rules.unsupported.clear();
            rules.steps.clear();
            (None, Vec::new())
        } else {
            let is_still_named = |path: &String| facts.default.all_rules().any(|rules| rules.policies.contains(path));
            rules.policies.retain(is_still_named);
            rules.policies.extend(facts.default.common.rules.policies.iter().cloned());
            (policies(facts, &rules.policies), appliers(facts, vec![rules.appliers.clone()]))
        };
        let own = fingerprint(facts, policies.as_ref(), (purpose, since));
        Some(Self {
            purpose,
            destroy: true,
            before: Some(Before::applied(&source)),
            fingerprint: with_server_inputs(facts, own, &source, &environment.project),
            head: None,
            source,
            located: None,
            rules,
            checkout: None,
            upstream: Arc::default(),
            upstream_applied_at: None,
            approval,
            needs_id: false,
            missing_input: None,
            policies,
            appliers,
            has_unapproved_code,
            rollback_scope: None,
        })
    }

    /// Whether `run` planned or applied exactly this code, and nothing has happened since that calls for doing so
    /// again. Such a run stands even if its fingerprint has changed, as it does with a new policy or a new furrow.
    pub fn repeats(&self, pass: &PassState, run: &Run) -> bool {
        let Some(planned) = run.operation.planned().filter(|planned| planned.purpose == self.purpose) else {
            return false;
        };
        let (state_id, source) = (&run.state_id, &self.source);
        let is_same_code = match &self.located {
            Some(located) => {
                planned.inputs.as_ref() == Some(&located.root.inputs)
                    && (&run.source.inputs, &run.source.steps, &run.source.env)
                        == (&source.inputs, &source.steps, &source.env)
                    && self.head.as_ref().is_none_or(|head| [head, &source.commit].contains(&&run.source.commit))
            }
            None => run.source.archive == source.archive,
        };
        let plan = pass.run(state_id, run.plan_run()).map_or(run, Rc::as_ref);
        let teardown_began =
            pass.environments.get(state_id).and_then(|environment| Some(environment.teardown()?.since));
        let is_undisturbed = self.upstream_applied_at.max(teardown_began) <= Some(plan.created_at)
            && pass.other_holder(state_id).is_none()
            && pass.subject_state.unlocked.get(state_id).is_none_or(|runs_before| *runs_before < plan.sequence);
        is_same_code && is_undisturbed && self.purpose != Purpose::Drift && !run.changed_nothing()
    }

    /// Whether it has steps that the server does not run.
    pub fn skips_steps(&self, facts: &Facts) -> bool {
        self.rules.has_forbidden_steps(facts.settings.allow_steps)
    }

    /// An unsupported key that blocks applies, because it could have been meant to stop them.
    pub fn blocking_key(&self, facts: &Facts) -> Option<Unsupported> {
        let steps = || Unsupported {
            key: "steps".into(),
            instead: "The server does not run them: the operator can set `allow_steps = true`.".into(),
            blocks: true,
        };
        self.rules.unsupported.iter().find(|key| key.blocks).cloned().or_else(|| self.skips_steps(facts).then(steps))
    }
}

impl Before {
    fn applied(source: &RunSource) -> Self {
        Self { source: source.archive.clone(), var_files: source.var_files.clone(), checkout: None }
    }
}

/// The source for findings to compare with: the base branch's, unless the infrastructure is known to come from another.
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
        let base = facts.base.as_ref()?;
        let old = base.counterpart(located)?;
        let checkout = base.checkout(old);
        Some(Before { source: checkout.id.clone(), var_files: old.root.var_files.clone(), checkout: Some(checkout) })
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

/// A change to the policies makes any plan stale, as does a change to its own `inputs`.
fn fingerprint(facts: &Facts, policies: Option<&Policies>, inputs: impl Serialize) -> Digest {
    Digest::of(&(inputs, policies, policies.and(facts.settings.server_policies.as_ref())))
}

fn with_server_inputs(facts: &Facts, own: Digest, source: &RunSource, project: &str) -> Digest {
    (facts.server_inputs)(source, project).map_or(own.clone(), |inputs| Digest::of(&(own, inputs)))
}

/// The head to put in a plan's fingerprint. It is an earlier head if the plan was reused after a push.
fn head_of_plan<'a>(
    pass: &'a PassState,
    located: &LocatedProject,
    source: &RunSource,
    state_id: &StateId,
) -> Option<&'a Sha> {
    // A step gets the commit's id, so its result may differ for every commit.
    let may_tell_commits_apart = located.root.follows_commit || !source.steps.is_empty();
    let head = pass.facts.open_head()?;
    Some(pass.subject_state.reused_heads.get(state_id).filter(|_| !may_tell_commits_apart).unwrap_or(head))
}
