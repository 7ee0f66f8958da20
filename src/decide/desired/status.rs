//! Each project's goal, with how far its runs have got.

use std::cell::OnceCell;
use std::rc::Rc;

use fixedbitset::FixedBitSet;

use super::goals::desired_projects;
use super::note::Fault;
use super::ownership::RollbackScope;
use super::plan_spec::{Approval, PlanSpec};
use super::project::{DesiredProject, Goal, Inspecting, Skip, Wait};
use super::proofs;
use crate::command::Selector;
use crate::decide::facts::Facts;
use crate::decide::lifecycle::Environment;
use crate::decide::pass_state::PassState;
use crate::model::{PlanOperation, Purpose, Question, Run, StateEdit, StateId, Verdict};

pub struct ProjectStatus {
    pub desired: DesiredProject,
    pub phase: Phase,
    /// Why its plan should be applied even if it shows no changes.
    pub apply_anyway: Option<ApplyAnyway>,
    /// Its plan destroys something that had `prevent_destroy`, so only a person can apply it, and only by its id.
    pub destroys_protected: bool,
    /// Its index among the pass's projects.
    pub place: usize,
    /// See [`super::applied_before`].
    pub(super) earlier: OnceCell<Earlier>,
}

/// The projects whose changes must be in place before one is applied, each by its [`ProjectStatus::place`].
pub struct Earlier {
    /// Those that it depends on, directly or not.
    pub upstream: FixedBitSet,
    /// With those that may import an object which it forgets.
    pub all: FixedBitSet,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ApplyAnyway {
    /// To record a setting in the state.
    Record,
    /// To take the lock again after `furrow unlock`. The pull request must not merge without it.
    Relock,
}

pub enum Phase {
    /// It needs no run now.
    Idle,
    /// It needs a plan or a cleanup, and has no current one.
    Needed,
    /// Its plan or cleanup is queued or running, or waits for outputs to be read.
    Working,
    /// Its run failed, or its plan was made with mock outputs.
    Failed(Rc<Run>),
    /// The same, perhaps only because an upstream project has not been applied yet.
    AwaitsUpstream(Rc<Run>),
    /// An upstream's apply has made its plan stale, and more of them are to come before it is planned again.
    AwaitsTurn,
    /// A destroy plan found the state empty or replaced, though furrow had recorded resources in it.
    StateLost(Rc<Run>),
    Ready(Rc<Run>),
    Applying(Rc<Run>),
    Applied(Rc<Run>),
}

/// Each as if it stood alone. [`super::waiting`] then accounts for its upstream projects.
pub fn project_statuses(pass: &PassState) -> Vec<ProjectStatus> {
    let mut projects: Vec<ProjectStatus> =
        desired_projects(pass).into_iter().map(|desired| ProjectStatus::new(pass, desired)).collect();
    projects.sort_by(|one, other| one.desired.name.cmp(&other.desired.name));
    projects.iter_mut().enumerate().for_each(|(place, project)| project.place = place);
    projects
}

fn phase(pass: &PassState, desired: &DesiredProject) -> Phase {
    if let Goal::Inspect(inspecting) = &desired.goal {
        return inspection_phase(pass, inspecting);
    }
    let Some(state_id) = &desired.state_id else {
        return if matches!(desired.goal, Goal::Read(_)) { Phase::Working } else { Phase::Idle };
    };
    if let Some(apply) = pass.last_apply(state_id).filter(|apply| apply.is_active()) {
        return Phase::Applying(apply.clone());
    }
    match (&desired.goal, pass.environments.get(state_id)) {
        // An operator's run is changing the state. A plan queued behind a cleanup would create the workspace again.
        (Goal::Plan(_), Some(environment)) if environment.is_tearing_down() && environment.writer.is_some() => {
            Phase::Working
        }
        (Goal::Plan(spec), Some(environment)) => plan_phase(pass, environment, spec),
        (Goal::Plan(_), None) => Phase::Needed,
        (Goal::Read(_), _) => Phase::Working,
        (Goal::Cleanup, Some(environment)) => cleanup_phase(pass, environment),
        _ => Phase::Idle,
    }
}

/// A step may run any file of the repository, so each push deserves another try.
fn inspection_phase(pass: &PassState, Inspecting { id, source, .. }: &Inspecting) -> Phase {
    match pass.runs_on(id).next() {
        Some(run) if run.is_active() => Phase::Working,
        Some(run) if run.failed() && run.source == *source => Phase::Failed(run.clone()),
        _ => Phase::Needed,
    }
}

fn plan_phase(pass: &PassState, environment: &Environment, spec: &PlanSpec) -> Phase {
    let state_id = &environment.state_id;
    let is_current = |(plan, operation): &(&Rc<Run>, &PlanOperation)| {
        let is_settled = pass.was_started(state_id, &plan.id) || pass.is_cancelled_by_writer(plan);
        operation.fingerprint == spec.fingerprint || (is_settled && spec.repeats(pass, plan))
    };
    let current = pass.last_plan(state_id).and_then(|plan| Some((plan, plan.as_plan()?))).filter(is_current);
    let Some((plan, operation)) = current else {
        return Phase::Needed;
    };
    if let Some(apply) = pass.last_apply(state_id).filter(|_| pass.was_started(state_id, &plan.id)) {
        // A destroy that left something behind is not done, whatever the engine said.
        let is_whole = apply.succeeded()
            && !operation.is_partial()
            && !(operation.destroys_all() && environment.may_hold_resources());
        return if is_whole && environment.generation == apply.id {
            Phase::Applied(apply.clone())
        } else {
            Phase::Needed
        };
    }
    let is_due_again =
        environment.teardown().is_some_and(|teardown| teardown.retry_at.is_some_and(|at| at <= pass.facts.now));
    match plan.verdict() {
        _ if operation.generation != environment.generation => Phase::Needed,
        None => Phase::Working,
        // The command's reply has the error, and the project itself is not broken.
        Some(Verdict::Failed) if operation.edit.is_some() => Phase::Needed,
        Some(Verdict::Succeeded) if !plan.mocked().is_empty() => Phase::Failed(plan.clone()),
        Some(Verdict::Succeeded)
            if operation.destroy && plan.state().is_some_and(|seen| environment.is_state_lost(seen)) =>
        {
            Phase::StateLost(plan.clone())
        }
        Some(Verdict::Succeeded | Verdict::Failed) if matches!(spec.rollback_scope, Some(RollbackScope::Narrow(_))) => {
            Phase::Needed
        }
        Some(Verdict::Succeeded) if awaits_a_branch(pass.facts, plan, spec) => Phase::Working,
        Some(Verdict::Succeeded) => Phase::Ready(plan.clone()),
        Some(Verdict::Cancelled) if !pass.is_cancelled_by_writer(plan) => Phase::Needed,
        Some(Verdict::Failed | Verdict::Interrupted) if is_due_again => Phase::Needed,
        Some(Verdict::Failed) if may_have_been_early(pass, plan, spec) => Phase::Needed,
        Some(_) => Phase::Failed(plan.clone()),
    }
}

/// Whether a branch has yet to learn something that bears on a plan: whose state it is, or who reads that state.
fn awaits_a_branch(facts: &Facts, plan: &Run, spec: &PlanSpec) -> bool {
    let affects_readers = || spec.destroy || !plan.changed_outputs().is_empty();
    let is_new = || facts.base.as_ref().unwrap_or(&facts.default).at(&plan.state_id).is_none();
    spec.located.is_some()
        && ((facts.awaits(Question::State) && (is_new() || affects_readers()))
            || (facts.awaits(Question::Reads) && affects_readers()))
}

/// Whether a plan failed before an apply that may have made a state which it reads. A plan that fails does not say
/// which states those are.
fn may_have_been_early(pass: &PassState, plan: &Run, spec: &PlanSpec) -> bool {
    let has_unknown_reads = spec.located.as_ref().is_some_and(|it| it.root.remote_states.len() > it.reads.len());
    has_unknown_reads && pass.last_applies().any(|apply| apply.succeeded() && apply.sequence > plan.sequence)
}

/// The environment that would lose its objects to a teardown or a rollback that destroys what is left over.
fn twin_in_use<'a>(pass: &'a PassState, plan: &Run) -> Option<&'a Environment> {
    plan.as_plan().filter(|plan| plan.destroy && matches!(plan.purpose, Purpose::Teardown | Purpose::Rollback))?;
    pass.environments.get(&plan.state_id)?.twin_in_use(plan.state()?, pass.environments.values())
}

fn cleanup_phase(pass: &PassState, environment: &Environment) -> Phase {
    let may_try = environment.teardown().is_some_and(|teardown| teardown.may_try(pass.facts.now));
    let last = pass.runs_on(&environment.state_id).find(|run| run.is_cleanup());
    match last {
        _ if environment.writer.is_some() || pass.runs_on(&environment.state_id).any(|run| run.is_active()) => {
            Phase::Working
        }
        Some(cleanup) if !may_try => Phase::Failed(cleanup.clone()),
        _ => Phase::Needed,
    }
}

impl ProjectStatus {
    fn new(pass: &PassState, desired: DesiredProject) -> Self {
        let (phase, earlier) = (phase(pass, &desired), OnceCell::new());
        let mut project = Self { phase, desired, apply_anyway: None, destroys_protected: false, place: 0, earlier };
        if let Some(twin) = project.ready().and_then(|(plan, ..)| twin_in_use(pass, plan)) {
            (project.phase, project.desired.goal) = (Phase::Idle, Goal::Fault(Fault::StateInUse(twin.label())));
        }
        let is_excluded = project.finished_plan().and_then(|plan| plan.plan_result()).is_some_and(|it| it.is_excluded);
        if is_excluded && project.desired.spec().is_some_and(|spec| !spec.destroy && spec.purpose != Purpose::Rollback)
        {
            (project.phase, project.desired.goal) = (Phase::Idle, Goal::Skip(Skip::Excluded));
        }
        let Some((plan, operation, spec)) = project.approvable() else { return project };
        let state_id = &plan.state_id;
        let was_applied = pass.environments.get(state_id).zip(operation.inputs.as_ref());
        let must_record = plan.analysis().is_some_and(|analysis| analysis.must_apply)
            && !was_applied.is_some_and(|(environment, inputs)| environment.matches(inputs));
        let freed = pass.subject_state.unlocked.get(state_id).zip(pass.last_apply(state_id));
        let must_relock = pass.facts.is_open()
            && spec.approval == Approval::ByComment
            && freed.is_some_and(|(runs_before, apply)| apply.sequence <= *runs_before);
        let destroys_protected =
            project.desired.standing && operation.edit.is_none() && proofs::loses_protection(pass, plan);
        project.apply_anyway =
            must_relock.then_some(ApplyAnyway::Relock).or(must_record.then_some(ApplyAnyway::Record));
        project.destroys_protected = destroys_protected;
        project
    }

    /// Whether its state may yet get objects or outputs that it lacks now.
    pub(super) fn may_add_objects(&self) -> bool {
        let changes = self.ready().and_then(|(plan, ..)| plan.changes());
        self.is_busy()
            || self.waits_for_upstream()
            || self.waits_for_plan_comment()
            || self.waits_for_checks()
            || changes.is_some_and(|changes| changes.counts.create + changes.counts.import + changes.counts.outputs > 0)
    }

    pub fn waits_for_upstream(&self) -> bool {
        matches!(self.phase, Phase::AwaitsUpstream(_) | Phase::AwaitsTurn)
            || matches!(self.desired.goal, Goal::Wait(Wait::Upstream(_)))
    }

    pub fn is(&self, state_id: &StateId) -> bool {
        self.desired.state_id.as_ref() == Some(state_id)
    }

    pub fn is_tearing_down(&self, pass: &PassState) -> bool {
        self.environment(pass).is_some_and(Environment::is_tearing_down)
    }

    pub fn is_selected(&self, selector: &Selector) -> bool {
        selector.selects(&self.desired.name, &self.desired.dir, &self.desired.workspace)
    }

    pub fn is_planning(&self) -> bool {
        matches!(self.phase, Phase::Needed | Phase::Working)
            && matches!(self.desired.goal, Goal::Plan(_) | Goal::Read(_) | Goal::Inspect(_))
    }

    pub fn is_busy(&self) -> bool {
        matches!(self.phase, Phase::Needed | Phase::Working | Phase::Applying(_))
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.phase, Phase::Failed(_) | Phase::StateLost(_)) || matches!(self.desired.goal, Goal::Fault(_))
    }

    /// Its current plan, if that has not been started.
    pub fn ready(&self) -> Option<(&Rc<Run>, &PlanOperation, &PlanSpec)> {
        let Phase::Ready(plan) = &self.phase else { return None };
        Some((plan, plan.as_plan()?, self.desired.spec()?))
    }

    /// Its current plan, whether it succeeded or failed, unless it has been started.
    pub fn finished_plan(&self) -> Option<&Rc<Run>> {
        let (Phase::Ready(run) | Phase::Failed(run)) = &self.phase else { return None };
        run.as_plan().map(|_| run)
    }

    /// Under `approve: auto` a plan is applied after the merge, unless it has `-target` or `-replace` or destroys
    /// something protected.
    pub fn waits_for_merge(&self) -> bool {
        let waits = |(_, operation, spec): (_, &PlanOperation, &PlanSpec)| {
            spec.approval == Approval::AfterMerge && !operation.is_custom()
        };
        !self.destroys_protected && self.ready().is_some_and(waits)
    }

    pub fn waits_for_trust(&self) -> bool {
        matches!(self.desired.goal, Goal::Wait(Wait::Trust))
    }

    pub fn waits_for_plan_comment(&self) -> bool {
        matches!(self.desired.goal, Goal::Wait(Wait::Comment(_)))
    }

    pub fn waits_for_checks(&self) -> bool {
        matches!(self.desired.goal, Goal::Wait(Wait::Checks(_)))
    }

    pub fn is_on_request(&self) -> bool {
        matches!(self.desired.goal, Goal::Skip(Skip::OnRequest))
    }

    /// Whether a policy stops its plan. A read-only plan has no id to override, so nothing stops it.
    pub fn is_stopped_by_policy(&self, pass: &PassState) -> bool {
        self.approvable()
            .is_some_and(|(plan, ..)| plan.policy_failure().is_some() && !pass.is_overridden(&plan.state_id))
    }

    pub fn environment<'a>(&self, pass: &'a PassState) -> Option<&'a Environment> {
        pass.environments.get(self.desired.state_id.as_ref()?)
    }

    /// As [`Self::ready`], unless the plan is for reading only.
    pub fn approvable(&self) -> Option<(&Rc<Run>, &PlanOperation, &PlanSpec)> {
        self.ready().filter(|(_, _, spec)| spec.approval != Approval::Never)
    }

    /// The state edit that waits for approval, in place of an ordinary plan.
    pub fn edit(&self) -> Option<&StateEdit> {
        self.ready()?.1.edit.as_ref()
    }

    /// Whether it has a state edit that waits for approval or is being made.
    pub fn has_edit(&self) -> bool {
        self.edit().is_some() || matches!(&self.phase, Phase::Applying(run) if run.operation.applied_edit().is_some())
    }

    /// Whether someone stopped its current plan.
    pub fn is_cancelled(&self) -> bool {
        matches!(&self.phase, Phase::Failed(run) if run.verdict() == Some(Verdict::Cancelled))
    }

    /// Whether it has a current plan that would change something, if only in the state.
    pub fn has_changes(&self) -> bool {
        self.apply_anyway.is_some()
            || self.edit().is_some()
            || self.ready().is_some_and(|(plan, ..)| plan.changes().is_some_and(|changes| !changes.empty))
    }

    /// Whether the infrastructure is known to match the project's goal.
    pub fn is_in_place(&self) -> bool {
        matches!(self.phase, Phase::Applied(_))
            || self.ready().is_some_and(|(_, operation, _)| !operation.is_partial() && !self.has_changes())
    }
}

/// Whether someone has to act. `None` while it is too early to say.
pub fn need_attention(projects: &[ProjectStatus]) -> Option<bool> {
    let is_blocked = |project: &ProjectStatus| matches!(project.desired.goal, Goal::Wait(Wait::Dependants(_)));
    if projects.iter().any(|project| project.has_changes() || project.has_failed() || is_blocked(project)) {
        return Some(true);
    }
    projects.iter().all(ProjectStatus::is_in_place).then_some(false)
}

pub fn any_planning(projects: &[ProjectStatus]) -> bool {
    projects.iter().any(ProjectStatus::is_planning)
}
