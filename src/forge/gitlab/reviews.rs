//! Who approves a merge request's head, and whether GitLab would merge it.

use std::time::Duration;

use jiff::Timestamp;

use super::pipelines::{self, Jobless};
use super::wire::{Approval, Approvals, MergeRequest, Note, State, Version};
use super::{jobs, merge_request, notes};
use crate::forge::checks::is_own;
use crate::forge::rest::Rest;
use crate::forge::{Result, not_mergeable};
use crate::model::{Mergeability, PullNumber, Sha, Thread, User};

const APPROVAL_NOTE: &str = "approved this merge request";
/// How late GitLab's background job is assumed to write that note.
const NOTE_LAG: Duration = Duration::from_secs(30);

/// An approval names no commit, and may survive a push. So one counts only if it is newer than the push of `head`.
pub async fn approvers(project: &Rest, number: PullNumber, head: &Sha) -> Result<Vec<User>> {
    let approved_by = approvals(project, number).await?.approved_by;
    if approved_by.is_empty() {
        return Ok(Vec::new());
    }
    let needs_notes = approved_by.iter().any(|approval| approval.approved_at.is_none());
    let notes = if needs_notes { notes::all(project, Thread::Pull(number)).await? } else { Vec::new() };
    // Read last, so that a push in the meantime voids the approvals instead of inheriting them.
    let Some((since, is_first)) = head_since(project, number, head).await? else {
        return Ok(Vec::new());
    };
    let noted_after = if is_first { since } else { since + NOTE_LAG };
    let is_fresh = |note: &&Note| note.system && note.body == APPROVAL_NOTE && note.created_at > noted_after;
    let counts = |approval: &Approval| match approval.approved_at {
        Some(at) => at > since,
        None => notes.iter().filter(is_fresh).any(|note| note.author.id == approval.user.id),
    };
    Ok(approved_by.into_iter().filter(counts).map(|approval| approval.user.into()).collect())
}

async fn approvals(project: &Rest, number: PullNumber) -> Result<Approvals> {
    let path = format!("/merge_requests/{number}/approvals");
    project.get(&path).await
}

/// Since when `head` has been the head, if it is now, and whether there was none before it.
async fn head_since(project: &Rest, number: PullNumber, head: &Sha) -> Result<Option<(Timestamp, bool)>> {
    let has_head = |version: &&Version| version.head_commit_sha.as_ref() == Some(head);
    let path = format!("/merge_requests/{number}/versions");
    let pages = project.pages(&path, |page: &Vec<Version>| page.iter().all(|it| has_head(&it))).await?;
    let newest_first = || pages.iter().flatten();
    let since = newest_first().take_while(has_head).last().map(|version| version.created_at);
    Ok(since.map(|at| (at, newest_first().all(|it| has_head(&it)))))
}

pub async fn mergeability(project: &Rest, number: PullNumber, own: &[&str]) -> Result<Mergeability> {
    judge(project, number, &merge_request(project, number).await?, own).await
}

pub async fn judge(project: &Rest, number: PullNumber, request: &MergeRequest, own: &[&str]) -> Result<Mergeability> {
    Ok(match request.detailed_merge_status.as_deref().unwrap_or_default() {
        _ if request.state != State::Opened => not_mergeable::NOT_OPEN,
        _ if request.is_draft() => not_mergeable::DRAFT,
        "mergeable" => Mergeability::Yes,
        "preparing" | "unchecked" | "checking" | "approvals_syncing" => Mergeability::Unknown,
        "conflict" => not_mergeable::CONFLICTS,
        "need_rebase" => not_mergeable::BEHIND,
        "not_approved" => not_mergeable::APPROVAL,
        "requested_changes" => not_mergeable::CHANGES_REQUESTED,
        "discussions_not_resolved" => not_mergeable::DISCUSSIONS,
        "ci_must_pass" | "ci_still_running" | "security_policy_pipeline_check" => {
            behind_pipeline(project, number, request, own).await?
        }
        _ => not_mergeable::OTHER_RULE,
    })
}

/// GitLab names only the first obstacle. If that is a pipeline which waits for nothing but
/// furrow, others may hide behind it.
async fn behind_pipeline(
    project: &Rest,
    number: PullNumber,
    request: &MergeRequest,
    own: &[&str],
) -> Result<Mergeability> {
    if request.has_conflicts == Some(true) {
        return Ok(not_mergeable::CONFLICTS);
    }
    if request.blocking_discussions_resolved == Some(false) {
        return Ok(not_mergeable::DISCUSSIONS);
    }
    if approvals(project, number).await?.approvals_left > Some(0) {
        return Ok(not_mergeable::APPROVAL);
    }
    let Some(pipeline) = request.own_pipeline() else {
        return Ok(not_mergeable::CHECK);
    };
    match pipelines::jobless(project, pipeline).await? {
        None => {}
        Some(Jobless::Skipped)
            if project.get_field::<Option<bool>>("", "allow_merge_on_skipped_pipeline").await? == Some(true) => {}
        Some(_) => return Ok(Mergeability::No("its pipeline was skipped, or could not be made")),
    }
    // A security policy looks at every pipeline of the commit.
    let all_count = request.detailed_merge_status.as_deref() == Some("security_policy_pipeline_check");
    let mut holding_up = jobs(project, &pipeline.sha).await?;
    holding_up
        .retain(|job| (all_count || job.pipeline_id.is_none_or(|id| id == pipeline.id)) && !job.lets_pipeline_pass());
    let only_ours = !holding_up.is_empty() && holding_up.iter().all(|job| is_own(own, &job.name));
    Ok(if only_ours { Mergeability::Yes } else { not_mergeable::CHECK })
}
