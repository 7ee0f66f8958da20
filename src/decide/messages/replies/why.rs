//! The reply to `furrow why`: why each project is planned or not, and what it waits for.

use itertools::{Itertools, chain};

use super::planned::standing;
use crate::command::Selector;
use crate::decide::commands::unplanned;
use crate::decide::desired::{Approval, Goal, Note, Pass, ProjectStatus, Skip, any_planning, previews};
use crate::decide::facts::Facts;
use crate::decide::gate::Refusal;
use crate::decide::messages::text::{MOST_LISTED, list, paragraphs};
use crate::decide::messages::{automerge, next_step, notes, reasons, refusals, uncovered};
use crate::decide::scheduling::{HeldBack, foresee};
use crate::model::{CommandRequest, LocatedProject};
use crate::paths;
use crate::report::count;
use crate::report::markdown::code;

pub fn why(pass: &Pass, asker: &CommandRequest, selector: &Selector, held_back: &HeldBack) -> String {
    let (facts, projects) = (pass.facts, pass.projects());
    let refusals = foresee(pass, &projects, &next_step::by_comment(&projects), Some(asker));
    let refusal = |project: &ProjectStatus| {
        let state_id = project.desired.state_id.as_ref()?;
        held_back.get(state_id).or_else(|| Some(&refusals.iter().find(|(own, _)| own == state_id)?.1))
    };
    let selected = Vec::from_iter(projects.iter().filter(|project| project.is_selected(selector)));
    let mut parts = Vec::from_iter(facts.blocker().map(|it| format!("**Nothing is planned.** {}", notes::blocker(it))));
    parts.extend(
        selected.iter().take(MOST_LISTED).map(|project| of_planned(pass, &projects, project, refusal(project))),
    );
    if selected.len() > MOST_LISTED {
        parts.push(format!("There are {} more. To ask about one, add `-p NAME`.", selected.len() - MOST_LISTED));
    }
    let mut others = unplanned(pass, selector);
    others.retain(|located| selected.iter().all(|project| project.desired.name != located.entry.name));
    match &others[..] {
        [] if parts.is_empty() && facts.is_open() => parts.push("This repository has no project.".into()),
        [] if parts.is_empty() => parts.push("Nothing is left to plan or to apply here.".into()),
        [] => {}
        _ if others.len() == 1 || (!selector.is_all() && others.len() <= MOST_LISTED) => {
            parts.extend(others.iter().map(|located| of_unplanned(facts, located)))
        }
        _ => parts.push(format!(
            "Not planned, because this pull request changes none of their inputs: {}. To see what those are, add \
             `-p NAME`.",
            list(others.iter().map(|located| &located.entry.name))
        )),
    }
    paragraphs(chain!(
        parts,
        uncovered::note(facts).filter(|_| !others.is_empty() || selector.is_all()),
        automerge::wait(pass, &projects)
    ))
}

fn of_planned(pass: &Pass, all: &[ProjectStatus], project: &ProjectStatus, refusal: Option<&Refusal>) -> String {
    let (facts, desired) = (pass.facts, &project.desired);
    let because = reasons::why(facts, desired).map(|why| format!("It is in the report because {why}."));
    // `standing` and the refusal have said these.
    let is_news = |note: &&Note| match note {
        Note::OnRequest(_) => false,
        Note::Locked(_) => !matches!(refusal, Some(Refusal::Locked { .. })),
        _ => true,
    };
    let explained = desired.notes.iter().filter(is_news).map(|note| notes::note(facts, note));
    let next = match (&desired.goal, refusal, pass.plan_id()) {
        (Goal::Fault(fault), ..) => Some(notes::fault(fault)),
        (Goal::Skip(Skip::OnRequest), ..) => None,
        (Goal::Skip(why), ..) => notes::skipped(*why, project.environment(pass)),
        _ if project.waits_for_trust() => facts.head().map(notes::untrusted),
        _ if project.is_cancelled() => Some("To plan again, comment `furrow plan`.".into()),
        _ if project.has_failed() => Some("The report has the errors. Push a fix, or comment `furrow plan`.".into()),
        (Goal::Plan(spec), ..) if project.waits_for_upstream() => Some(format!(
            "It waits for the apply of {}.",
            list(spec.located.iter().flat_map(|it| it.depends_on.iter()))
        )),
        _ if !project.has_changes() => None,
        _ if any_planning(all) => Some("It gets its id once every project is planned.".into()),
        (_, Some(refusal), _) => {
            Some(format!("It cannot be applied yet: {refusal}. {}", refusals::advice(pass, refusal)))
        }
        _ if project.waits_for_merge() => Some("It has `approve: auto`, so it is applied after the merge.".into()),
        (Goal::Plan(spec), ..) if spec.approval == Approval::Never => Some("Its plan is for reading only.".into()),
        (.., id) => id.map(|id| format!("It waits for `furrow apply {id}`.")),
    };
    chain!([format!("**{}:** {}", code(&desired.name), standing(pass, project))], because, explained, next).join(" ")
}

fn of_unplanned(facts: &Facts, located: &LocatedProject) -> String {
    let (entry, files) = (&located.entry, &located.root.files);
    let dirs = files.keys().map(|path| paths::shown(paths::split(path).0)).unique();
    let verb = if previews::is_on_request(facts, located) { "up" } else { "plan" };
    format!(
        "**{}:** not planned, because this pull request changes neither its settings nor its inputs, which are {} in {}. \
         If it uses another file, add that to its `{}`. To plan it all the same, comment {}.",
        code(&entry.name),
        count(files.len(), "file"),
        list(dirs),
        if facts.default.common.is_atlantis { "when_modified" } else { "watch" },
        code(&format!("furrow {verb} -p {}", shell_words::quote(&entry.name)))
    )
}
