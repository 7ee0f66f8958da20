//! The messages about finished applies.

use itertools::{Itertools, chain};

use super::text::{EXCERPT_LIMIT, MOST_LISTED, list, paragraphs, to_author};
use super::{checks, failures, leaks, refusals};
use crate::decide::commands::ApplySummary;
use crate::decide::desired::{Pass, ProjectStatus, proofs};
use crate::decide::gate::Refusal;
use crate::decide::pass_state::PassState;
use crate::model::{Actor, Run};

use crate::report::markdown::code;
use crate::report::outputs;

pub fn awaits_approval(project: &ProjectStatus) -> bool {
    project.has_changes() && project.approvable().is_some() && !project.waits_for_merge()
}

pub fn applied(pass: &Pass, ApplySummary { id, applies, skipped, stopped_by }: &ApplySummary) -> String {
    let (projects, all_done) = (pass.projects(), applies.iter().all(|apply| apply.succeeded()));
    let heading = match (all_done, skipped.is_empty()) {
        (true, true) => format!("**Applied** plan `{id}`."),
        (true, false) => format!("**Applied a part** of plan `{id}`."),
        (false, _) => format!("**The apply of plan `{id}` failed.**"),
    };
    let failures_first = applies.iter().sorted_by_key(|run| run.succeeded());
    let limit = EXCERPT_LIMIT / applies.len().clamp(1, MOST_LISTED) * 2;
    let mut parts = vec![heading];
    parts.extend(failures_first.take(MOST_LISTED).map(|run| outcome(pass, run, limit)));
    if applies.len() > MOST_LISTED {
        parts.push(format!("The report has the other {} projects.", applies.len() - MOST_LISTED));
    }
    if !skipped.is_empty() {
        let names = list(skipped);
        parts.push(match stopped_by {
            Some(Refusal::Superseded { current, .. }) => {
                format!(
                    "Not applied: {names}, whose changes are no longer those that were approved. Read the report, then \
                     comment `furrow apply {current}`."
                )
            }
            Some(Refusal::NoPlan) => {
                format!("Not applied: {names}, which could not be planned again. The report says why.")
            }
            Some(refusal) => format!("Not applied: {names}, because {refusal}. {}", refusals::remedy(refusal)),
            None => format!("Not applied, because of that failure: {names}."),
        });
    }
    let others = projects.iter().filter(|project| awaits_approval(project));
    let others = list(others.map(|project| project.desired.name.as_str()));
    match pass.plan_id() {
        Some(current) if all_done && skipped.is_empty() && !others.is_empty() => {
            parts.push(format!("Still waiting: {others}. Read the report, then comment `furrow apply {current}`."))
        }
        Some(current) if !all_done && current != id => parts.push(format!(
            "The report has a fresh plan for what is left. To apply it, comment `furrow apply {current}`."
        )),
        _ => {}
    }
    paragraphs(parts)
}

/// One apply's result, with its outputs or its errors.
pub fn outcome(pass: &PassState, run: &Run, limit: usize) -> String {
    let project = code(&run.project);
    if run.succeeded() {
        let shown = run.state().map(|state| outputs(&state.outputs, limit)).unwrap_or_default();
        let late_failure = run.outcome.iter().flat_map(|outcome| &outcome.hooks).any(|step| !step.succeeded);
        let steps = checks::steps(run).last().filter(|_| late_failure).unwrap_or_default();
        let heading = format!("Project {project}: {}.", tally(run));
        return paragraphs(chain!([heading, shown, steps], proofs::next_steps(pass, run)));
    }
    let environment = pass.environments.get(&run.state_id);
    let lock = environment.and_then(|environment| environment.state_lock.as_ref()).map(failures::state_locked);
    let teardown = environment.filter(|environment| environment.is_tearing_down());
    let teardown_advice =
        teardown.map(|environment| failures::teardown_advice(environment, run, false)).unwrap_or_default();
    let at_what = teardown.map(|_| format!(" to be torn down{}", to_author(pass))).unwrap_or_default();
    let leaks = environment.map(|environment| leaks::within_reply(environment, limit)).unwrap_or_default();
    let heading = format!("Project {project} failed{at_what}.");
    paragraphs(chain!([heading], failures::details(run, limit), leaks, lock, teardown_advice))
}

pub fn tally(apply: &Run) -> String {
    let [added, changed, destroyed] = apply.apply_result().and_then(|result| result.applied).unwrap_or_default();
    let replacements = match apply.as_apply().map_or(0, |apply| apply.replacements) {
        0 => String::new(),
        1 => ", with 1 replacement counted as both added and destroyed".to_owned(),
        many => format!(", with {many} replacements counted as both added and destroyed"),
    };
    format!("{added} added, {changed} changed, {destroyed} destroyed{replacements}")
}

pub fn by_whom(actor: &Actor) -> String {
    match actor {
        Actor::Person(user) => format!("by {}", code(&user.login)),
        Actor::Rule => "automatically".into(),
        Actor::Operator => "by the operator".into(),
    }
}
