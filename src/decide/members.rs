//! Each want, with how far the runs so far have taken it.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::draft::Draft;
use super::ownership::Fit;
use super::speech::notes;
use super::target::{Approval, Target};
use super::wants::{self, Goal, Wait, Want};
use super::{lifecycle, proofs};
use crate::command::Selector;
use crate::model::{Address, Environment, PlanTask, Run, Task, Verdict};

pub(super) struct Member {
    pub want: Want,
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

pub(super) fn of(draft: &Draft) -> Vec<Member> {
    let mut members: Vec<Member> = wants::of(draft).into_iter().map(|want| Member::new(draft, want)).collect();
    members.sort_by(|one, other| one.want.project.cmp(&other.want.project));
    weigh_upstream(&mut members);
    members
}

/// Tells a dependant that is early from one that is broken.
fn weigh_upstream(members: &mut [Member]) {
    let addresses = |members: &[Member], test: fn(&Member) -> bool| -> BTreeSet<Address> {
        members.iter().filter(|member| test(member)).filter_map(|member| member.want.address.clone()).collect()
    };
    loop {
        let coming = addresses(members, Member::may_bring_something_new);
        let mut is_settled = true;
        for member in members.iter_mut() {
            let (Progress::Failed(plan), Some(target)) = (&member.progress, member.want.target()) else { continue };
            // `init` fails on its own source, and a finding has named another cause.
            let may_be_early = plan.outcome.as_ref().is_some_and(|outcome| {
                outcome.verdict == Verdict::Failed && outcome.prepared && outcome.insight.findings.is_empty()
            });
            if may_be_early && !target.destroy && target.upstream.iter().any(|address| coming.contains(address)) {
                member.progress = Progress::Premature(plan.clone());
                is_settled = false;
            }
        }
        if is_settled {
            break;
        }
    }
    let unsettled = addresses(members, |member| member.may_bring_something_new() || member.has_failed());
    for member in members {
        if let Goal::Wait(Wait::Upstream(awaited)) = &member.want.goal
            && let Some((_, others)) = awaited.instead.as_ref().filter(|(address, _)| !unsettled.contains(address))
        {
            member.want.goal = Goal::Fault(notes::no_such_output(&awaited.output, others));
        }
    }
}

fn progress(draft: &Draft, want: &Want) -> Progress {
    let Some(address) = &want.address else {
        return Progress::Idle;
    };
    if let Some(apply) = draft.last_apply(address).filter(|apply| apply.is_active()) {
        return Progress::Applying(apply.clone());
    }
    match (&want.goal, draft.environments.get(address)) {
        // The operator is at work. A plan queued behind a cleanup would make the workspace again.
        (Goal::Plan(_), Some(environment)) if environment.ending.is_some() && environment.writer.is_some() => {
            Progress::Working
        }
        (Goal::Plan(target), Some(environment)) => plan_progress(draft, environment, target),
        (Goal::Plan(_), None) => Progress::Needed,
        (Goal::Read(_), _) => Progress::Working,
        (Goal::Cleanup, Some(environment)) => cleanup_progress(draft, environment),
        _ => Progress::Idle,
    }
}

fn plan_progress(draft: &Draft, environment: &Environment, target: &Target) -> Progress {
    let address = &environment.address;
    let current = draft
        .last_plan(address)
        .and_then(|plan| Some((plan, plan.plan_task().filter(|task| task.basis == target.basis)?)));
    let Some((plan, task)) = current else {
        return Progress::Needed;
    };
    if let Some(apply) = draft.last_apply(address).filter(|_| draft.was_started(address, &plan.id)) {
        // A destroy that left something behind is not done, whatever the engine said.
        let is_whole =
            apply.succeeded() && !task.is_partial() && !(task.destroys_all() && environment.may_hold_resources());
        return if is_whole && environment.generation == apply.id {
            Progress::Applied(apply.clone())
        } else {
            Progress::Needed
        };
    }
    let is_due_again =
        environment.ending.as_ref().is_some_and(|ending| ending.retry_at.is_some_and(|at| at <= draft.facts.now));
    match plan.outcome.as_ref().map(|outcome| outcome.verdict) {
        _ if task.generation != environment.generation => Progress::Needed,
        None => Progress::Working,
        Some(Verdict::Succeeded)
            if task.destroy && plan.state().is_some_and(|seen| lifecycle::is_lost(environment, seen)) =>
        {
            Progress::Lost(plan.clone())
        }
        Some(Verdict::Succeeded | Verdict::Failed) if matches!(target.fit, Some(Fit::Narrow(_))) => Progress::Needed,
        Some(Verdict::Succeeded) => Progress::Ready(plan.clone()),
        Some(Verdict::Cancelled) if !draft.memory.halted.contains(&plan.id) => Progress::Needed,
        Some(Verdict::Failed | Verdict::Interrupted) if is_due_again => Progress::Needed,
        Some(_) => Progress::Failed(plan.clone()),
    }
}

fn cleanup_progress(draft: &Draft, environment: &Environment) -> Progress {
    let may_try = environment.ending.as_ref().is_some_and(|ending| lifecycle::may_try(ending, draft.facts.now));
    let last = draft.runs_on(&environment.address).find(|run| matches!(run.task, Task::Cleanup { .. }));
    match last {
        _ if environment.writer.is_some() || draft.runs_on(&environment.address).any(|run| run.is_active()) => {
            Progress::Working
        }
        Some(cleanup) if !may_try => Progress::Failed(cleanup.clone()),
        _ => Progress::Needed,
    }
}

impl Member {
    fn new(draft: &Draft, want: Want) -> Self {
        let mut member = Self { progress: progress(draft, &want), want, duty: None, guarded: false };
        let Some((plan, task, target)) = member.offered() else { return member };
        let address = &plan.address;
        let was_applied = draft.environments.get(address).zip(task.inputs.as_ref());
        let must_record = plan.outcome.as_ref().is_some_and(|outcome| outcome.insight.must_apply)
            && !was_applied.is_some_and(|(environment, inputs)| lifecycle::matches(environment, inputs));
        let freed = draft.memory.unlocked.get(address).zip(draft.last_apply(address));
        let must_relock = draft.facts.is_open()
            && target.approval == Approval::ByComment
            && freed.is_some_and(|(runs_before, apply)| apply.sequence <= *runs_before);
        let guarded = member.want.standing && proofs::loses_protection(draft, plan);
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
        matches!(self.progress, Progress::Premature(_)) || matches!(self.want.goal, Goal::Wait(Wait::Upstream(_)))
    }

    pub fn is(&self, address: &Address) -> bool {
        self.want.address.as_ref() == Some(address)
    }

    pub fn is_selected(&self, selector: &Selector) -> bool {
        selector.selects(&self.want.project, &self.want.dir, &self.want.workspace)
    }

    pub fn is_planning(&self) -> bool {
        matches!(self.progress, Progress::Needed | Progress::Working)
            && matches!(self.want.goal, Goal::Plan(_) | Goal::Read(_))
    }

    pub fn is_busy(&self) -> bool {
        matches!(self.progress, Progress::Needed | Progress::Working | Progress::Applying(_))
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.progress, Progress::Failed(_) | Progress::Lost(_)) || matches!(self.want.goal, Goal::Fault(_))
    }

    /// Its current plan, if that has not been started.
    pub fn ready(&self) -> Option<(&Rc<Run>, &PlanTask, &Target)> {
        let Progress::Ready(plan) = &self.progress else { return None };
        Some((plan, plan.plan_task()?, self.want.target()?))
    }

    /// As [`Self::ready`], unless the plan is for reading only.
    pub fn offered(&self) -> Option<(&Rc<Run>, &PlanTask, &Target)> {
        self.ready().filter(|(_, _, target)| target.approval != Approval::Never)
    }

    /// Whether it has a current plan that would change something, if only in the state.
    pub fn has_changes(&self) -> bool {
        self.duty.is_some()
            || self.ready().is_some_and(|(plan, ..)| plan.changes().is_some_and(|changes| !changes.empty))
    }

    /// Whether the infrastructure is known to be as this subject wants it.
    pub fn is_in_place(&self) -> bool {
        matches!(self.progress, Progress::Applied(_))
            || self.ready().is_some_and(|(_, task, _)| !task.is_partial() && !self.has_changes())
    }
}

/// Whether someone has to act. `None` while it is too early to say.
pub(super) fn need_attention(members: &[Member]) -> Option<bool> {
    if members.iter().any(|member| {
        member.has_changes() || member.has_failed() || matches!(member.want.goal, Goal::Wait(Wait::Dependants(_)))
    }) {
        return Some(true);
    }
    members.iter().all(Member::is_in_place).then_some(false)
}
