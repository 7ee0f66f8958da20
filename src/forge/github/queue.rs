//! GitHub's merge queues. The queue of `main` is named `gh-readonly-queue/main` here, and each of
//! its groups is a branch below that name.

use serde::Deserialize;
use serde_json::json;

use super::connection::Connection;
use crate::forge::rest::or_refuse;
use crate::forge::{ForgeError, QueueEntry, Result};
use crate::model::{PullNumber, Repo, Sha};

const PREFIX: &str = "gh-readonly-queue/";

/// GitHub builds at most 100 groups at once, so no later entry has one.
const ENTRIES: &str = "query($owner: String!, $name: String!, $base: String!) {
    repository(owner: $owner, name: $name) { mergeQueue(branch: $base) {
        entries(first: 100) { nodes { position headCommit { oid } pullRequest { number headRefOid } } }
    } }
}";

pub fn of_base(base: &str) -> String {
    format!("{PREFIX}{base}")
}

pub fn of_branch(branch: &str) -> Option<&str> {
    let is_group = |last: &str| {
        let parts = last.strip_prefix("pr-").and_then(|rest| rest.split_once('-'));
        parts.is_some_and(|(number, commit)| number.parse::<u64>().is_ok() && commit.parse::<Sha>().is_ok())
    };
    let queue = branch.rsplit_once('/').filter(|(_, last)| is_group(last)).map_or(branch, |(queue, _)| queue);
    queue.starts_with(PREFIX).then_some(queue)
}

pub async fn entries(connection: &Connection, repo: &Repo, queue: &str) -> Result<Vec<QueueEntry>> {
    let base = queue.strip_prefix(PREFIX).unwrap_or(queue);
    let answer = connection.query_repo(repo, ENTRIES, json!({ "base": base })).await;
    let mut repository = or_refuse(answer, || {
        format!("furrow cannot see the merge queue of {base}: give it the permission Merge queues (read)")
    })?;
    let Some(nodes) = repository.pointer_mut("/mergeQueue/entries/nodes") else {
        return Ok(Vec::new());
    };
    // An entry that cannot be read is part of every later group, so none may be skipped.
    let mut entries: Vec<Entry> = serde_json::from_value(nodes.take())
        .map_err(|error| ForgeError::Unavailable(format!("the merge queue of {base} is unreadable: {error}")))?;
    entries.sort_by_key(|entry| entry.position);
    let read = |Entry { head_commit, pull_request, .. }| QueueEntry {
        pull: pull_request.number,
        head: pull_request.head_ref_oid,
        group: head_commit.map(|commit| commit.oid),
    };
    Ok(entries.into_iter().map(read).collect())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    position: u64,
    head_commit: Option<Commit>,
    pull_request: PullRequest,
}

#[derive(Deserialize)]
struct Commit {
    oid: Sha,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PullRequest {
    number: PullNumber,
    head_ref_oid: Sha,
}

#[cfg(test)]
mod tests {
    use super::of_branch;

    #[test]
    fn the_groups_of_one_base_share_a_queue() {
        let group = format!("pr-104-{}", "9f".repeat(20));
        for base in ["main", "release/1.x", "pr-1-fix"] {
            let queue = format!("gh-readonly-queue/{base}");
            assert_eq!(of_branch(&format!("{queue}/{group}")), Some(&*queue));
            assert_eq!(of_branch(&queue), Some(&*queue));
        }
        for other in ["main", &format!("mine/{group}"), &format!("gh-readonly-queue/{group}")] {
            assert_eq!(of_branch(other), None);
        }
    }
}
