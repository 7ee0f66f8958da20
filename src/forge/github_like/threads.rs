//! Reviews, comments and issues on GitHub and Gitea.

use async_trait::async_trait;
use http::Method;
use jiff::Timestamp;
use serde_json::json;

use super::RepoApi;
use super::wire::{self, Review, Verdict};
use crate::forge::{ForgeError, Result, Threads, TrialPulls};
use crate::model::{Comment, CommentId, Issue, IssueNumber, Pull, PullNumber, Repo, Sha, Thread, User};

#[async_trait]
pub trait GitHubLike: Send + Sync {
    /// The repository's API, under the credentials that reach it.
    async fn of(&self, repo: &Repo) -> Result<RepoApi>;

    /// Whether the forge has kept no edit of a comment or review.
    async fn has_no_edits(&self, repo: &Repo, thread: Thread, comment: &Comment) -> Result<bool>;

    /// The time before which no review can have been of `head`, whatever commit it names.
    async fn reviewable_since(&self, repo: &Repo, pull: &Pull, head: &Sha) -> Result<Timestamp>;
}

#[async_trait]
impl<T: GitHubLike> Threads for T {
    async fn approvers(&self, repo: &Repo, pull: &Pull, head: &Sha) -> Result<Vec<User>> {
        let mut approvals = self.of(repo).await?.verdicts(pull.number).await?;
        approvals.retain(|review| review.verdict() == Verdict::Approves && review.is_on(head));
        if !approvals.is_empty() {
            let since = self.reviewable_since(repo, pull, head).await?;
            approvals.retain(|review| review.submitted_at > Some(since));
        }
        Ok(approvals.iter().filter_map(Review::reviewer).collect())
    }

    async fn comments(&self, repo: &Repo, thread: Thread) -> Result<Vec<Comment>> {
        let comments: Vec<wire::Comment> = self.of(repo).await?.rest.list(&comments_path(thread)).await?;
        Ok(comments.into_iter().filter_map(wire::Comment::by_account).collect())
    }

    async fn review_bodies(&self, repo: &Repo, number: PullNumber) -> Result<Vec<Comment>> {
        Ok(self.of(repo).await?.reviews(number).await?.into_iter().filter_map(Review::into_comment).collect())
    }

    async fn is_unedited(&self, repo: &Repo, thread: Thread, comment: &Comment) -> Result<bool> {
        self.has_no_edits(repo, thread, comment).await
    }

    async fn post_comment(&self, repo: &Repo, thread: Thread, body: &str) -> Result<Comment> {
        authored(self.of(repo).await?.rest.post(&comments_path(thread), json!({ "body": body })).await?.json()?)
    }

    async fn edit_comment(&self, repo: &Repo, _thread: Thread, id: CommentId, body: &str) -> Result<Comment> {
        let (path, edit) = (format!("/issues/comments/{id}"), json!({ "body": body }));
        let api = self.of(repo).await?.rest;
        match api.write(Method::PATCH, &path, edit).await?.json::<wire::Comment>()?.by_account() {
            Some(comment) => Ok(comment),
            // Gitea's reply to an edit that changes nothing leaves the author out.
            None => authored(api.get(&path).await?),
        }
    }

    async fn acknowledge(&self, repo: &Repo, _thread: Thread, id: CommentId) -> Result<()> {
        let path = format!("/issues/comments/{id}/reactions");
        let reaction = json!({ "content": "eyes" });
        self.of(repo).await?.rest.post(&path, reaction).await?.check()
    }

    async fn issue(&self, repo: &Repo, number: IssueNumber) -> Result<Issue> {
        let issue: wire::Issue = self.of(repo).await?.rest.get(&format!("/issues/{number}")).await?;
        if issue.is_pull() {
            let problem = format!("#{number} is a pull request, not an issue");
            return Err(ForgeError::NotFound(problem));
        }
        Ok(issue.into())
    }

    async fn open_issue(&self, repo: &Repo, title: &str, body: &str) -> Result<Issue> {
        let issue = json!({ "title": title, "body": body });
        let reply = self.of(repo).await?.rest.post("/issues", issue).await?;
        reply.json::<wire::Issue>().map(Into::into)
    }

    async fn edit_issue(&self, repo: &Repo, number: IssueNumber, body: &str, open: bool) -> Result<Issue> {
        let edit = json!({ "body": body, "state": if open { "open" } else { "closed" } });
        let path = format!("/issues/{number}");
        let reply = self.of(repo).await?.rest.write(Method::PATCH, &path, edit).await?;
        reply.json::<wire::Issue>().map(Into::into)
    }
}

#[async_trait]
impl<T: GitHubLike> TrialPulls for T {
    async fn open_pull(&self, repo: &Repo, head: &str, base: &str, title: &str) -> Result<(PullNumber, String)> {
        let pull = json!({ "head": head, "base": base, "title": title });
        let reply = self.of(repo).await?.rest.post("/pulls", pull).await?;
        Ok((reply.field("number")?, reply.field("html_url")?))
    }

    async fn close_pull(&self, repo: &Repo, number: PullNumber) -> Result<()> {
        let (path, edit) = (format!("/pulls/{number}"), json!({ "state": "closed" }));
        self.of(repo).await?.rest.write(Method::PATCH, &path, edit).await?.check()
    }

    async fn has_passed(&self, repo: &Repo, commit: &Sha, context: &str) -> Result<bool> {
        Ok(self.of(repo).await?.checks(commit).await?.iter().any(|check| check.context == context && check.passed()))
    }
}

/// Pull requests and issues share one series of numbers.
fn comments_path(thread: Thread) -> String {
    let (Thread::Pull(PullNumber(number)) | Thread::Issue(IssueNumber(number))) = thread;
    format!("/issues/{number}/comments")
}

fn authored(comment: wire::Comment) -> Result<Comment> {
    let comment = comment.by_account();
    comment.ok_or_else(|| ForgeError::Unavailable("the stored comment has no author".into()))
}
