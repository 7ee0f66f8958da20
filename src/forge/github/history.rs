//! What GitHub's plain fields get wrong about the past: whether a text was edited, and what a review was of.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::connection::Connection;
use crate::forge::Result;
use crate::forge::rest::{Rest, encode, if_allowed};
use crate::model::{Comment, Pull, Repo, Sha, Thread};

const LAST_EDIT: &str = "query($id: ID!) { node(id: $id) { ... on Comment { lastEditedAt } } }";

/// GitHub sometimes stamps a new comment's `updated_at` a second late, and gives a review none.
pub async fn has_no_edits(connection: &Connection, repo: &Repo, thread: Thread, comment: &Comment) -> Result<bool> {
    let path = match (comment.id.review(), thread) {
        (Some(id), Thread::Pull(number)) => format!("/pulls/{number}/reviews/{id}"),
        _ => format!("/issues/comments/{}", comment.id),
    };
    let id: String = connection.repo_api(&repo.path).await?.rest.get_field(&path, "node_id").await?;
    let data = connection.query(repo, LAST_EDIT, json!({ "id": id })).await?;
    Ok(data["node"].get("lastEditedAt").is_some_and(|at| at.is_null()))
}

#[derive(Deserialize)]
struct Push {
    after: String,
    timestamp: Timestamp,
}

#[derive(Deserialize)]
struct Status {
    created_at: Timestamp,
}

/// When `head` was pushed. "Update branch" and a rebase move an approval's `commit_id` to the new head, but not its time.
///
/// A fork's pushes are not listed. There the commit's first status stands in, which comes seconds after the push.
pub async fn head_since(repo: &Rest, pull: &Pull, head: &Sha) -> Result<Timestamp> {
    if !pull.foreign {
        let path = format!("/activity?ref={}", encode(&format!("refs/heads/{}", pull.head_branch)));
        let is_it = |push: &Push| push.after == head.as_str();
        let newest_first = if_allowed(repo.pages(&path, |page: &Vec<Push>| !page.iter().any(is_it)).await)?;
        if let Some(push) = newest_first.into_iter().flatten().flatten().find(is_it) {
            return Ok(push.timestamp);
        }
    }
    let statuses: Vec<Status> = repo.list(&format!("/commits/{head}/statuses")).await?;
    Ok(statuses.into_iter().map(|status| status.created_at).min().unwrap_or(Timestamp::MAX))
}
