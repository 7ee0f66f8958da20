//! The report: its title, a section for each project, and what to type next.

use std::rc::Rc;

use super::{list, notes};
use crate::decide::approvals::{self, Holds};
use crate::decide::draft::Draft;
use crate::decide::gate::Refusal;
use crate::decide::members::{Member, Progress};
use crate::decide::wants::{Approval, Goal, KEPT, Wait};
use crate::model::{Address, Condition, Environment, ProjectView, Purpose, Run, StateHome, Task, View, clock};
use crate::plan::Counts;

/// `None` if there is nothing to say and nothing has been said. A first report waits for its plans.
pub fn view(draft: &Draft, members: &[Member], holds: &Holds) -> Option<View> {
    let facts = draft.facts;
    let mut projects: Vec<ProjectView> = members.iter().map(|member| section(draft, member, holds)).collect();
    projects.extend(
        draft
            .runs
            .keys()
            .filter(|address| !members.iter().any(|member| member.is(address)))
            .filter_map(|address| history(draft, address)),
    );
    // Once merged, the deletion is in no diff, and this is the only place that tells of it.
    let earlier = draft.memory.view.iter().filter(|_| facts.is_merged()).flat_map(|view| &view.projects);
    projects.extend(earlier.filter(|project| project.state.as_deref() == Some(KEPT)).cloned());
    let mut notes: Vec<String> = facts.obstacle().map(notes::obstacle).into_iter().collect();
    let is_planning = members.iter().any(Member::is_planning);
    if draft.memory.view.is_none() && (is_planning || (notes.is_empty() && members.is_empty())) {
        return None;
    }
    if let Some(pull) =
        facts.pull().filter(|_| members.iter().any(|member| matches!(member.want.goal, Goal::Wait(Wait::Trust))))
    {
        notes.push(notes::untrusted(&pull.head));
        notes.extend(super::refusals::rights_unread(facts));
    }
    if projects.is_empty() && notes.is_empty() {
        let text = match facts.pull() {
            None => "The infrastructure matches its branch, or is no longer checked.",
            Some(_) if facts.is_open() => "The latest commit affects no project.",
            Some(_) => "Nothing was applied from here, and nothing is left to do.",
        };
        notes.push(text.to_owned());
    }
    let footer =
        if is_planning { "The new plan and its id will appear here.".to_owned() } else { footer(draft, members) };
    Some(View { title: title(draft, members, &projects), notes, projects, footer })
}

fn title(draft: &Draft, members: &[Member], projects: &[ProjectView]) -> String {
    let facts = draft.facts;
    let ready = || members.iter().filter_map(Member::ready);
    let kind = if ready().all(|(_, task, _)| task.destroy) { "Destroy plan" } else { "Plan" };
    let has = |state: &str| projects.iter().any(|project| project.state.as_deref() == Some(state));
    let all_are =
        |state: &str| !projects.is_empty() && projects.iter().all(|project| project.state.as_deref() == Some(state));
    let words = match &draft.memory.offer {
        _ if members.iter().any(Member::is_planning) => "Planning",
        Some(offer) if members.iter().any(|member| member.offered().is_some()) => {
            return format!("{kind} `{}`", offer.id);
        }
        _ if ready().next().is_some() => return format!("{kind}, for reading only"),
        _ if members.iter().any(|member| matches!(member.progress, Progress::Applying(_))) => "Applying",
        _ if facts.obstacle().is_some() => "Not planned",
        _ if members.iter().any(|member| member.has_failed() && is_ending(draft, member)) => "Teardown failed",
        _ if members.iter().any(Member::has_failed) => "Plan failed",
        _ if members.iter().any(|member| matches!(member.want.goal, Goal::Wait(_))) => "Waiting",
        _ if members.iter().any(Member::is_busy) => "Tearing down",
        _ if all_are("parked") => "Parked",
        _ if all_are("destroyed") => "Destroyed",
        _ if has("applied") || has("destroyed") => "Applied",
        _ if facts.is_merged() => "Merged",
        _ if facts.is_closed() => "Closed",
        _ => "Nothing to apply",
    };
    words.to_owned()
}

fn footer(draft: &Draft, members: &[Member]) -> String {
    let offered = || members.iter().filter(|member| member.offered().is_some());
    let by_comment = || offered().filter(|member| !approvals::waits_for_merge(member));
    match &draft.memory.offer {
        _ if !draft.facts.policy.apply && members.iter().any(|member| member.ready().is_some()) => {
            "The server has `apply = false` for this repository, so this plan cannot be applied.".into()
        }
        Some(offer) if by_comment().any(Member::has_changes) => {
            format!("To apply this plan, comment `furrow apply {}`", offer.id)
        }
        Some(offer) if by_comment().next().is_some() => {
            format!(
                "This plan need not be applied. To record settings such as `create_before_destroy` in the state, comment `furrow apply {}`",
                offer.id
            )
        }
        _ if offered().any(Member::has_changes) => {
            "This plan is applied after the merge, if a fresh one then has the same changes.".into()
        }
        _ => String::new(),
    }
}

/// The changes of the plans that are current, in a few words.
pub fn headline(members: &[Member]) -> String {
    let plans = members.iter().filter_map(Member::ready).filter_map(|(plan, ..)| plan.changes());
    let counts: Counts = plans.map(|changes| changes.counts).sum();
    if members.iter().any(|member| member.ready().is_some()) {
        counts.headline()
    } else {
        "nothing left to apply".to_owned()
    }
}

fn environment<'a>(draft: &'a Draft, member: &Member) -> Option<&'a Environment> {
    draft.environments.get(member.want.address.as_ref()?)
}

fn is_ending(draft: &Draft, member: &Member) -> bool {
    environment(draft, member).is_some_and(|environment| environment.ending.is_some())
}

/// Where a member stands, in a word or two.
pub(super) fn state(member: &Member) -> Option<&'static str> {
    let destroys = |apply: &Run| apply.apply_task().is_some_and(|apply| apply.planned.destroys_all());
    Some(match (&member.progress, &member.want.goal) {
        (Progress::Applying(apply), _) => {
            if destroys(apply) {
                "destroying"
            } else {
                "applying"
            }
        }
        (Progress::Applied(apply), _) => {
            if destroys(apply) {
                "destroyed"
            } else {
                "applied"
            }
        }
        (Progress::Needed | Progress::Working, Goal::Cleanup) => "cleaning up",
        (Progress::Needed | Progress::Working, _) => "planning",
        (Progress::Failed(_), _) | (Progress::Idle, Goal::Fault(_)) => "failed",
        (Progress::Lost(_), _) => "state lost",
        (Progress::Ready(_), _) => match member.ready().map(|(_, task, _)| (task.destroy, task.is_partial()))? {
            (true, true) => "partial destroy plan",
            (true, false) => "destroy plan",
            (false, true) => "partial plan",
            (false, false) => return None,
        },
        (Progress::Idle, Goal::Rest(word)) => word,
        (Progress::Idle, Goal::Wait(Wait::Dependants(_))) => "blocked",
        (Progress::Idle, _) => "waiting",
    })
}

fn section(draft: &Draft, member: &Member, holds: &Holds) -> ProjectView {
    let want = &member.want;
    let mut view = ProjectView {
        name: want.project.clone(),
        state: state(member).map(str::to_owned),
        notes: want.notes.clone(),
        ..ProjectView::default()
    };
    let environment = environment(draft, member);
    match (&member.progress, &want.goal) {
        (Progress::Ready(plan), _) => show_plan(draft, member, plan, holds, &mut view),
        (Progress::Applying(apply) | Progress::Applied(apply), _) => show_apply(apply, &mut view),
        (Progress::Failed(run), _) => show_failure(run, &mut view),
        (Progress::Lost(plan), _) => view.notes.extend(environment.map(|environment| notes::lost(environment, plan))),
        (_, Goal::Fault(fault)) => view.notes.push(fault.clone()),
        (_, Goal::Wait(wait)) => view.notes.extend(notes::wait(draft.facts, wait)),
        _ => {}
    }
    let Some(environment) = environment else { return view };
    let failed_apply =
        draft.last_apply(&environment.address).filter(|apply| apply.failed() && environment.generation == apply.id);
    if let Some(apply) = failed_apply.filter(|_| !matches!(member.progress, Progress::Failed(_))) {
        view.notes.push("**The last apply failed,** so it may have made some of its changes and not others.".into());
        show_failure(apply, &mut view);
    }
    if let Some(failed) = teardown_failure(draft, member) {
        view.notes.extend(notes::way_out(environment, failed, retries(member, failed)));
    }
    if !matches!(member.progress, Progress::Applying(_)) && environment.ending.is_none() {
        show_record(
            environment,
            matches!(member.progress, Progress::Applied(_)) || environment.is_ephemeral(),
            &mut view,
        );
    }
    view
}

/// The run by which an ending last failed, while that still holds it up.
pub(super) fn teardown_failure<'a>(draft: &'a Draft, member: &Member) -> Option<&'a Rc<Run>> {
    let environment = environment(draft, member)?;
    environment.ending.as_ref().filter(|ending| ending.failures > 0 && !member.is_busy())?;
    let is_failure = |run: &&Rc<Run>| run.failed() || run.apply_task().is_some();
    draft.runs_on(&environment.address).find(is_failure)
}

/// Whether furrow itself tries again: a destroy that a person approved waits for a person.
pub(super) fn retries(member: &Member, failed: &Run) -> bool {
    failed.apply_task().is_none() || member.want.target().is_some_and(|target| target.approval == Approval::ByRule)
}

fn show_plan(draft: &Draft, member: &Member, plan: &Run, holds: &Holds, view: &mut ProjectView) {
    view.plan = Some(plan.id.clone());
    view.logs.push(plan.id.clone());
    view.diagnostics = plan.diagnostics().to_vec();
    let Some((_, task, target)) = member.ready() else { return };
    let is_comparable = |earlier: &&Rc<Run>| {
        let is_alike =
            earlier.plan_task().is_some_and(|earlier| earlier.destroy == task.destroy && !earlier.is_partial());
        is_alike && !task.is_partial() && !draft.was_started(&plan.address, &earlier.id)
    };
    let earlier = draft
        .runs_on(&plan.address)
        .find(|run| run.sequence < plan.sequence && run.succeeded() && run.plan_task().is_some());
    view.previous = earlier.filter(is_comparable).map(|earlier| earlier.id.clone());
    if task.is_partial() {
        let targets = list(task.targets.iter().map(String::as_str));
        view.notes.push(format!("**This plan is partial:** it covers only {targets} and what goes with that. A full plan follows once it is applied."));
    }
    if let Some(refusal) = holds.get(&plan.address) {
        view.notes.push(format!("**Not applied automatically yet:** {refusal}."));
    } else if target.approval == Approval::ByRuleIfShown
        && !approvals::is_automatic(draft, member)
        && draft.last_apply(&plan.address).is_none()
    {
        view.notes.push(
            "It was not applied automatically, because these are not the changes that were shown before the merge."
                .into(),
        );
    }
    if plan.recipe.home == StateHome::Kept && task.purpose == Purpose::Proposal {
        view.notes.push("This root has no remote backend, so its state is kept on the furrow server.".into());
    }
}

fn show_apply(run: &Run, view: &mut ProjectView) {
    let Some(apply) = run.apply_task() else { return };
    view.plan = Some(apply.plan.clone());
    view.done = run.succeeded();
    view.logs.push(run.id.clone());
    if run.succeeded() {
        view.notes.push(format!(
            "Plan `{}` was applied {}: {}.",
            apply.plan_id,
            super::replies::by_whom(&apply.actor),
            super::replies::tally(run)
        ));
    }
}

fn show_failure(run: &Run, view: &mut ProjectView) {
    view.notes.extend(notes::mishap(run));
    view.diagnostics.splice(0..0, run.diagnostics().iter().cloned());
    view.logs.push(run.id.clone());
}

fn show_record(environment: &Environment, with_outputs: bool, view: &mut ProjectView) {
    view.notes.extend(
        environment
            .expires_at()
            .map(|at| format!("It expires at {}. To keep it longer, comment `furrow extend 1d`.", clock(at))),
    );
    if with_outputs && !environment.state.outputs.is_empty() {
        view.outputs = environment.state.outputs.clone();
        view.notes.extend(
            (environment.condition == Condition::Parked)
                .then(|| "The outputs are the last ones from before it was parked.".to_owned()),
        );
    }
}

/// A project that this subject has worked on, and wants nothing more of.
fn history(draft: &Draft, address: &Address) -> Option<ProjectView> {
    let facts = draft.facts;
    let last = draft.runs_on(address).next()?;
    let (apply, environment) = (draft.last_apply(address), draft.environments.get(address));
    let mut view = ProjectView { name: last.project.clone(), ..ProjectView::default() };
    let was_destroyed = apply
        .is_some_and(|apply| apply.succeeded() && apply.apply_task().is_some_and(|apply| apply.planned.destroys_all()));
    let steward = environment.and_then(|environment| environment.steward.as_ref()).filter(|_| facts.is_merged());
    let state = match (environment, apply, &last.task) {
        (None, Some(_), Task::Cleanup { .. }) if last.succeeded() => {
            let state = if last.outcome.as_ref()?.state_deleted { "deleted" } else { "kept" };
            let tally = apply
                .filter(|_| was_destroyed)
                .map(|apply| format!(" ({})", super::replies::tally(apply)))
                .unwrap_or_default();
            view.notes.push(format!(
                "The environment is destroyed{tally}. Its state was verified to be empty, and then {state}."
            ));
            "destroyed"
        }
        (None, Some(_), _) => {
            view.notes.push("It was forgotten, or the operator destroyed it.".into());
            "no longer recorded"
        }
        (Some(environment), Some(apply), _) if apply.succeeded() && steward.is_none() => {
            show_apply(apply, &mut view);
            show_record(environment, environment.generation == apply.id, &mut view);
            if was_destroyed { "destroyed" } else { "applied" }
        }
        _ => {
            view.notes.push(format!(
                "Its branch has moved on, so the plan that applies these changes is now on {}.",
                facts.place(steward?)
            ));
            "not applied"
        }
    };
    view.state = Some(state.to_owned());
    Some(view)
}

/// What an environment waits for, in plain words for the operator.
pub fn waits_for(draft: &Draft, member: &Member, hold: Option<&Refusal>) -> Option<String> {
    let offer = draft.memory.offer.as_ref();
    Some(match (&member.progress, &member.want.goal) {
        (Progress::Lost(_), _) => "a writer: the state is lost".to_owned(),
        _ if teardown_failure(draft, member).is_some() => "a retry: the teardown failed".to_owned(),
        (Progress::Failed(_), _) | (_, Goal::Fault(_)) => "a fix: the plan failed".to_owned(),
        (_, Goal::Wait(Wait::Dependants(labels))) => format!("its dependants: {}", labels.join(", ")),
        (_, Goal::Wait(Wait::Lock(holder))) => format!("the lock of {}", draft.facts.link(*holder)),
        (_, Goal::Wait(Wait::Trust)) => "a writer's word to plan".to_owned(),
        _ if matches!(hold, Some(Refusal::Full { .. })) => "room under max_environments".to_owned(),
        _ if hold.is_some() => format!("its rule: {}", hold?.to_string().replace('`', "")),
        _ if member.has_changes() && member.offered().is_some() => format!("approval of plan {}", offer?.id),
        _ => return None,
    })
}
