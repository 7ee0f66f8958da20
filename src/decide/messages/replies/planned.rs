//! The replies that say how each project stands.

use itertools::{Itertools, chain};

use crate::command::Selector;
use crate::decide::desired::{Goal, Note, Pass, Phase, ProjectStatus};
use crate::decide::messages::text::{bullets, list, paragraphs};
use crate::decide::messages::{applies, label, next_step, notes, state_edit};
use crate::decide::pass_state::PassState;
use crate::model::StateEdit;
use crate::report::markdown::code;

const IN_THE_REPORT: &str = "The report has the details.";

pub fn planned(pass: &Pass, selector: &Selector) -> String {
    let all = pass.projects();
    let selected = Vec::from_iter(all.iter().filter(|project| project.is_selected(selector)));
    if selected.is_empty() {
        return nothing_planned(pass);
    }
    let awaits = selected.iter().any(|project| applies::awaits_approval(project));
    let next = next_step::to_apply(pass, &all, "Read the report, then").filter(|_| awaits);
    paragraphs([lines(pass, &selected), next.map_or(IN_THE_REPORT.into(), |next| next + ".")])
}

pub fn edit_tried(pass: &Pass, edit: &StateEdit, selector: &Selector) -> String {
    let all = pass.projects();
    let tried = all.iter().find(|project| project.is_selected(selector) && project.edit() == Some(edit));
    let Some((project, (plan, ..))) = tried.and_then(|project| Some((project, project.ready()?))) else {
        return paragraphs([format!("**Not tried:** {}.", state_edit::typed(edit)), planned(pass, selector)]);
    };
    let lead = "To make the change, read that plan in the report, then";
    let next = next_step::to_apply_these(pass, &all, &[project], lead);
    paragraphs([
        format!("In {}, {}", code(&project.desired.name), state_edit::tried(plan).unwrap_or_default()),
        next.map_or(IN_THE_REPORT.into(), |next| next + "."),
    ])
}

pub fn no_plan_to_apply(pass: &Pass, selector: &Selector) -> String {
    let all = pass.projects();
    let selected = Vec::from_iter(all.iter().filter(|it| it.is_selected(selector) && !it.is_in_place()));
    let running = Vec::from_iter(selected.iter().filter(|project| matches!(project.phase, Phase::Applying(_))));
    if !running.is_empty() {
        let names = list(running.iter().map(|project| &project.desired.name));
        return format!(
            "**Not applied again:** the apply of {names} is under way, and a plan runs only once. Its reply follows."
        );
    }
    paragraphs(["**Not applied:** the report has no plan that can be applied.".into(), lines(pass, &selected)])
}

fn nothing_planned(pass: &PassState) -> String {
    if let Some(blocker) = pass.facts.blocker() {
        return format!("**Not planned.** {}", notes::blocker(blocker));
    }
    let last_runs = pass.runs.values().filter_map(|runs| runs.last());
    let cleanups = last_runs.filter(|run| run.is_cleanup() && run.succeeded() && run.leaks.is_empty());
    match list(cleanups.map(|run| run.project.as_str())) {
        gone if !gone.is_empty() => {
            format!("Torn down, and verified to be empty: {gone}. There is nothing left to plan.")
        }
        _ if pass.facts.merged_tree().is_some_and(|tree| tree.located.is_empty()) => {
            "Nothing was planned: this repository has no project.".into()
        }
        _ if pass.facts.is_open() => {
            "Nothing was planned: this pull request changes no project. To plan one all the same, add `-p NAME`, or \
             `--all` for every standing project."
                .into()
        }
        _ => "There is nothing left to plan.".into(),
    }
}

fn lines(pass: &PassState, projects: &[&ProjectStatus]) -> String {
    bullets(projects, |project| format!("{}: {}", code(&project.desired.name), standing(pass, project)))
}

/// A project's label and its changes, and the sentence on what it waits for.
pub(super) fn standing(pass: &PassState, project: &ProjectStatus) -> String {
    let changes = project.ready().and_then(|(plan, ..)| plan.changes()).map(|changes| changes.counts.headline());
    let words = chain!(label::of(pass, project).map(|label| label.to_string()), changes).join(", ");
    let wait = match &project.desired.goal {
        Goal::Wait(wait) => notes::wait(pass.facts, wait),
        _ => project
            .desired
            .notes
            .iter()
            .find(|it| matches!(it, Note::OnRequest(_)))
            .map(|it| notes::note(pass.facts, it)),
    };
    chain!([words + "."], wait).join(" ")
}
