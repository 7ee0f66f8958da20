//! The messages about finished applies.

use itertools::{Itertools, chain};

use super::text::{EXCERPT_LIMIT, MOST_LISTED, list, paragraphs, to_author};
use super::{automerge, checks, failures, leaks, next_step, refusals};
use crate::decide::commands::ApplySummary;
use crate::decide::desired::{Pass, ProjectStatus, proofs};
use crate::decide::gate::Refusal;
use crate::decide::pass_state::PassState;
use crate::model::{Actor, Effect, ObjectChange, Refresh, Run};
use crate::plan::Counts;
use crate::report::markdown::code;
use crate::report::outputs;

pub fn awaits_approval(project: &ProjectStatus) -> bool {
    project.has_changes() && project.approvable().is_some() && !project.waits_for_merge()
}

pub fn applied(pass: &Pass, ApplySummary { id, applies, skipped, stopped_by }: &ApplySummary) -> String {
    let (projects, all_done) = (pass.projects(), applies.iter().all(|apply| apply.succeeded()));
    let others = projects.iter().filter(|project| awaits_approval(project));
    let others = list(others.map(|project| project.desired.name.as_str()));
    let is_whole = skipped.is_empty() && (others.is_empty() || pass.plan_id() != Some(id));
    let failed = || applies.iter().filter(|apply| !apply.succeeded());
    let heading = match failed().next() {
        None if is_whole => format!("**Applied** plan `{id}`."),
        None => format!("**Applied a part** of plan `{id}`."),
        Some(first) if failed().all(|apply| failures::was_cancelled(pass, apply)) => {
            format!("**The apply of plan `{id}` was cancelled{}.**", failures::by_canceller(pass, first))
        }
        Some(_) => format!("**The apply of plan `{id}` failed.**"),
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
            Some(refusal) => format!("Not applied: {names}, because {refusal}. {}", refusals::advice(pass, refusal)),
            None if failed().all(|apply| failures::was_cancelled(pass, apply)) => format!("Not started: {names}."),
            None => format!("Not applied, because of that failure: {names}."),
        });
    }
    let next = |lead| next_step::to_apply(pass, &projects, lead);
    if all_done && skipped.is_empty() {
        parts.extend(next("Read the report, then").map(|next| format!("Still waiting: {others}. {next}.")));
    } else if !all_done && pass.plan_id() != Some(id) {
        parts.extend(next("To apply it,").map(|next| format!("The report has a fresh plan for what is left. {next}.")));
    }
    parts.extend(automerge::wait(pass, &projects));
    paragraphs(parts)
}

/// One apply's result, with its outputs or its errors.
pub fn outcome(pass: &PassState, run: &Run, limit: usize) -> String {
    let project = code(&run.project);
    if run.succeeded() {
        let state = run.state().filter(|_| run.operation.applied_edit().is_none());
        let shown = state.map(|state| outputs(&state.outputs, limit)).unwrap_or_default();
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
    let heading = match failures::was_cancelled(pass, run) {
        true => format!("Project {project} was stopped."),
        false => format!("Project {project} failed{at_what}."),
    };
    paragraphs(chain!([heading], failures::details(run, limit), leaks, lock, teardown_advice))
}

/// What a successful apply did. The engine's three numbers leave out whatever changes only the state.
pub fn tally(run: &Run) -> String {
    let Some(apply) = run.as_apply() else { return String::new() };
    let [added, changed, destroyed] = run.apply_result().and_then(|result| result.applied).unwrap_or_default();
    let replacements = match apply.replacements {
        0 => String::new(),
        1 => ", with 1 replacement counted as both added and destroyed".to_owned(),
        many => format!(", with {many} replacements counted as both added and destroyed"),
    };
    let of_objects = format!("{added} added, {changed} changed, {destroyed} destroyed{replacements}");
    let parts = chain!(state_changes(run), (added + changed + destroyed > 0).then_some(of_objects));
    Some(parts.format(", ").to_string()).filter(|text| !text.is_empty()).unwrap_or("no object changed".into())
}

/// What a successful apply changed in the state alone, such as "1 imported".
pub fn state_changes(run: &Run) -> Vec<String> {
    let Some(apply) = run.as_apply().filter(|_| run.succeeded()) else { return Vec::new() };
    let touches_objects = run.apply_result().and_then(|result| result.applied).is_some_and(|all| all != [0; 3]);
    let number = |test: fn(&ObjectChange) -> bool| apply.objects.iter().filter(|object| test(object)).count();
    let counts = Counts {
        import: number(|object| object.imported),
        moved: number(|object| object.moved_from.is_some()),
        forget: number(|object| object.effect == Effect::Forget),
        outputs: if touches_objects { 0 } else { number(|object| object.effect == Effect::Output) },
        ..Counts::default()
    };
    let refreshed = (apply.planned.refresh == Refresh::Only).then(|| "the state was refreshed".to_owned());
    chain!(refreshed, (!counts.is_empty()).then(|| counts.past_headline())).collect()
}

pub fn by_whom(actor: &Actor) -> String {
    match actor {
        Actor::Person(user) => format!("by {}", code(&user.login)),
        Actor::Rule => "automatically".into(),
        Actor::Operator => "by the operator".into(),
    }
}
