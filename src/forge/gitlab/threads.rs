//! GitLab's issues and comments, which it calls notes, and the quick actions that must not run in furrow's.

use async_trait::async_trait;
use http::Method;
use serde_json::json;

use super::{GitLab, wire};
use crate::forge::rest::{Rest, if_found};
use crate::forge::{Result, Threads};
use crate::model::{Comment, CommentId, Issue, IssueNumber, Repo, Thread};

#[async_trait]
impl Threads for GitLab {
    async fn comments(&self, repo: &Repo, thread: Thread) -> Result<Vec<Comment>> {
        let mut notes = notes(&self.project(repo.id), thread).await?;
        notes.retain(|note| !note.system);
        // An owner can backdate a note, but not choose its id.
        notes.sort_by_key(|note| note.id);
        Ok(notes.into_iter().map(Into::into).collect())
    }

    async fn post_comment(&self, repo: &Repo, thread: Thread, body: &str) -> Result<Comment> {
        let note = json!({ "body": escape_quick_actions(body) });
        self.project(repo.id).post(&notes_path(thread), note).await?.json::<wire::Note>().map(Into::into)
    }

    async fn edit_comment(&self, repo: &Repo, thread: Thread, id: CommentId, body: &str) -> Result<Comment> {
        let note = json!({ "body": escape_quick_actions(body) });
        let path = format!("{}/{id}", notes_path(thread));
        self.project(repo.id).write(Method::PUT, &path, note).await?.json::<wire::Note>().map(Into::into)
    }

    async fn acknowledge(&self, repo: &Repo, thread: Thread, id: CommentId) -> Result<()> {
        let path = format!("{}/{id}/award_emoji", notes_path(thread));
        let reply = self.project(repo.id).post(&path, json!({ "name": "eyes" })).await?;
        // A reaction that is already there gets 404.
        if_found(reply.check()).map(drop)
    }

    async fn issue(&self, repo: &Repo, number: IssueNumber) -> Result<Issue> {
        let path = format!("/issues/{number}");
        self.project(repo.id).get::<wire::Issue>(&path).await.map(Into::into)
    }

    async fn open_issue(&self, repo: &Repo, title: &str, body: &str) -> Result<Issue> {
        let issue = json!({ "title": title, "description": escape_quick_actions(body) });
        self.project(repo.id).post("/issues", issue).await?.json::<wire::Issue>().map(Into::into)
    }

    async fn edit_issue(&self, repo: &Repo, number: IssueNumber, body: &str, open: bool) -> Result<Issue> {
        let event = if open { "reopen" } else { "close" };
        let edit = json!({ "description": escape_quick_actions(body), "state_event": event });
        let path = format!("/issues/{number}");
        self.project(repo.id).write(Method::PUT, &path, edit).await?.json::<wire::Issue>().map(Into::into)
    }
}

/// Includes system notes, such as "approved this merge request".
pub async fn notes(project: &Rest, thread: Thread) -> Result<Vec<wire::Note>> {
    project.list(&format!("{}?order_by=created_at&sort=asc", notes_path(thread))).await
}

fn notes_path(thread: Thread) -> String {
    match thread {
        Thread::Pull(number) => format!("/merge_requests/{number}/notes"),
        Thread::Issue(number) => format!("/issues/{number}/notes"),
    }
}

/// GitLab runs a line such as `/merge` with the writer's rights, after deleting every carriage return. Versions differ
/// on what counts as a code block, so no line at all may start with a slash.
fn escape_quick_actions(text: &str) -> String {
    let text = text.replace('\r', "").replace("\n/", "\n /");
    if text.starts_with('/') {
        // A space would do, but GitLab may trim one at the very start.
        format!("\\{text}")
    } else {
        text
    }
}
