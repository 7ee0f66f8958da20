//! The goals that come from an environment's record: teardowns, catch-ups and drift checks.

use itertools::chain;

use super::inputs;
use super::note::Note;
use super::plan_spec::{Approval, PlanSpec};
use super::project::{DesiredProject, Goal, Reason, Skip, plan_when_possible};
use super::proposed::unmanaged_twin;
use super::readers::{has_caught_up, with_new_inputs, with_new_outputs};
use crate::decide::facts::ProjectTree;
use crate::decide::lifecycle::{Environment, TeardownReason};
use crate::decide::pass_state::PassState;
use crate::model::{Approve, LocatedProject, Location, Purpose};

pub fn teardown(pass: &PassState, environment: &Environment) -> Option<DesiredProject> {
    let reason = environment.teardown()?.reason;
    // The project is back, and the branch's pass is about to call this off.
    let is_back = pass.facts.on_base(&environment.state_id).is_some();
    if reason == TeardownReason::Deleted && is_back && !environment.is_ephemeral() {
        return None;
    }
    let (facts, rules) = (pass.facts, &environment.rules);
    // Resources that furrow never applied may be someone else's.
    let is_ours = environment.is_live() || !environment.is_ephemeral();
    let would_run_anyway = environment.is_ephemeral() && rules.approve == Approve::Auto && facts.is_trusted();
    let has_rule = rules.approve_teardown == Approve::Auto
        && is_ours
        && facts.subject.topic.pull().is_some()
        && (environment.has_approved_code() || would_run_anyway);
    let approval = match (has_rule, environment.is_ephemeral()) {
        (true, true) => Approval::ByRule,
        (true, false) => Approval::ByRuleIfShown,
        (false, _) => Approval::ByComment,
    };
    let spec = PlanSpec::stored(facts, environment, Purpose::Teardown, approval);
    let goal = match spec.filter(|_| environment.may_hold_resources()) {
        Some(mut spec) => {
            spec.missing_input = inputs::complete(pass, environment, &mut spec.source).err();
            plan_when_possible(pass, &environment.state_id, spec)
        }
        None => Goal::Cleanup,
    };
    Some(DesiredProject::for_record(environment, goal).noting([Note::Teardown(reason)]))
}

/// A standing project whose branch has moved on from what was last applied.
pub fn catch_up(pass: &PassState, environment: &Environment) -> Option<DesiredProject> {
    let facts = pass.facts;
    let base = facts.base.as_ref().filter(|_| !environment.is_ephemeral() && !facts.is_open())?;
    let (located, location) = base.at(&environment.state_id)?;
    let mut spec = PlanSpec::new(pass, base, located, location, Purpose::CatchUp);
    let left_behind = unmanaged_twin(pass, located, location);
    spec.needs_id = left_behind.is_some() || !environment.leaks.is_empty();
    if spec.rules.approve == Approve::Auto && facts.is_trusted() && !spec.needs_id {
        spec.approval = Approval::ByRuleIfShown;
    }
    let catch_up = Note::CatchUp { branch: base.branch.clone(), commit: base.commit.clone() };
    let notes = chain!([catch_up], left_behind, located.entry.destroy.then_some(Note::DestroyFlag));
    Some(DesiredProject::for_project(located, plan_when_possible(pass, &location.state_id, spec)).noting(notes))
}

/// After the merge, a standing project that takes outputs from a project that this subject applied.
pub fn dependant_catch_up(
    pass: &PassState,
    base: &ProjectTree,
    located: &LocatedProject,
    location: &Location,
) -> Option<DesiredProject> {
    let default = &pass.facts.default;
    // The record gets the new values when an apply starts, so equal values do not show that the apply succeeded.
    let is_unfinished = pass.last_apply(&location.state_id).is_some_and(|apply| !apply.succeeded());
    let is_behind = |upstream: &&LocatedProject| !has_caught_up(pass, located, upstream);
    let upstream = (inputs::applied_upstream(pass, base, located).filter(|_| is_unfinished))
        .or_else(|| with_new_inputs(pass, base, located))
        .or_else(|| Some(&with_new_outputs(pass, base, located).find(is_behind)?.entry.name))?;
    let is_pending_elsewhere = pass.environments.get(&location.state_id).is_some_and(|own| own.pending_on.is_some());
    if is_pending_elsewhere || default.branch_of(&default.rules_for(located)) != base.branch {
        return None;
    }
    let mut spec = PlanSpec::new(pass, base, located, location, Purpose::CatchUp);
    if spec.rules.approve == Approve::Auto && pass.facts.is_merged() && pass.facts.is_trusted() {
        spec.approval = Approval::ByRuleIfShown;
    }
    let project = DesiredProject::for_project(located, plan_when_possible(pass, &location.state_id, spec));
    Some(DesiredProject { reason: Some(Reason::TakesOutputsOf(upstream.to_owned())), ..project })
}

/// A live or parked preview whose project the pull request's head does not plan.
pub fn unplanned_preview(environment: &Environment) -> Option<DesiredProject> {
    let why = if environment.is_live() { Skip::Live } else { environment.is_parked().then_some(Skip::Parked)? };
    environment.is_ephemeral().then(|| DesiredProject::for_record(environment, Goal::Skip(why)))
}

pub fn drift(pass: &PassState, environment: &Environment) -> Option<DesiredProject> {
    let default = &pass.facts.default;
    pass.facts.settings.drift_interval?;
    let (located, location) = default.at(&environment.state_id)?;
    let is_parked = located.entry.destroy || environment.is_destroyed();
    if is_parked || environment.pending_on.is_some() || default.branch_of(&located.entry.rules) != default.branch {
        return None;
    }
    let spec = PlanSpec { needs_id: true, ..PlanSpec::new(pass, default, located, location, Purpose::Drift) };
    Some(DesiredProject::for_project(located, plan_when_possible(pass, &location.state_id, spec)).noting([Note::Drift]))
}
