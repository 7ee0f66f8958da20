//! Deployments, and the comments that furrow posts unasked where an edit of the report would go unnoticed. Each is
//! queued by every pass in which its condition holds, and its key makes sure that it is sent once.

use itertools::chain;

use super::text::{EXCERPT_LIMIT, errors, list, paragraphs, to_author};
use super::{applies, automerge, failures, leaks, locks, sections};
use crate::decide::desired::{Phase, ProjectStatus, any_planning};
use crate::decide::lifecycle::{Environment, TeardownReason, label};
use crate::decide::pass_state::PassState;
use crate::decide::scheduling::is_automatic;
use crate::model::{Actor, Approve, Content, Deployment, DeploymentState, Digest, Message, Purpose, Run, clock};
use crate::report::markdown::code;

pub fn notices(pass: &PassState, projects: &[ProjectStatus]) -> Vec<Message> {
    let mut notices = Vec::new();
    if !any_planning(projects) {
        notices.extend(awaiting_approval(pass, projects));
        notices.extend(projects.iter().filter_map(|project| failure(pass, project)));
    }
    notices.extend(chain!(locks::notice(pass), automerge::notice(pass, projects)));
    notices.extend(pass.owned().filter_map(|environment| expiry(pass, environment)));
    for run in pass.all_runs().filter(|run| pass.is_unreachable(run)) {
        let (operation, project) = (run.operation.name(), code(&run.project));
        let heading = format!("**The outcome of the {operation} of {project} is not known**{}.", to_author(pass));
        notices.push(comment(format!("silent {}", run.id), [format!("{heading} {}", failures::UNREACHABLE_REPLICA)]));
    }
    notices.extend(pass.last_applies().filter_map(|apply| deployment(pass, apply)));
    notices
}

/// The key is stored, so changing its text would post the comment again.
fn comment(key: String, parts: impl IntoIterator<Item = String>) -> Message {
    Message::new(key, Content::Comment(paragraphs(parts)))
}

/// Asks for approval of a teardown, catch-up or rollback, since nobody may be watching the pull request.
fn awaiting_approval(pass: &PassState, projects: &[ProjectStatus]) -> Option<Message> {
    let id = pass.plan_id().filter(|_| pass.facts.pull.is_some())?;
    // The reply to that apply has said what still waits, unless the pull request has closed since.
    let mut applies = pass.all_runs().filter_map(|run| run.as_apply());
    let is_current = |purpose| pass.facts.is_open() || purpose != Purpose::Proposal;
    if applies.any(|apply| apply.plan_id == *id && apply.actor != Actor::Rule && is_current(apply.planned.purpose)) {
        return None;
    }
    let needs_a_person = |project: &&ProjectStatus| {
        project.has_changes() && (!is_automatic(pass, project) || project.is_stopped_by_policy(pass))
    };
    let mut all_keys = Vec::new();
    let mut sentences = Vec::new();
    for (purpose, [of_one, of_several]) in [
        (Purpose::Teardown, ["is waiting to be destroyed", "are waiting to be destroyed"]),
        (Purpose::CatchUp, ["has merged changes that are not applied", "have merged changes that are not applied"]),
        (
            Purpose::Rollback,
            [
                "no longer matches its base branch: what this pull request applied is not merged",
                "no longer match their base branch: what this pull request applied is not merged",
            ],
        ),
    ] {
        let waiting = projects.iter().filter(needs_a_person).filter_map(|project| {
            let (plan, operation, _) = project.approvable()?;
            let teardown = pass.environments.get(&plan.state_id)?.teardown();
            // After a failed attempt, the comment on that failure already says what to do.
            let was_tried = pass.was_tried(&plan.state_id, &operation.fingerprint);
            let is_news = !was_tried && (purpose != Purpose::Teardown || teardown.is_some());
            let key = (&plan.state_id, teardown.map(|teardown| teardown.since), &operation.inputs);
            (operation.purpose == purpose && plan.requested_by.is_none() && is_news).then_some((&plan.project, key))
        });
        let (names, keys): (Vec<_>, Vec<_>) = waiting.unzip();
        if !names.is_empty() {
            let (noun, sentence) = if names.len() == 1 { ("Project", of_one) } else { ("Projects", of_several) };
            sentences.push(format!("{noun} {} {sentence}.", list(names)));
            all_keys.extend(keys);
        }
    }
    let has_expired = |project: &ProjectStatus| {
        let teardown = project.environment(pass).and_then(Environment::teardown);
        project.has_changes() && teardown.is_some_and(|teardown| teardown.reason == TeardownReason::Expired)
    };
    if !sentences.is_empty() && projects.iter().any(has_expired) {
        sentences.push("The `ttl` has passed. To keep the environment instead, comment `furrow extend 1d`.".into());
    }
    let asked = format!("Please read the report{}, then comment `furrow apply {id}`.", to_author(pass));
    (!sentences.is_empty()).then(|| comment(format!("approve {}", Digest::of(&all_keys)), chain!(sentences, [asked])))
}

/// A failure that no command's reply reports. All the retries of one teardown share a comment.
fn failure(pass: &PassState, project: &ProjectStatus) -> Option<Message> {
    let environment = project.environment(pass)?;
    let (name, author) = (code(&project.desired.name), to_author(pass));
    let heading = |what: &str| format!("**{what} of {name} failed**{author}.");
    let is_down = environment.has_only_leaks() && (environment.is_parked() || environment.is_tearing_down());
    if let Some(last) = environment.leaks.last().filter(|_| is_down && !project.is_busy()) {
        let heading = format!("**The state of {name} is empty, but objects are left behind**{author}.");
        return Some(comment(format!("leaks {}", last.apply), chain!([heading], leaks::of(environment))));
    }
    let Some(teardown) = environment.teardown() else {
        // A teardown that was called off has had its comment.
        let is_unasked = |run: &Run| {
            let apply = run.as_apply().filter(|apply| apply.planned.purpose != Purpose::Teardown);
            run.failed() && !failures::was_cancelled(pass, run) && apply.is_some_and(|apply| apply.actor == Actor::Rule)
        };
        return match (&project.phase, pass.last_apply(&environment.state_id)) {
            (_, Some(apply)) if is_unasked(apply) => {
                let parts = [
                    heading("The automatic apply"),
                    applies::outcome(pass, apply, EXCERPT_LIMIT),
                    "furrow does not try it again; the report says what is left.".into(),
                ];
                Some(comment(format!("failed {}", apply.id), parts))
            }
            (Phase::Failed(plan), _)
                if pass.facts.is_closed() && plan.requested_by.is_none() && !project.is_cancelled() =>
            {
                let parts = [heading("The plan"), errors(plan), "To try again, comment `furrow plan`.".into()];
                Some(comment(format!("failed {}", plan.as_plan()?.fingerprint), parts))
            }
            _ => None,
        };
    };
    let details = match &project.phase {
        Phase::StateLost(plan) => vec![failures::lost(environment, plan)],
        _ => {
            let failed = sections::teardown_failure(pass, project)
                .filter(|failed| failed.requested_by.is_none() || failed.as_apply().is_none())?;
            let lock = environment.state_lock.as_ref().map(failures::state_locked);
            let teardown_advice = failures::teardown_advice(environment, failed, sections::retries(project, failed));
            chain!(failures::details(failed, EXCERPT_LIMIT), lock, teardown_advice).collect()
        }
    };
    let key = format!("failed {} {}", environment.state_id, teardown.since);
    Some(comment(key, chain!([heading("The teardown")], details)))
}

/// Warns that a preview will expire. If the time for that was missed, as when the service was down, the author is still
/// told.
fn expiry(pass: &PassState, environment: &Environment) -> Option<Message> {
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
    let effect = match approval {
        Approve::Auto => "On expiry it is parked: its resources are destroyed, without further approval.",
        Approve::Manual => "On expiry a plan to destroy its resources is posted for approval.",
    };
    let project = code(&environment.project);
    let text = format!("The environment of {project} {tense} at {}{}. {effect} {remedy}", clock(at), to_author(pass));
    (environment.expiry_warning_at()? <= pass.facts.now)
        .then(|| comment(format!("expiry {} {at}", environment.state_id), [text]))
}

fn deployment(pass: &PassState, run: &Run) -> Option<Message> {
    let planned = &run.as_apply().filter(|_| !run.is_active() && !run.changed_nothing())?.planned;
    if planned.changes_only_state() {
        return None;
    }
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
        transient: run.source.ephemeral,
        state,
        url: run.state().and_then(|state| state.outputs.iter().find_map(|output| output.url())).map(str::to_owned),
    };
    Some(Message::new(format!("deployment {} {state}", run.id), Content::Deployment(deployment)))
}
