//! What a subject wants of the environments that it answers for: teardowns, catch-ups and drift checks.

use super::proposed::{has_new_inputs, unmanaged_twin};
use super::{Goal, Reason, Want, pursue};
use crate::decide::draft::Draft;
use crate::decide::speech::notes;
use crate::decide::target::{Approval, Target};
use crate::decide::{Tip, inputs, lifecycle};
use crate::model::{Approve, Cause, Condition, Environment, Location, Purpose, Site};

pub(super) fn ending(draft: &Draft, environment: &Environment) -> Option<Want> {
    let cause = environment.ending.as_ref()?.cause;
    // The project is back, and the branch's pass is about to call this off.
    let is_back = draft.facts.base.as_ref().is_some_and(|base| base.at(&environment.address).is_some());
    if cause == Cause::Deleted && is_back && !environment.is_ephemeral() {
        return None;
    }
    let (facts, rules) = (draft.facts, &environment.rules);
    // Resources that furrow never applied may be someone else's.
    let is_ours = environment.condition == Condition::Live || !environment.is_ephemeral();
    let would_run_anyway = environment.is_ephemeral() && rules.approve == Approve::Auto && facts.is_trusted();
    let has_rule = rules.approve_teardown == Approve::Auto
        && is_ours
        && facts.subject.topic.pull().is_some()
        && (lifecycle::has_approved_code(environment) || would_run_anyway);
    let approval = match (has_rule, environment.is_ephemeral()) {
        (true, true) => Approval::ByRule,
        (true, false) => Approval::ByRuleIfShown,
        (false, _) => Approval::ByComment,
    };
    let target = Target::stored(facts, environment, Purpose::Teardown, approval);
    let goal = match target.filter(|_| environment.may_hold_resources()) {
        Some(target) => pursue(draft, &environment.address, target),
        None => Goal::Cleanup,
    };
    Some(Want::for_record(environment, goal).noting([notes::ending(cause)]))
}

/// A standing project whose branch has moved on from what was last applied.
pub(super) fn catch_up(draft: &Draft, environment: &Environment) -> Option<Want> {
    let facts = draft.facts;
    let base = facts.base.as_ref().filter(|_| !environment.is_ephemeral() && !facts.is_open())?;
    let (site, location) = base.at(&environment.address)?;
    let mut target = Target::new(draft, base, site, location, Purpose::CatchUp);
    let left_behind = unmanaged_twin(draft, site, location);
    target.needs_id = left_behind.is_some() || !environment.leaks.is_empty();
    if target.rules.approve == Approve::Auto && facts.is_trusted() && !target.needs_id {
        target.approval = Approval::ByRuleIfShown;
    }
    let notes = [notes::catch_up(base, facts.pull.is_some())]
        .into_iter()
        .chain(left_behind)
        .chain(site.entry.destroy.then(notes::destroy_flag));
    Some(Want::for_site(site, pursue(draft, &location.address, target)).noting(notes))
}

/// A standing project that takes an input from one that was applied from here, after the merge.
pub(super) fn follower(draft: &Draft, base: &Tip, site: &Site, location: &Location) -> Option<Want> {
    let default = &draft.facts.default;
    let upstream = inputs::applied_upstream(draft, base, site)?;
    let is_anothers = draft.environments.get(&location.address).is_some_and(|own| own.steward.is_some());
    if is_anothers || default.branch_of(&default.rules_for(site)) != base.branch {
        return None;
    }
    // Its record has the new values from when their apply starts.
    let is_unfinished = draft.last_apply(&location.address).is_some_and(|apply| !apply.succeeded());
    if !is_unfinished && has_new_inputs(draft, base, site).is_none() {
        return None;
    }
    let mut target = Target::new(draft, base, site, location, Purpose::CatchUp);
    if target.rules.approve == Approve::Auto && draft.facts.is_merged() && draft.facts.is_trusted() {
        target.approval = Approval::ByRuleIfShown;
    }
    let reason = Some(Reason::FedBy(upstream.to_owned()));
    Some(Want { reason, ..Want::for_site(site, pursue(draft, &location.address, target)) })
}

/// An environment of this pull request that its head no longer speaks of.
pub(super) fn left_over(environment: &Environment) -> Option<Want> {
    let (word, note) = match environment.condition {
        _ if !environment.is_ephemeral() => return None,
        Condition::Parked if environment.asleep => ("parked", notes::asleep()),
        Condition::Live => ("live", notes::left_over()),
        Condition::Planned | Condition::Parked => return None,
    };
    Some(Want::for_record(environment, Goal::Rest(word)).noting([note]))
}

pub(super) fn drift(draft: &Draft, environment: &Environment) -> Option<Want> {
    let default = &draft.facts.default;
    draft.facts.policy.drift_interval?;
    let (site, location) = default.at(&environment.address)?;
    let is_parked = site.entry.destroy || environment.condition == Condition::Parked;
    if is_parked || environment.steward.is_some() || default.branch_of(&site.entry.rules) != default.branch {
        return None;
    }
    let target = Target { needs_id: true, ..Target::new(draft, default, site, location, Purpose::Drift) };
    Some(Want::for_site(site, pursue(draft, &location.address, target)).noting([notes::drift(default)]))
}
