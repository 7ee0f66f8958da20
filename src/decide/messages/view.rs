//! The report: its title, its notes, and what to type next.

use std::collections::BTreeSet;

use itertools::chain;

use super::label::{self, Label};
use super::refusals::rights_unread;
use super::sections::{history, section};
use super::{automerge, locks, next_step, notes, progress, uncovered};
use crate::decide::desired::{Goal, Pass, ProjectStatus, any_planning};
use crate::decide::pass_state::PassState;
use crate::decide::scheduling::{HeldBack, foresee};
use crate::model::{ProjectView, ReportView, RunId};

/// `None` if there is no report yet and nothing to report. The first report waits for its plans, if they are quick.
pub fn view(pass: &Pass, held_back: &HeldBack) -> Option<ReportView> {
    let (facts, projects) = (pass.facts, &pass.projects());
    let mut sections: Vec<_> =
        projects.iter().map(|project| (label::of(pass, project), section(pass, project, held_back))).collect();
    let past = pass.runs.keys().filter(|state_id| !projects.iter().any(|project| project.is(state_id)));
    sections.extend(past.filter_map(|state_id| history(pass, state_id)).map(|(label, view)| (Some(label), view)));
    // After the merge no diff shows the deletion, so only the earlier report knows of it.
    let earlier = pass.subject_state.view.iter().filter(|_| facts.is_merged()).flat_map(|view| &view.projects);
    sections.extend(earlier.filter(|view| view.outlives_merge).map(|view| (Some(Label::DeletedAndKept), view.clone())));
    let (labels, sections): (Vec<_>, Vec<_>) = sections.into_iter().unzip();

    let mut notes: Vec<String> = facts.blocker().map(notes::blocker).into_iter().collect();
    let earlier = pass.subject_state.view.iter().filter(|_| facts.is_merged()).flat_map(|view| &view.notes);
    notes.extend(
        uncovered::note(facts).or_else(|| earlier.clone().find(|note| note.starts_with(uncovered::HEADING)).cloned()),
    );
    notes.extend(notes::new_warnings(facts));
    notes.extend(chain!(locks::circle(pass), automerge::new_rule(pass), automerge::wait(pass, projects)));
    let is_planning = any_planning(projects);
    let progress = progress::of_plans(pass, projects);
    let is_slow = progress.is_some() || projects.iter().any(|project| progress::outline(pass, project).is_some());
    if pass.subject_state.view.is_none() && ((is_planning && !is_slow) || (notes.is_empty() && projects.is_empty())) {
        return None;
    }
    notes.extend(progress);
    if let Some(head) = facts.head().filter(|_| projects.iter().any(|project| project.waits_for_trust())) {
        notes.push(notes::untrusted(head));
        notes.extend(rights_unread(facts));
    }
    if sections.is_empty() && notes.is_empty() {
        let text = match facts.pull() {
            None => "The infrastructure matches its branch, or is no longer checked.",
            Some(_) if facts.is_open() => "The latest commit affects no project.",
            Some(_) => "This pull request applied nothing, and nothing is left to do.",
        };
        notes.push(text.to_owned());
    }
    let footer =
        if is_planning { "This comment is updated when the plan is made.".to_owned() } else { footer(pass, projects) };
    Some(ReportView {
        title: title(pass, projects, &labels),
        unshown: unshown(pass, &sections),
        notes,
        projects: sections,
        footer,
    })
}

/// The successful plans that the report leaves out, such as those of a project that is being planned again.
fn unshown(pass: &Pass, projects: &[ProjectView]) -> Vec<RunId> {
    let shown = projects.iter().flat_map(|project| project.plan.iter().chain(&project.previous));
    let left_alone: BTreeSet<&RunId> = shown.chain(&pass.writes.retired).collect();
    let good = pass.all_runs().filter(|run| run.as_plan().is_some() && run.succeeded());
    good.map(|plan| &plan.id).filter(|id| !left_alone.contains(id)).cloned().collect()
}

fn title(pass: &PassState, projects: &[ProjectStatus], labels: &[Option<Label>]) -> String {
    let facts = pass.facts;
    let ready = || projects.iter().filter_map(ProjectStatus::ready);
    let has = |label| labels.contains(&Some(label));
    let kind = match () {
        () if has(Label::StateEdit) => "State change",
        () if ready().all(|(_, operation, _)| operation.destroy) => "Destroy plan",
        () => "Plan",
    };
    let all_are = |label| has(label) && labels.iter().all(|own| [Some(label), Some(Label::NotApplied)].contains(own));
    let is_waiting =
        |project: &ProjectStatus| matches!(project.desired.goal, Goal::Wait(_)) || project.waits_for_upstream();
    let busy = || projects.iter().filter(|project| project.is_busy());
    let only_tears_down = busy().next().is_some() && busy().all(|project| project.is_tearing_down(pass));
    let words = match pass.plan_id() {
        _ if any_planning(projects) && only_tears_down => "Planning the teardown",
        _ if any_planning(projects) => "Planning",
        Some(id) if projects.iter().any(|project| project.approvable().is_some()) => {
            // The counts that follow the title are not the change's own.
            return format!("{kind} `{id}`{}", if has(Label::StateEdit) { " · the plan after it" } else { "" });
        }
        _ if ready().next().is_some() => return format!("{kind}, for reading only"),
        _ if only_tears_down => "Tearing down",
        _ if busy().next().is_some() => "Applying",
        _ if has(Label::LeftBehind) => "Objects left behind",
        _ if facts.blocker().is_some() => "Not planned",
        _ if has(Label::Cancelled) && !has(Label::Failed) => "Cancelled",
        _ if projects.iter().any(|project| project.has_failed() && project.is_tearing_down(pass)) => "Teardown failed",
        _ if projects.iter().any(ProjectStatus::has_failed) => "Plan failed",
        _ if projects.iter().any(is_waiting) => "Waiting",
        _ if all_are(Label::Parked) => "Parked",
        _ if all_are(Label::Destroyed) => "Destroyed",
        _ if has(Label::Applied) && has(Label::Destroyed) => "Applied and torn down",
        _ if has(Label::Applied) || has(Label::Destroyed) => "Applied",
        _ if facts.is_merged() => "Merged",
        _ if facts.is_closed() => "Closed",
        _ if has(Label::OnRequest) => "Preview on request",
        _ => "Nothing to apply",
    };
    words.to_owned()
}

fn footer(pass: &PassState, projects: &[ProjectStatus]) -> String {
    let has_edit = projects.iter().any(|project| project.edit().is_some());
    let lead = if has_edit { "To drop this change, comment `furrow plan`. To make it," } else { "To apply this plan," };
    let is_broken = |it: &ProjectStatus| it.has_failed() && !it.is_tearing_down(pass) && !it.is_cancelled();
    let chosen = next_step::by_comment(projects);
    let has_empty_plan = || !chosen.is_empty() && foresee(pass, projects, &chosen, None).is_empty();
    match pass.plan_id() {
        _ if !pass.facts.settings.apply && projects.iter().any(|project| project.ready().is_some()) => {
            "The server has `apply = false` for this repository, so this plan cannot be applied.".into()
        }
        _ if let Some(next) = next_step::to_apply(pass, projects, lead) => next,
        _ if projects.iter().any(is_broken) => "Push a fix, or comment `furrow plan` to try again.".into(),
        Some(id) if has_empty_plan() && pass.facts.is_open() && pass.facts.automerges() => {
            format!("There is nothing to apply. To have furrow merge this pull request, comment `furrow apply {id}`")
        }
        Some(id) if has_empty_plan() => {
            format!("This plan need not be applied. To do so anyway, comment `furrow apply {id}`")
        }
        _ => String::new(),
    }
}
