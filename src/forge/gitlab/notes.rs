//! GitLab's comments, which it calls notes, and the quick actions that must not run in furrow's.

use http::Method;
use serde_json::json;

use super::wire;
use crate::forge::Result;
use crate::forge::rest::{Rest, if_found};
use crate::model::{Comment, CommentId, Thread};

/// The notes of one thread.
pub struct Notes(Rest);

impl Notes {
    pub fn new(project: &Rest, thread: Thread) -> Self {
        Self(project.at(&match thread {
            Thread::Pull(number) => format!("/merge_requests/{number}/notes"),
            Thread::Issue(number) => format!("/issues/{number}/notes"),
        }))
    }

    /// Includes system notes, such as "approved this merge request".
    pub async fn all(&self) -> Result<Vec<wire::Note>> {
        self.0.list("?order_by=created_at&sort=asc").await
    }

    pub async fn comments(&self) -> Result<Vec<Comment>> {
        let mut notes = self.all().await?;
        notes.retain(|note| !note.system);
        // An owner can backdate a note, but not choose its id.
        notes.sort_by_key(|note| note.id);
        Ok(notes.into_iter().map(Into::into).collect())
    }

    pub async fn post(&self, body: &str) -> Result<Comment> {
        self.write(Method::POST, "", body).await
    }

    pub async fn edit(&self, id: CommentId, body: &str) -> Result<Comment> {
        self.write(Method::PUT, &format!("/{id}"), body).await
    }

    async fn write(&self, method: Method, path: &str, body: &str) -> Result<Comment> {
        let note = json!({ "body": escape_quick_actions(body) });
        let reply = self.0.write(method, path, note).await?;
        reply.json::<wire::Note>().map(Into::into)
    }

    pub async fn acknowledge(&self, id: CommentId) -> Result<()> {
        let path = format!("/{id}/award_emoji");
        let reply = self.0.post(&path, json!({ "name": "eyes" })).await?;
        // A reaction that is already there gets 404.
        if_found(reply.check()).map(drop)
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
