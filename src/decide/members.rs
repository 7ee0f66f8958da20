//! Each want, with how far the runs so far have taken it.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::draft::PassState;
use super::ownership::Fit;
use super::speech::notes;
use super::target::{Approval, PlanSpec};
use super::wants::{self, DesiredProject, Goal, Wait};
use super::{lifecycle, proofs};
use crate::command::Selector;
use crate::model::{Environment, Operation, PlanOperation, Run, StateId, Verdict};

pub(super) struct ProjectStatus {
    pub desired: DesiredProject,
    pub progress: Progress,
    /// Why its plan should be applied even if it shows no changes.
    pub duty: Option<Duty>,
    /// Its plan destroys something that was protected, so only a person applies it, by its id.
    pub guarded: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Duty {
    /// To record a setting in the state.
    Record,
    /// To take back the lock that a writer freed, without which it must not be merged.
    Relock,
}

pub(super) enum Progress {
    /// It wants no run just now.
    Idle,
    /// It wants a plan or a cleanup, and has no current one.
    Needed,
    /// Its plan or cleanup is queued or running, or waits for outputs to be read.
    Working,
    Failed(Rc<Run>),
    /// Its plan failed, but a project that it depends on has yet to make what it may need.
    Premature(Rc<Run>),
    /// A destroy plan found another state than the recorded one.
    Lost(Rc<Run>),
    Ready(Rc<Run>),
    Applying(Rc<Run>),
    Applied(Rc<Run>),
}

pub(super) fn of(pass: &PassState) -> Vec<ProjectStatus> {
    let mut members: Vec<ProjectStatus> =
        wants::of(pass).into_iter().map(|desired| ProjectStatus::new(pass, desired)).collect();
    members.sort_by(|one, other| one.desired.project.cmp(&other.desired.project));
    weigh_upstream(&mut members);
    members
}

/// Tells a dependant that is early from one that is broken.
fn weigh_upstream(members: &mut [ProjectStatus]) {
    let state_ids = |members: &[ProjectStatus], test: fn(&ProjectStatus) -> bool| -> BTreeSet<StateId> {
        members.iter().filter(|member| test(member)).filter_map(|member| member.desired.state_id.clone()).collect()
    };
    loop {
        let coming = state_ids(members, ProjectStatus::may_bring_something_new);
        let mut is_settled = true;
        for member in members.iter_mut() {
            let (Progress::Failed(plan), Some(spec)) = (&member.progress, member.desired.spec()) else { continue };
            // `init` fails on its own source, and a finding has named another cause.
            let may_be_early = plan.outcome.as_ref().is_some_and(|outcome| {
                outcome.verdict == Verdict::Failed && outcome.prepared && outcome.analysis.findings.is_empty()
            });
            if may_be_early && !spec.destroy && spec.upstream.iter().any(|state_id| coming.contains(state_id)) {
                member.progress = Progress::Premature(plan.clone());
                is_settled = false;
            }
        }
        if is_settled {
            break;
        }
    }
    let unsettled = state_ids(members, |member| member.may_bring_something_new() || member.has_failed());
    for member in members {
        if let Goal::Wait(Wait::Upstream(awaited)) = &member.desired.goal
            && let Some((_, others)) = awaited.instead.as_ref().filter(|(state_id, _)| !unsettled.contains(state_id))
        {
            member.desired.goal = Goal::Fault(notes::no_such_output(&awaited.output, others));
        }
    }
}

fn progress(pass: &PassState, desired: &DesiredProject) -> Progress {
    let Some(state_id) = &desired.state_id else {
        return Progress::Idle;
    };
    if let Some(apply) = pass.last_apply(state_id).filter(|apply| apply.is_active()) {
        return Progress::Applying(apply.clone());
    }
    match (&desired.goal, pass.environments.get(state_id)) {
        // The operator is at work. A plan queued behind a cleanup would make the workspace again.
        (Goal::Plan(_), Some(environment)) if environment.teardown.is_some() && environment.writer.is_some() => {
            Progress::Working
        }
        (Goal::Plan(spec), Some(environment)) => plan_progress(pass, environment, spec),
        (Goal::Plan(_), None) => Progress::Needed,
        (Goal::Read(_), _) => Progress::Working,
        (Goal::Cleanup, Some(environment)) => cleanup_progress(pass, environment),
        _ => Progress::Idle,
    }
}

fn plan_progress(pass: &PassState, environment: &Environment, spec: &PlanSpec) -> Progress {
    let state_id = &environment.state_id;
    let current = pass
        .last_plan(state_id)
        .and_then(|plan| Some((plan, plan.as_plan().filter(|operation| operation.fingerprint == spec.fingerprint)?)));
    let Some((plan, operation)) = current else {
        return Progress::Needed;
    };
    if let Some(apply) = pass.last_apply(state_id).filter(|_| pass.was_started(state_id, &plan.id)) {
        // A destroy that left something behind is not done, whatever the engine said.
        let is_whole = apply.succeeded()
            && !operation.is_partial()
            && !(operation.destroys_all() && environment.may_hold_resources());
        return if is_whole && environment.generation == apply.id {
            Progress::Applied(apply.clone())
        } else {
            Progress::Needed
        };
    }
    let is_due_again =
        environment.teardown.as_ref().is_some_and(|teardown| teardown.retry_at.is_some_and(|at| at <= pass.facts.now));
    match plan.outcome.as_ref().map(|outcome| outcome.verdict) {
        _ if operation.generation != environment.generation => Progress::Needed,
        None => Progress::Working,
        Some(Verdict::Succeeded)
            if operation.destroy && plan.state().is_some_and(|seen| lifecycle::is_lost(environment, seen)) =>
        {
            Progress::Lost(plan.clone())
        }
        Some(Verdict::Succeeded | Verdict::Failed) if matches!(spec.fit, Some(Fit::Narrow(_))) => Progress::Needed,
        Some(Verdict::Succeeded) => Progress::Ready(plan.clone()),
        Some(Verdict::Cancelled) if !pass.subject_state.halted.contains(&plan.id) => Progress::Needed,
        Some(Verdict::Failed | Verdict::Interrupted) if is_due_again => Progress::Needed,
        Some(_) => Progress::Failed(plan.clone()),
    }
}

fn cleanup_progress(pass: &PassState, environment: &Environment) -> Progress {
    let may_try = environment.teardown.as_ref().is_some_and(|teardown| lifecycle::may_try(teardown, pass.facts.now));
    let last = pass.runs_on(&environment.state_id).find(|run| matches!(run.operation, Operation::Cleanup { .. }));
    match last {
        _ if environment.writer.is_some() || pass.runs_on(&environment.state_id).any(|run| run.is_active()) => {
            Progress::Working
        }
        Some(cleanup) if !may_try => Progress::Failed(cleanup.clone()),
        _ => Progress::Needed,
    }
}

impl ProjectStatus {
    fn new(pass: &PassState, desired: DesiredProject) -> Self {
        let mut member = Self { progress: progress(pass, &desired), desired, duty: None, guarded: false };
        let Some((plan, operation, spec)) = member.offered() else { return member };
        let state_id = &plan.state_id;
        let was_applied = pass.environments.get(state_id).zip(operation.inputs.as_ref());
        let must_record = plan.outcome.as_ref().is_some_and(|outcome| outcome.analysis.must_apply)
            && !was_applied.is_some_and(|(environment, inputs)| lifecycle::matches(environment, inputs));
        let freed = pass.subject_state.unlocked.get(state_id).zip(pass.last_apply(state_id));
        let must_relock = pass.facts.is_open()
            && spec.approval == Approval::ByComment
            && freed.is_some_and(|(runs_before, apply)| apply.sequence <= *runs_before);
        let guarded = member.desired.standing && proofs::loses_protection(pass, plan);
        member.duty = must_relock.then_some(Duty::Relock).or(must_record.then_some(Duty::Record));
        member.guarded = guarded;
        member
    }

    /// Whether its state may yet get objects or outputs that it lacks now.
    fn may_bring_something_new(&self) -> bool {
        let changes = self.ready().and_then(|(plan, ..)| plan.changes());
        self.is_busy()
            || self.waits_for_upstream()
            || changes.is_some_and(|changes| changes.counts.create + changes.counts.import + changes.counts.outputs > 0)
    }

    pub fn waits_for_upstream(&self) -> bool {
        matches!(self.progress, Progress::Premature(_)) || matches!(self.desired.goal, Goal::Wait(Wait::Upstream(_)))
    }

    pub fn is(&self, state_id: &StateId) -> bool {
        self.desired.state_id.as_ref() == Some(state_id)
    }

    pub fn is_selected(&self, selector: &Selector) -> bool {
        selector.selects(&self.desired.project, &self.desired.dir, &self.desired.workspace)
    }

    pub fn is_planning(&self) -> bool {
        matches!(self.progress, Progress::Needed | Progress::Working)
            && matches!(self.desired.goal, Goal::Plan(_) | Goal::Read(_))
    }

    pub fn is_busy(&self) -> bool {
        matches!(self.progress, Progress::Needed | Progress::Working | Progress::Applying(_))
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.progress, Progress::Failed(_) | Progress::Lost(_)) || matches!(self.desired.goal, Goal::Fault(_))
    }

    /// Its current plan, if that has not been started.
    pub fn ready(&self) -> Option<(&Rc<Run>, &PlanOperation, &PlanSpec)> {
        let Progress::Ready(plan) = &self.progress else { return None };
        Some((plan, plan.as_plan()?, self.desired.spec()?))
    }

    /// As [`Self::ready`], unless the plan is for reading only.
    pub fn offered(&self) -> Option<(&Rc<Run>, &PlanOperation, &PlanSpec)> {
        self.ready().filter(|(_, _, spec)| spec.approval != Approval::Never)
    }

    /// Whether it has a current plan that would change something, if only in the state.
    pub fn has_changes(&self) -> bool {
        self.duty.is_some()
            || self.ready().is_some_and(|(plan, ..)| plan.changes().is_some_and(|changes| !changes.empty))
    }

    /// Whether the infrastructure is known to be as this subject wants it.
    pub fn is_in_place(&self) -> bool {
        matches!(self.progress, Progress::Applied(_))
            || self.ready().is_some_and(|(_, operation, _)| !operation.is_partial() && !self.has_changes())
    }
}

/// Whether someone has to act. `None` while it is too early to say.
pub(super) fn need_attention(members: &[ProjectStatus]) -> Option<bool> {
    if members.iter().any(|member| {
        member.has_changes() || member.has_failed() || matches!(member.desired.goal, Goal::Wait(Wait::Dependants(_)))
    }) {
        return Some(true);
    }
    members.iter().all(ProjectStatus::is_in_place).then_some(false)
}
