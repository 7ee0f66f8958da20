//! The one reply that a command gets once its plans or applies have ended.

use super::{EXCERPT_LIMIT, MOST_LISTED, checks, leaks, list, notes, paragraphs, refusals, sections};
use crate::command;
use crate::decide::draft::PassState;
use crate::decide::gate::Refusal;
use crate::decide::members::ProjectStatus;
use crate::decide::wants::Goal;
use crate::decide::{approvals, proofs};
use crate::model::{Actor, CommandState, Operation, PlanId, Run};
use crate::report::markdown::{code, mention};
use crate::report::{diagnostics, outputs};

pub const HELP: &str = "\
Start a line with one of these. All but `help` need write access.

| Command | Does |
|---|---|
| `furrow plan` | Plans afresh. Takes `-target=ADDRESS` and `-replace=ADDRESS`, and a commit for a fork |
| `furrow apply ID` | Applies exactly the plan that the report shows under that id |
| `furrow destroy` | Plans to park this pull request's environment (destroy it, and keep its record), or retries \
its teardown. Takes `--from head` or `--from default` |
| `furrow destroy -target=ADDRESS` | Plans to destroy a part of one project |
| `furrow up` | Plans to bring a parked environment back |
| `furrow extend 2d` | Puts off an environment's expiry |
| `furrow forget` | Gives up a teardown that cannot finish, or objects that an apply left behind. It destroys nothing |
| `furrow fix [NAME]` | Commits the proven fixes for the report's findings to this branch |
| `furrow override ID` | Accepts that plan's policy failures. For the server's `policy_approvers` |
| `furrow cancel` | Interrupts what is running |
| `furrow unlock` | Frees this pull request's locks |
| `furrow unlock --state ID` | Frees a state lock that a dead run of furrow's left |
| `furrow help` | Shows this |

Add `-p NAME` or `-d DIR` to narrow a command to one project.";

/// Answers the commands that waited for plans.
pub fn answer(pass: &mut PassState, members: &[ProjectStatus]) {
    if members.iter().any(ProjectStatus::is_busy) {
        return;
    }
    for request in pass.commands.clone().into_iter().filter(|request| request.state == CommandState::Planning) {
        let selector = command::parse(&request.lines).map(|command| command.selector).unwrap_or_default();
        let selected: Vec<&ProjectStatus> = members.iter().filter(|member| member.is_selected(&selector)).collect();
        let reply = planned(pass, &selected);
        pass.answer(request.id, reply);
    }
}

fn awaits_approval(member: &ProjectStatus) -> bool {
    member.has_changes() && member.offered().is_some() && !approvals::waits_for_merge(member)
}

fn planned(pass: &PassState, members: &[&ProjectStatus]) -> String {
    if let Some(obstacle) = pass.facts.obstacle().filter(|_| members.is_empty()) {
        return format!("**Not planned.** {}", notes::obstacle(obstacle));
    }
    if members.is_empty() {
        let last_runs = pass.runs.values().filter_map(|runs| runs.last());
        let cleanups = last_runs.filter(|run| {
            matches!(run.operation, Operation::Cleanup { .. }) && run.succeeded() && run.leaks.is_empty()
        });
        let gone = list(cleanups.map(|run| run.project.as_str()));
        let news = (!gone.is_empty()).then(|| format!("Torn down, and verified to be empty: {gone}. "));
        return format!("{}There is nothing left here to plan or to tear down.", news.unwrap_or_default());
    }
    let line = |member: &&ProjectStatus| {
        let changes = member.ready().and_then(|(plan, ..)| plan.changes()).map(|changes| changes.counts.headline());
        let words: Vec<String> = sections::state(pass, member).map(str::to_owned).into_iter().chain(changes).collect();
        let wait = match &member.desired.goal {
            Goal::Wait(wait) => notes::wait(pass.facts, wait).map(|why| format!(" {why}")),
            _ => None,
        };
        format!("- {}: {}.{}", code(&member.desired.project), words.join(", "), wait.unwrap_or_default())
    };
    let lines: Vec<String> = members.iter().take(MOST_LISTED).map(line).collect();
    let awaits = members.iter().any(|member| awaits_approval(member));
    let next = match &pass.subject_state.plan_set {
        Some(plan_set) if awaits => format!("Read the report, then comment `furrow apply {}`.", plan_set.id),
        _ => "The report has the details.".to_owned(),
    };
    paragraphs([lines.join("\n"), next])
}

/// The outcome of an `apply`. `left` were approved and not started, perhaps because of `stopped`.
pub fn applied(
    pass: &PassState,
    id: &PlanId,
    members: &[ProjectStatus],
    applies: &[Run],
    left: &[&ProjectStatus],
    stopped: Option<&Refusal>,
) -> String {
    let all_done = applies.iter().all(Run::succeeded);
    let heading = match (all_done, left.is_empty()) {
        (true, true) => format!("**Applied** plan `{id}`."),
        (true, false) => format!("**Applied a part** of plan `{id}`."),
        (false, _) => format!("**The apply of plan `{id}` failed.**"),
    };
    let mut by_urgency: Vec<&Run> = applies.iter().collect();
    by_urgency.sort_by_key(|run| run.succeeded());
    let limit = EXCERPT_LIMIT / applies.len().clamp(1, MOST_LISTED) * 2;
    let mut parts = vec![heading];
    parts.extend(by_urgency.iter().take(MOST_LISTED).map(|run| outcome(pass, run, limit)));
    parts.extend(
        (applies.len() > MOST_LISTED)
            .then(|| format!("The report has the other {} projects.", applies.len() - MOST_LISTED)),
    );
    if !left.is_empty() {
        let names = list(left.iter().map(|member| member.desired.project.as_str()));
        parts.push(match stopped {
            Some(Refusal::Superseded { current, .. }) => {
                format!(
                    "Not applied: {names}, whose changes are no longer those that were approved. Read the report, \
                     then comment `furrow apply {current}`."
                )
            }
            Some(Refusal::NoPlan) => {
                format!("Not applied: {names}, which could not be planned again. The report says why.")
            }
            Some(refusal) => format!("Not applied: {names}, because {refusal}. {}", refusals::remedy(refusal)),
            None => format!("Not applied, because of that: {names}."),
        });
    }
    let others = members.iter().filter(|member| awaits_approval(member));
    let others = list(others.map(|member| member.desired.project.as_str()));
    if let Some(plan_set) =
        pass.subject_state.plan_set.as_ref().filter(|_| all_done && left.is_empty() && !others.is_empty())
    {
        parts.push(format!("Still waiting: {others}. Read the report, then comment `furrow apply {}`.", plan_set.id));
    }
    if let Some(plan_set) = pass.subject_state.plan_set.as_ref().filter(|plan_set| !all_done && plan_set.id != *id) {
        parts.push(format!(
            "The report has a fresh plan for what is left. To apply it, comment `furrow apply {}`.",
            plan_set.id
        ));
    }
    paragraphs(parts)
}

/// One apply's result, with its outputs or its errors.
pub(super) fn outcome(pass: &PassState, run: &Run, limit: usize) -> String {
    let project = code(&run.project);
    if run.succeeded() {
        let shown = run.state().map(|state| outputs(&state.outputs, limit)).unwrap_or_default();
        let late_failure = run.outcome.iter().flat_map(|outcome| &outcome.hooks).any(|step| !step.succeeded);
        let steps = checks::steps(run).last().filter(|_| late_failure).unwrap_or_default();
        return paragraphs(
            [format!("Project {project}: {}.", tally(run)), shown, steps]
                .into_iter()
                .chain(proofs::next_steps(pass, run)),
        );
    }
    let environment = pass.environments.get(&run.state_id);
    let lock = environment.and_then(|environment| environment.state_lock.as_ref()).map(notes::state_locked);
    let teardown = environment.filter(|environment| environment.teardown.is_some());
    let way_out = teardown.map(|environment| notes::way_out(environment, run, false)).unwrap_or_default();
    let heading = format!(
        "Project {project} failed{}.",
        teardown.map(|_| format!(" to be torn down{}", to_author(pass))).unwrap_or_default()
    );
    paragraphs(
        [heading, notes::mishap(run).unwrap_or_default(), diagnostics(run.diagnostics(), limit)]
            .into_iter()
            .chain(leaks::breakdown(run, limit))
            .chain(environment.map(|environment| leaks::within_reply(environment, limit)).unwrap_or_default())
            .chain(lock)
            .chain(way_out),
    )
}

/// The end of a sentence that notifies the pull request's author.
pub(super) fn to_author(pass: &PassState) -> String {
    let author = pass.facts.pull().and_then(|pull| pull.author.as_ref());
    author.map(|author| format!(", {}", mention(&author.login))).unwrap_or_default()
}

pub(super) fn tally(apply: &Run) -> String {
    let [added, changed, destroyed] = apply.outcome.as_ref().and_then(|outcome| outcome.applied).unwrap_or_default();
    let replacements = match apply.as_apply().map_or(0, |apply| apply.replacements) {
        0 => String::new(),
        1 => ", with 1 replacement counted as both added and destroyed".to_owned(),
        many => format!(", with {many} replacements counted as both added and destroyed"),
    };
    format!("{added} added, {changed} changed, {destroyed} destroyed{replacements}")
}

pub(super) fn by_whom(actor: &Actor) -> String {
    match actor {
        Actor::Person(user) => format!("by {}", code(&user.login)),
        Actor::Rule => "automatically".into(),
        Actor::Operator => "by the operator".into(),
    }
}
