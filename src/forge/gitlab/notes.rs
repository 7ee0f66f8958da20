//! GitLab's comments, which it calls notes, and the quick actions that must not run in furrow's.

use serde_json::{Value, json};

use super::wire;
use crate::forge::Result;
use crate::forge::rest::Rest;
use crate::model::{CommentId, Thread};

/// Includes system notes, such as "approved this merge request".
pub async fn all(project: &Rest, thread: Thread) -> Result<Vec<wire::Note>> {
    project.list(&format!("{}?order_by=created_at&sort=asc", path(thread))).await
}

/// A reaction moves `updated_at`, and `lastEditedAt` with it, but only an edit sets the editor. An older version names
/// its "ghost" there for a note that has none, as it does for an editor who was deleted, so that counts as an edit.
pub async fn is_unedited(graphql: &Rest, id: CommentId) -> Result<bool> {
    let query = "query($id: NoteID!) { note(id: $id) { lastEditedBy { username } } }";
    let request = json!({ "query": query, "variables": { "id": format!("gid://gitlab/Note/{id}") } });
    let answer: Value = graphql.post("", request).await?.json()?;
    Ok(answer.get("errors").is_none() && answer["data"]["note"].get("lastEditedBy").is_some_and(Value::is_null))
}

pub fn path(thread: Thread) -> String {
    match thread {
        Thread::Pull(number) => format!("/merge_requests/{number}/notes"),
        Thread::Issue(number) => format!("/issues/{number}/notes"),
    }
}

/// GitLab runs a line such as `/merge` with the writer's rights, after deleting every carriage return. Versions differ
/// on what counts as a code block, so no line at all may start with a slash.
pub fn escape_quick_actions(text: &str) -> String {
    let text = text.replace('\r', "").replace("\n/", "\n /");
    if text.starts_with('/') {
        // A space would do, but GitLab may trim one at the very start.
        format!("\\{text}")
    } else {
        text
    }
}
