//! The goals of the projects that an open pull request changes or deletes.

use std::collections::{BTreeMap, BTreeSet};

use super::note::{Fault, Note};
use super::plan_spec::{Approval, PlanSpec};
use super::previews;
use super::project::{DesiredProject, Goal, Inspecting, Reason, Skip, Wait, plan_when_possible};
use super::readers::{with_new_inputs, with_new_outputs};
use super::rollback::is_reverted;
use crate::decide::facts::{Presence, ProjectTree};
use crate::decide::lifecycle::{Environment, TeardownReason};
use crate::decide::pass_state::PassState;
use crate::model::{
    Approve, LocateError, LocatedProject, Location, OnDelete, Purpose, Question, Rules, RunSetup, StateStorage,
};

type Deletion<'a> = (&'a LocatedProject, &'a Location, Presence<'a>);

pub fn proposed_projects(pass: &PassState, merged: &ProjectTree, base: &ProjectTree) -> Vec<DesiredProject> {
    let mut all = Vec::new();
    let gone = base.standing().filter(|(_, location)| merged.at(&location.state_id).is_none());
    let deletions: Vec<_> =
        gone.map(|(located, location)| (located, location, merged.presence_since(base, located, location))).collect();
    let dormant = previews::dormant(pass, merged);
    let mut reasons = reasons(pass, merged, base, &dormant);
    all.extend(merged.located.iter().filter_map(|located| match reasons.remove(located.entry.name.as_str()) {
        Some(_) if dormant.contains(located.entry.name.as_str()) => {
            let waits = Note::OnRequest(previews::label(pass.facts, located).cloned());
            let last_apply = located.state_id().and_then(|state_id| pass.last_apply(state_id));
            let gone =
                last_apply.filter(|apply| apply.is_full_destroy() && apply.succeeded()).map(|_| Note::WasTornDown);
            Some(DesiredProject::for_project(located, Goal::Skip(Skip::OnRequest)).noting(gone).noting([waits]))
        }
        Some(reason) => {
            let mut desired = proposal(pass, merged, base, located, &deletions);
            // No rule applies what the merge would not change.
            if let (Reason::Joined, Goal::Plan(spec)) = (&reason, &mut desired.goal)
                && spec.approval != Approval::Never
            {
                spec.approval = Approval::ByComment;
            }
            Some(DesiredProject { reason: Some(reason), ..desired })
        }
        None => with_new_rules(base, located),
    }));
    all.extend(
        deletions.iter().filter_map(|(located, location, presence)| deletion(pass, base, located, location, *presence)),
    );
    // Without its state furrow can destroy nothing, but the deletion must not go unmentioned.
    let unlocated = base.located.iter().filter(|old| old.location.is_err() && !old.entry.ephemeral);
    all.extend(unlocated.filter(|old| merged.named(&old.entry.name).is_none()).map(|old| {
        let goal = if old.awaits(Question::State) { Goal::Read(Vec::new()) } else { Goal::Skip(Skip::DeletedAndKept) };
        DesiredProject::for_project(old, goal)
    }));
    all
}

/// The projects that an open pull request plans, by name.
fn reasons<'a>(
    pass: &'a PassState,
    merged: &'a ProjectTree,
    base: &ProjectTree,
    dormant: &BTreeSet<&str>,
) -> BTreeMap<&'a str, Reason> {
    let requested: BTreeSet<_> = previews::requested(pass, merged).iter().map(|it| &it.entry.name).collect();
    let was_applied = |located: &LocatedProject, state_id| match located.entry.ephemeral {
        // The runs outlive a teardown, which must not be undone.
        true => pass.environments.contains_key(state_id) && pass.last_apply(state_id).is_some(),
        false => pass.own_work(state_id).is_some(),
    };
    let reason = |located: &'a LocatedProject| match located.state_id() {
        _ if !base.has_unchanged(located) => Some(Reason::Changed),
        Some(state_id) if is_reverted(pass, state_id) => None,
        Some(state_id) if was_applied(located, state_id) && !dormant.contains(located.entry.name.as_str()) => {
            Some(Reason::AlreadyApplied)
        }
        _ if requested.contains(&located.entry.name) => Some(Reason::Requested),
        _ => with_new_inputs(pass, merged, located)
            .or_else(|| Some(&with_new_outputs(pass, merged, located).next()?.entry.name))
            .map(|upstream| Reason::TakesOutputsOf(upstream.to_owned()))
            .or_else(|| pass.subject_state.joined.contains(&located.entry.name).then_some(Reason::Joined)),
    };
    let mut reasons: BTreeMap<_, _> =
        merged.located.iter().filter_map(|located| Some((located.entry.name.as_str(), reason(located)?))).collect();
    let started = reasons.keys().filter(|name| !dormant.contains(*name)).filter_map(|name| merged.named(name));
    let has_joined = |located: &&LocatedProject| matches!(reasons[located.entry.name.as_str()], Reason::Joined);
    let (joined, own): (Vec<_>, Vec<_>) = started.filter(|located| located.entry.ephemeral).partition(has_joined);
    let is_preview = |name: &str| merged.named(name).is_some_and(|located| located.entry.ephemeral);
    for (name, dependant) in merged.ancestors(own).into_iter().filter(|(name, _)| is_preview(name)) {
        if matches!(reasons.get(name), None | Some(Reason::Joined)) {
            reasons.insert(name, Reason::NeededBy(dependant.entry.name.clone()));
        }
    }
    // A plan that was only asked for must not set off the rule of a preview that it needs.
    for name in merged.ancestors(joined).into_keys().filter(|name| is_preview(name)) {
        reasons.entry(name).or_insert(Reason::Joined);
    }
    reasons
}

fn new_rules(base: &ProjectTree, located: &LocatedProject) -> Option<Note> {
    let RunSetup { steps, env, tuning } = located.setup.clone();
    let of_a_new_project = Rules { steps, env, tuning, ..Rules::defaults(located.entry.ephemeral) };
    let old = located.by_pattern.as_deref().or_else(|| base.entry_of(located));
    let keys = located.entry.rules.differences(old.map_or(&of_a_new_project, |old| &old.rules));
    (!keys.is_empty()).then_some(Note::NewRules(keys))
}

/// A project for which an open pull request changes only the rules.
fn with_new_rules(base: &ProjectTree, located: &LocatedProject) -> Option<DesiredProject> {
    let known = &base.entry_of(located).filter(|old| old.rules != located.entry.rules)?.rules.unsupported;
    let unsupported = located.entry.rules.unsupported.difference(known).cloned().map(Note::Unsupported);
    let notes: Vec<Note> = new_rules(base, located).into_iter().chain(unsupported).collect();
    (!notes.is_empty()).then(|| DesiredProject::for_project(located, Goal::Skip(Skip::NotPlanned)).noting(notes))
}

/// A project as an open pull request would have it.
fn proposal(
    pass: &PassState,
    merged: &ProjectTree,
    base: &ProjectTree,
    located: &LocatedProject,
    deletions: &[Deletion],
) -> DesiredProject {
    let facts = pass.facts;
    let environment = located.state_id().and_then(|state_id| pass.environments.get(state_id));
    let project = |goal| DesiredProject::for_project(located, goal);
    let is_asked_for = pass.subject_state.asked_plans.get(&located.entry.name) == Some(&located.root.inputs);
    let is_plannable = matches!(located.location, Ok(_) | Err(LocateError::NotYet { .. }));
    let is_parked = environment.is_some_and(Environment::is_parked);
    if located.entry.plans_by_comment && is_plannable && !is_asked_for && !is_parked && pass.may_plan_head() {
        return project(Goal::Wait(Wait::Comment(located.root.inputs.clone()))).noting(new_rules(base, located));
    }
    let location = match &located.location {
        Ok(location) => location,
        Err(LocateError::NotYet { .. }) if !pass.may_plan_head() => return project(Goal::Wait(Wait::Trust)),
        Err(LocateError::NotYet { .. }) => {
            return project(Goal::Inspect(Box::new(Inspecting::new(merged, located, Question::State, facts.pull()))));
        }
        Err(LocateError::Unmerged(lacks)) => {
            return project(Goal::Skip(Skip::NotPlanned)).noting([Note::Unmerged(*lacks)]);
        }
        Err(fault) => return project(Goal::Fault(Fault::Unlocated(fault.clone()))),
    };
    if environment.is_some_and(|environment| environment.pull != facts.number().filter(|_| located.entry.ephemeral)) {
        return DesiredProject { state_id: None, ..project(Goal::Fault(Fault::StateOfAnotherEnvironment)) };
    }
    if is_parked {
        return project(Goal::Skip(Skip::Parked));
    }
    let mut spec = PlanSpec::new(pass, merged, located, location, Purpose::Proposal);
    let mut notes: Vec<Note> = new_rules(base, located).into_iter().collect();
    let name = &located.entry.name;
    let is_predecessor = |(.., now): &&Deletion| matches!(now, Presence::NewState(new) if new.entry.name == *name);
    let left_behind = match deletions.iter().find(is_predecessor) {
        Some((old, location, _)) => Some(Note::StateLeftBehind {
            project: old.entry.name.clone(),
            is_local: location.storage == StateStorage::Local,
        }),
        None => unmanaged_twin(pass, located, location),
    };
    // Objects that were left behind may be created a second time, so the plan needs a careful approval.
    spec.needs_id = left_behind.is_some() || environment.is_some_and(|environment| !environment.leaks.is_empty());
    notes.extend(left_behind);
    spec.approval = match spec.rules.approve {
        _ if !located.entry.ephemeral && facts.default.branch_of(&spec.rules) != base.branch => {
            notes.push(Note::OtherBranch(facts.default.branch_of(&spec.rules).to_owned()));
            Approval::Never
        }
        Approve::Auto if !facts.is_trusted() || spec.needs_id => Approval::ByComment,
        Approve::Auto if located.entry.ephemeral => Approval::ByRule,
        Approve::Auto => Approval::AfterMerge,
        Approve::Manual => Approval::ByComment,
    };
    notes.extend(located.entry.destroy.then_some(Note::DestroyFlag));
    notes.extend(pass.other_holder(&location.state_id).map(Note::Locked));
    let goal = match (plan_when_possible(pass, &location.state_id, spec), previews::pending_checks(pass, located)) {
        (Goal::Plan(_) | Goal::Read(_), checks) if !checks.is_empty() => Goal::Wait(Wait::Checks(checks)),
        (goal, _) => goal,
    };
    project(goal).noting(notes)
}

/// A warning, if a project that was never applied looks like one whose state was left behind.
pub fn unmanaged_twin(pass: &PassState, located: &LocatedProject, location: &Location) -> Option<Note> {
    let is_applied = pass.environments.get(&location.state_id).is_some_and(|own| !own.is_only_planned());
    let is_local =
        |other: &Environment| other.source.as_ref().is_some_and(|source| source.storage == StateStorage::Local);
    let is_declared = |address: &&String| {
        let declares = |block: &String| {
            address.strip_prefix(block).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        located.root.blocks.iter().any(declares)
    };
    let is_twin = |other: &&Environment| {
        let resources = &other.last_seen.resources;
        other.project == located.entry.name
            || (is_local(other) && resources.iter().filter(is_declared).count() * 2 > resources.len())
    };
    // The operator's teardown of an unmanaged environment may fail, and leave it as it was.
    let is_left = |other: &Environment| {
        other.is_unmanaged()
            || other
                .teardown()
                .is_some_and(|teardown| teardown.reason == TeardownReason::Operator && !other.is_ephemeral())
    };
    let mut left = pass.environments.values().filter(|other| is_left(other) && other.state_id != location.state_id);
    let twin = left.find(is_twin).filter(|_| !is_applied && !located.entry.ephemeral)?;
    Some(Note::StateLeftBehind { project: twin.project.clone(), is_local: is_local(twin) })
}

/// A standing project that an open pull request deletes.
fn deletion(
    pass: &PassState,
    base: &ProjectTree,
    located: &LocatedProject,
    location: &Location,
    presence: Presence,
) -> Option<DesiredProject> {
    let project = |goal| DesiredProject::for_project(located, goal);
    match presence {
        Presence::Deleted => {}
        Presence::Misplaced(dir) => {
            let fault = Fault::Misplaced { from: located.entry.dir.clone(), to: dir.to_owned() };
            return Some(project(Goal::Fault(fault)));
        }
        Presence::Unlisted => return Some(project(Goal::Skip(Skip::NoLongerAProject))),
        Presence::Present | Presence::NewState(_) => return None,
    }
    let mut spec = PlanSpec::new(pass, base, located, location, Purpose::Teardown);
    if spec.rules.on_delete == OnDelete::Keep || pass.facts.default.branch_of(&spec.rules) != base.branch {
        return Some(project(Goal::Skip(Skip::DeletedAndKept)));
    }
    if spec.rules.approve_teardown == Approve::Auto {
        spec.approval = Approval::AfterMerge;
    }
    Some(project(plan_when_possible(pass, &location.state_id, spec)).noting([Note::DeletedAndDestroyed]))
}
