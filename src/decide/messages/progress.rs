//! Progress notes for long runs. A short run ends before anyone looks, so it is not worth an edit of the report.

use itertools::Itertools;

use super::text::and_more;
use crate::decide::desired::ProjectStatus;
use crate::decide::pass_state::PassState;
use crate::model::{Outline, OutlineAction, Period, Run};
use crate::report::markdown::code;

/// A little less than the time after which the store wakes a subject for its runs' progress.
const LONG: Period = Period::seconds(9);
const ACTIONS_NAMED: usize = 3;

fn is_long(pass: &PassState, run: &Run) -> bool {
    run.is_active() && run.created_at + LONG <= pass.facts.now
}

pub fn of_plans(pass: &PassState, projects: &[ProjectStatus]) -> Option<String> {
    let left = projects.iter().filter(|project| project.is_planning()).count();
    let all = projects.iter().filter(|project| project.is_planning() || project.desired.spec().is_some()).count();
    let is_slow = pass.all_runs().any(|run| run.is_planning() && is_long(pass, run));
    (is_slow && left > 0).then(|| format!("{} of {all} planned.", all - left))
}

/// What the project's plan would do, if its run has said that and is still making the diff.
pub fn outline(pass: &PassState, project: &ProjectStatus) -> Option<String> {
    let plan = pass.last_plan(project.desired.state_id.as_ref()?).filter(|plan| plan.is_active())?;
    let outline = &pass.stored.progress.get(&plan.id).filter(|_| project.is_planning())?.outline;
    let line = |(action, Outline { objects, blocks }): (&OutlineAction, &Outline)| {
        let block = |(name, instances): (&String, &usize)| match instances {
            1 => code(name),
            many => format!("{} ({many})", code(name)),
        };
        let unnamed = objects - blocks.values().sum::<usize>();
        let names = and_more(&Vec::from_iter(blocks.iter().map(block)), blocks.len() + unnamed);
        match action {
            OutlineAction::Delete => format!("- **Deletes {objects}:** {names}"),
            OutlineAction::Replace => format!("- **Replaces {objects}:** {names}"),
            OutlineAction::Create => format!("- Creates {objects}: {names}"),
            OutlineAction::Update => format!("- Updates {objects}: {names}"),
        }
    };
    let lines = outline.iter().map(line).join("\n");
    (!lines.is_empty()).then(|| format!("This is the plan in outline. Its diff and its id follow.\n\n{lines}"))
}

pub fn of_apply(pass: &PassState, apply: &Run) -> Option<String> {
    let progress = pass.stored.progress.get(&apply.id).filter(|_| is_long(pass, apply))?;
    let named = progress.under_way.iter().take(ACTIONS_NAMED).map(|activity| {
        let verb = match activity.action.as_str() {
            "create" => "creating",
            "update" => "updating",
            "delete" => "destroying",
            "read" => "reading",
            _ => "working on",
        };
        format!("{verb} {}", code(&activity.address))
    });
    let now = and_more(&Vec::from_iter(named), progress.under_way.len());
    (!now.is_empty()).then(|| format!("Now {now}, with {} done so far.", progress.done))
}
