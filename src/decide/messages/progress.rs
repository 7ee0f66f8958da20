//! Progress notes for long runs. A short run ends before anyone looks, so it is not worth an edit of the report.

use super::text::and_more;
use crate::decide::desired::ProjectStatus;
use crate::decide::pass_state::PassState;
use crate::model::{Period, Run};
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
