//! New comments that nobody asked for, where an edit of the report would go unnoticed; and
//! deployments. Each is queued whenever its condition holds, and its key lets it be sent once.

use super::text::{EXCERPT_LIMIT, errors, list, paragraphs, to_author};
use super::{applies, failures, leaks, sections};
use crate::decide::desired::{Phase, ProjectStatus, any_planning};
use crate::decide::lifecycle::{Environment, TeardownReason, label};
use crate::decide::pass_state::PassState;
use crate::decide::scheduling::is_automatic;
use crate::model::{Actor, Approve, Content, Deployment, DeploymentState, Digest, Message, Purpose, Run, clock};
use crate::report::markdown::code;

pub fn notices(pass: &PassState, projects: &[ProjectStatus]) -> Vec<Message> {
    let mut notices: Vec<(String, Content)> = Vec::new();
    let mut say =
        |notice: Option<(String, String)>| notices.extend(notice.map(|(key, text)| (key, Content::Comment(text))));
    if !any_planning(projects) {
        say(awaiting_approval(pass, projects));
        projects.iter().for_each(|project| say(failure(pass, project)));
    }
    pass.owned().for_each(|environment| say(expiry(pass, environment)));
    for run in pass.all_runs().filter(|run| pass.is_unreachable(run)) {
        let heading = format!(
            "**The outcome of the {} of {} is not known**{}.",
            run.operation.name(),
            code(&run.project),
            to_author(pass)
        );
        say(Some((format!("silent {}", run.id), format!("{heading} {}", failures::silent()))));
    }
    notices.extend(pass.runs.keys().filter_map(|state_id| deployment(pass, pass.last_apply(state_id)?)));
    notices.into_iter().map(|(key, content)| Message::new(key, content)).collect()
}

/// Plans that furrow made of its own accord, on a pull request that nobody may be watching.
fn awaiting_approval(pass: &PassState, projects: &[ProjectStatus]) -> Option<(String, String)> {
    let plan_set = pass.subject_state.plan_set.as_ref().filter(|_| pass.facts.pull.is_some())?;
    let is_approved = pass
        .all_runs()
        .filter_map(|run| run.as_apply())
        .any(|apply| apply.plan_id == plan_set.id && apply.actor != Actor::Rule);
    if is_approved {
        return None;
    }
    let mut occasions = Vec::new();
    let mut sentences = Vec::new();
    for (purpose, [of_one, of_several]) in [
        (Purpose::Teardown, ["is waiting to be destroyed", "are waiting to be destroyed"]),
        (Purpose::CatchUp, ["has merged changes that are not applied", "have merged changes that are not applied"]),
        (
            Purpose::Rollback,
            [
                "no longer matches its base branch: what was applied from here is not merged",
                "no longer match their base branch: what was applied from here is not merged",
            ],
        ),
    ] {
        let waiting = projects
            .iter()
            .filter(|project| {
                project.has_changes() && (!is_automatic(pass, project) || project.is_stopped_by_policy(pass))
            })
            .filter_map(|project| {
                let (plan, operation, _) = project.offered()?;
                let teardown = pass.environments.get(&plan.state_id)?.teardown();
                // After a failed try, the comment on that failure has said it all.
                let was_tried = pass.was_tried(&plan.state_id, &operation.fingerprint);
                let is_news = !was_tried && (purpose != Purpose::Teardown || teardown.is_some());
                (operation.purpose == purpose && plan.requested_by.is_none() && is_news).then(|| {
                    (
                        plan.project.as_str(),
                        (&plan.state_id, teardown.map(|teardown| teardown.since), &operation.inputs),
                    )
                })
            });
        let (names, keys): (Vec<_>, Vec<_>) = waiting.unzip();
        if !names.is_empty() {
            let (noun, sentence) = if names.len() == 1 { ("Project", of_one) } else { ("Projects", of_several) };
            sentences.push(format!("{noun} {} {sentence}.", list(names)));
            occasions.extend(keys);
        }
    }
    let has_expired = |project: &ProjectStatus| {
        let teardown = project.environment(pass).and_then(Environment::teardown);
        project.has_changes() && teardown.is_some_and(|teardown| teardown.reason == TeardownReason::Expired)
    };
    if !sentences.is_empty() && projects.iter().any(has_expired) {
        sentences.push("The `ttl` has passed. To keep the environment instead, comment `furrow extend 1d`.".into());
    }
    let asked = format!("Please read the report{}, then comment `furrow apply {}`.", to_author(pass), plan_set.id);
    (!sentences.is_empty())
        .then(|| (format!("approve {}", Digest::of(&occasions)), paragraphs(sentences.into_iter().chain([asked]))))
}

/// A failure that no command's reply tells of. All the retries of one teardown share a comment.
fn failure(pass: &PassState, project: &ProjectStatus) -> Option<(String, String)> {
    let environment = project.environment(pass)?;
    let heading = |what: &str| format!("**{what} of {} failed**{}.", code(&project.desired.name), to_author(pass));
    let is_down = environment.has_only_leaks() && (environment.is_parked() || environment.teardown().is_some());
    if let Some(last) = environment.leaks.last().filter(|_| is_down && !project.is_busy()) {
        let heading = format!(
            "**The state of {} is empty, but objects are left behind**{}.",
            code(&project.desired.name),
            to_author(pass)
        );
        return Some((
            format!("leaks {}", last.apply),
            paragraphs([heading].into_iter().chain(leaks::of(environment))),
        ));
    }
    let Some(teardown) = environment.teardown() else {
        // A teardown that was called off has had its comment.
        let is_unasked = |run: &Run| {
            let apply = run.as_apply().filter(|apply| apply.planned.purpose != Purpose::Teardown);
            run.failed() && apply.is_some_and(|apply| apply.actor == Actor::Rule)
        };
        return match (&project.phase, pass.last_apply(&environment.state_id)) {
            (_, Some(apply)) if is_unasked(apply) => {
                let parts = [
                    heading("The automatic apply"),
                    applies::outcome(pass, apply, EXCERPT_LIMIT),
                    "It is not tried again by itself; the report says what is left.".into(),
                ];
                Some((format!("failed {}", apply.id), paragraphs(parts)))
            }
            (Phase::Failed(plan), _) if pass.facts.is_closed() && plan.requested_by.is_none() => {
                let parts = [heading("The plan"), errors(plan), "To try again, comment `furrow plan`.".into()];
                Some((format!("failed {}", plan.as_plan()?.fingerprint), paragraphs(parts)))
            }
            _ => None,
        };
    };
    let details = match &project.phase {
        Phase::Lost(plan) => vec![failures::lost(environment, plan)],
        _ => {
            let failed = sections::teardown_failure(pass, project)
                .filter(|failed| failed.requested_by.is_none() || failed.as_apply().is_none())?;
            let causes = [failures::mishap(failed).unwrap_or_default(), errors(failed)];
            causes
                .into_iter()
                .chain(leaks::breakdown(failed, EXCERPT_LIMIT))
                .chain(environment.state_lock.iter().map(failures::state_locked))
                .chain(failures::way_out(environment, failed, sections::retries(project, failed)))
                .collect()
        }
    };
    Some((
        format!("failed {} {}", environment.state_id, teardown.since),
        paragraphs([heading("The teardown")].into_iter().chain(details)),
    ))
}

/// If the time for the warning was missed, as when the service was down, the author is still told.
fn expiry(pass: &PassState, environment: &Environment) -> Option<(String, String)> {
    let at = environment.expires_at().filter(|_| environment.writer.is_none())?;
    let approval = environment.rules.approve_teardown;
    let (tense, remedy) = match environment.teardown() {
        None => ("expires", "To keep it longer, comment `furrow extend 1d`."),
        // Otherwise the comment that asks for approval says it.
        Some(teardown)
            if teardown.reason == TeardownReason::Expired && !teardown.started && approval == Approve::Auto =>
        {
            ("expired", "To bring it back, comment `furrow up`.")
        }
        Some(_) => return None,
    };
    let fate = match approval {
        Approve::Auto => "On expiry it is parked: its resources are destroyed, without further approval.",
        Approve::Manual => "On expiry a plan to destroy its resources is posted for approval.",
    };
    let project = code(&environment.project);
    let text = format!("The environment of {project} {tense} at {}{}. {fate} {remedy}", clock(at), to_author(pass));
    (environment.expiry_warning_at()? <= pass.facts.now)
        .then(|| (format!("expiry {} {at}", environment.state_id), text))
}

fn deployment(pass: &PassState, run: &Run) -> Option<(String, Content)> {
    let planned = &run.as_apply().filter(|_| !run.is_active() && !run.changed_nothing())?.planned;
    let environment = pass.environments.get(&run.state_id);
    let state = match environment {
        // It was destroyed or forgotten since, and its project may have a new record.
        None => DeploymentState::Stopped,
        Some(environment) if !environment.is_live() => DeploymentState::Stopped,
        _ if run.failed() => DeploymentState::Failed,
        _ if planned.destroys_all() => DeploymentState::Stopped,
        _ => DeploymentState::Live,
    };
    let number = pass.facts.number().filter(|_| run.source.ephemeral);
    let deployment = Deployment {
        environment: label(&run.project, number),
        commit: run.source.commit.clone(),
        branch: run.source.branch.clone(),
        transient: run.source.ephemeral,
        state,
        url: run.state().and_then(|state| state.outputs.iter().find_map(|output| output.url())).map(str::to_owned),
    };
    Some((format!("deployment {} {state}", run.id), Content::Deployment(deployment)))
}
