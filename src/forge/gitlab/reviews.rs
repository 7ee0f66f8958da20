//! Who approves a merge request's head, and whether GitLab would merge it.

use jiff::Timestamp;

use super::wire::{Approvals, MergeRequest, Note, State, Version};
use super::{jobs, merge_request, notes};
use crate::forge::rest::Rest;
use crate::forge::{Result, not_mergeable};
use crate::model::{Mergeability, PullNumber, Sha, Thread, User};

const APPROVAL_NOTE: &str = "approved this merge request";

/// An approval names no commit, and may survive a push. So one counts only if GitLab's note of it
/// is newer than the push of `head`.
pub async fn approvers(project: &Rest, number: PullNumber, head: &Sha) -> Result<Vec<User>> {
    let approved_by = approvals(project, number).await?.approved_by;
    if approved_by.is_empty() {
        return Ok(Vec::new());
    }
    let notes = notes::all(project, Thread::Pull(number)).await?;
    // Read last, so that a push in the meantime voids the approvals instead of inheriting them.
    let Some(since) = head_since(project, number, head).await? else {
        return Ok(Vec::new());
    };
    let is_fresh = |note: &&Note| note.system && note.body == APPROVAL_NOTE && note.created_at > since;
    Ok(approved_by
        .into_iter()
        .map(|approval| User::from(approval.user))
        .filter(|user| notes.iter().filter(is_fresh).any(|note| note.author.id == user.id))
        .collect())
}

async fn approvals(project: &Rest, number: PullNumber) -> Result<Approvals> {
    let path = format!("/merge_requests/{number}/approvals");
    project.get(&path).await
}

/// Since when `head` has been the head, if it is now.
async fn head_since(project: &Rest, number: PullNumber, head: &Sha) -> Result<Option<Timestamp>> {
    let path = format!("/merge_requests/{number}/versions");
    let has_head = |version: &Version| version.head_commit_sha.as_ref() == Some(head);
    let newest_first = project.list_while(&path, has_head).await?;
    Ok(newest_first.last().map(|version| version.created_at))
}

pub async fn mergeability(project: &Rest, number: PullNumber, own: &[&str]) -> Result<Mergeability> {
    let request = merge_request(project, number).await?;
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
        "ci_must_pass" | "ci_still_running" => behind_pipeline(project, number, &request, own).await?,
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
    let mut holding_up = jobs(project, &pipeline.sha).await?;
    holding_up.retain(|job| job.pipeline_id.is_none_or(|id| id == pipeline.id) && !job.lets_pipeline_pass());
    let only_ours = !holding_up.is_empty() && holding_up.iter().all(|job| own.contains(&&*job.name));
    Ok(if only_ours { Mergeability::Yes } else { not_mergeable::CHECK })
}
