//! Each preview's own status, for the pipelines that wait to test it.
//!
//! It is pending only while furrow is on its way there by itself. A preview that waits for a person has none, since on
//! GitLab any pending status holds the merge.

use itertools::Itertools;

use crate::decide::desired::{Approval, Goal, Phase, ProjectStatus};
use crate::decide::gate::Refusal;
use crate::decide::messages::failures;
use crate::decide::pass_state::PassState;
use crate::decide::scheduling::{HeldBack, is_automatic};
use crate::model::StatusState::{Abandoned, Failure, Pending, Success};
use crate::model::{Approve, Requirement, StatusLink, StatusValue};

/// By the project's name. One that is [`Abandoned`] is posted only in place of an earlier one.
pub fn statuses(pass: &PassState, projects: &[ProjectStatus], held_back: &HeldBack) -> Vec<(String, StatusValue)> {
    let previews = projects.iter().filter(|project| !project.desired.standing);
    let current = previews.map(|project| (project.desired.name.clone(), status(pass, projects, project, held_back)));
    let gone = pass.last_applies().filter(|apply| apply.source.ephemeral);
    let gone = gone.map(|apply| (apply.project.clone(), StatusValue::new(Abandoned, "Torn down")));
    // A preview whose state has moved is there twice under one name.
    let rank =
        |(_, value): &(String, StatusValue)| [Failure, Pending, Success].iter().position(|it| *it == value.state);
    current.chain(gone).sorted_by_key(|it| rank(it).unwrap_or(usize::MAX)).unique_by(|(name, _)| name.clone()).collect()
}

fn status(pass: &PassState, all: &[ProjectStatus], project: &ProjectStatus, held_back: &HeldBack) -> StatusValue {
    let (desired, environment) = (&project.desired, project.environment(pass));
    let last_apply = desired.state_id.as_ref().and_then(|state_id| pass.last_apply(state_id));
    let failed_apply = last_apply.filter(|apply| {
        apply.failed() && desired.spec().is_some_and(|spec| pass.was_tried(&apply.state_id, &spec.fingerprint))
    });
    let has_rule = match (desired.spec(), pass.facts.merged_tree().and_then(|tree| tree.named(&desired.name))) {
        (Some(spec), _) => spec.approval == Approval::ByRule,
        (None, Some(located)) => {
            pass.facts.is_trusted() && pass.facts.default.rules_for(located).approve == Approve::Auto
        }
        (None, None) => false,
    };
    let refusal = desired.state_id.as_ref().and_then(|state_id| held_back.get(state_id));
    let needs_a_person = || match refusal {
        Some(Refusal::Upstream { upstream, .. }) => {
            let upstream = all.iter().find(|other| other.desired.name == *upstream && !other.desired.standing);
            upstream.is_none_or(|upstream| status(pass, all, upstream, held_back).state != Pending)
        }
        Some(Refusal::Unmet { requirement, .. }) => *requirement != Requirement::Mergeable,
        Some(Refusal::Busy(_) | Refusal::AwaitsProof(_)) | None => false,
        Some(_) => true,
    };
    let (state, description) = match (&project.phase, &desired.goal) {
        _ if project.is_tearing_down(pass) || desired.spec().is_some_and(|spec| spec.destroy) => {
            (Abandoned, "Torn down")
        }
        _ if let Some(live) =
            environment.filter(|it| it.serves.is_some() && it.serves.as_ref() == pass.facts.head()) =>
        {
            // An output named `url` wins over one that merely is a URL.
            let urls = live.last_seen.outputs.iter().filter_map(|output| Some((output.name != "url", output.url()?)));
            let url = urls.min_by_key(|(is_other, _)| *is_other).map(|(_, url)| url.to_owned());
            let description = if url.is_some() { "Live" } else { "Live, with no output that is a URL" };
            return StatusValue { link: StatusLink::Preview(url), ..StatusValue::new(Success, description) };
        }
        (Phase::Applying(_), _) => (Pending, "Applying"),
        _ if project.is_cancelled() || failed_apply.is_some_and(|apply| failures::was_cancelled(pass, apply)) => {
            (Abandoned, "Cancelled")
        }
        _ if failed_apply.is_some() && !project.is_busy() => (Failure, "The apply failed"),
        _ if !has_rule || needs_a_person() || matches!(desired.goal, Goal::Skip(_)) => {
            (Abandoned, "Not live at this commit")
        }
        _ if project.has_failed() => (Failure, "The plan failed"),
        _ if project.waits_for_checks() => (Pending, "Waiting for its checks"),
        _ if matches!(refusal, Some(Refusal::Unmet { .. })) => {
            (Pending, "Waiting until the pull request can be merged")
        }
        _ if refusal.is_some() => (Pending, "Waiting for another run"),
        _ if project.is_busy() || project.waits_for_upstream() || is_automatic(pass, project) => (Pending, "Planning"),
        _ => (Abandoned, "Not live at this commit"),
    };
    StatusValue::new(state, description)
}
