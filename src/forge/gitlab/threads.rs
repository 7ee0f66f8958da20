//! GitLab's approvals, comments and issues.

use async_trait::async_trait;
use http::Method;
use serde_json::json;

use super::notes::{self, escape_quick_actions};
use super::{GitLab, reviews, wire};
use crate::forge::rest::if_found;
use crate::forge::{Result, Threads};
use crate::model::{Comment, CommentId, Issue, IssueNumber, Pull, Repo, Sha, Thread, User};

#[async_trait]
impl Threads for GitLab {
    async fn approvers(&self, repo: &Repo, pull: &Pull, head: &Sha) -> Result<Vec<User>> {
        reviews::approvers(&self.project(repo.id), pull.number, head).await
    }

    async fn comments(&self, repo: &Repo, thread: Thread) -> Result<Vec<Comment>> {
        let mut notes = notes::all(&self.project(repo.id), thread).await?;
        notes.retain(|note| !note.system);
        // An owner can backdate a note, but not choose its id.
        notes.sort_by_key(|note| note.id);
        Ok(notes.into_iter().map(Into::into).collect())
    }

    async fn is_unedited(&self, _repo: &Repo, _thread: Thread, comment: &Comment) -> Result<bool> {
        notes::is_unedited(&self.graphql, comment.id).await
    }

    async fn post_comment(&self, repo: &Repo, thread: Thread, body: &str) -> Result<Comment> {
        let note = json!({ "body": escape_quick_actions(body) });
        self.project(repo.id).post(&notes::path(thread), note).await?.json::<wire::Note>().map(Into::into)
    }

    async fn edit_comment(&self, repo: &Repo, thread: Thread, id: CommentId, body: &str) -> Result<Comment> {
        let note = json!({ "body": escape_quick_actions(body) });
        let path = format!("{}/{id}", notes::path(thread));
        self.project(repo.id).write(Method::PUT, &path, note).await?.json::<wire::Note>().map(Into::into)
    }

    async fn acknowledge(&self, repo: &Repo, thread: Thread, id: CommentId) -> Result<()> {
        let path = format!("{}/{id}/award_emoji", notes::path(thread));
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
