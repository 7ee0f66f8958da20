//! The part of GitHub's API that Gitea shares: comments, issues, reviews, statuses and events.

pub mod events;
mod team_name;
pub mod wire;

use std::collections::BTreeMap;

use http::Method;
use serde_json::json;

pub use self::team_name::TeamName;
use self::wire::{Review, Verdict};
use super::rest::{Rest, encode, encode_path, if_found};
use super::{ForgeError, PullFilter, Result};
use crate::model::{
    Comment, CommentId, Issue, IssueNumber, Pull, PullNumber, Repo, Sha, Status, StatusState, Thread, User,
};

/// The API under `/repos/OWNER/NAME`.
pub struct RepoApi {
    pub rest: Rest,
}

impl RepoApi {
    pub fn new(api: &Rest, path: &str) -> Self {
        Self { rest: api.at(&format!("/repos/{}", encode_path(path))) }
    }

    pub async fn repo(&self) -> Result<Repo> {
        self.rest.get::<wire::Repo>("").await.map(Into::into)
    }

    pub async fn pull(&self, number: PullNumber) -> Result<wire::Pull> {
        self.rest.get(&format!("/pulls/{number}")).await
    }

    /// `latest_first` is the query that sorts by the time of the last update.
    pub async fn pulls(&self, filter: PullFilter, latest_first: &str) -> Result<Vec<wire::Pull>> {
        match filter {
            PullFilter::Open => self.rest.list("/pulls?state=open").await,
            PullFilter::UpdatedSince(since) => {
                let path = format!("/pulls?state=all&{latest_first}");
                // The forge's times are whole seconds.
                let recent = |pull: &wire::Pull| pull.updated_at.as_second() >= since.as_second();
                self.rest.list_while(&path, recent).await
            }
        }
    }

    pub async fn is_protected(&self, branch: &str) -> Result<bool> {
        Ok(self.rest.get::<wire::Branch>(&format!("/branches/{}", encode_path(branch))).await?.protected)
    }

    /// `None` if there is no account of that name.
    pub async fn permission(&self, user: &User) -> Result<Option<wire::Permission>> {
        if_found(self.rest.get(&format!("/collaborators/{}/permission", encode(&user.login))).await)
    }

    pub async fn can_write(&self, user: &User) -> Result<bool> {
        Ok(self.permission(user).await?.is_some_and(|permission| permission.lets_write(user)))
    }

    /// Each reviewer's last review that was more than a comment.
    pub async fn verdicts(&self, number: PullNumber) -> Result<Vec<Review>> {
        let path = format!("/pulls/{number}/reviews");
        let history: Vec<Review> = self.rest.list(&path).await?;
        let last_of_each: BTreeMap<_, _> = history
            .into_iter()
            .filter(|review| review.verdict() != Verdict::Undecided)
            .filter_map(|review| Some((review.reviewer()?.id, review)))
            .collect();
        Ok(last_of_each.into_values().collect())
    }

    pub async fn approvers(&self, pull: &Pull, head: &Sha) -> Result<Vec<User>> {
        let verdicts = self.verdicts(pull.number).await?;
        Ok(verdicts
            .iter()
            .filter(|review| review.verdict() == Verdict::Approves && review.is_on(head))
            .filter_map(Review::reviewer)
            .collect())
    }

    pub async fn comments(&self, thread: Thread) -> Result<Vec<Comment>> {
        let comments: Vec<wire::Comment> = self.rest.list(&comments_path(thread)).await?;
        Ok(comments.into_iter().filter_map(wire::Comment::by_account).collect())
    }

    pub async fn post_comment(&self, thread: Thread, body: &str) -> Result<Comment> {
        let path = comments_path(thread);
        authored(self.rest.post(&path, json!({ "body": body })).await?.json()?)
    }

    pub async fn edit_comment(&self, id: CommentId, body: &str) -> Result<Comment> {
        let (path, edit) = (format!("/issues/comments/{id}"), json!({ "body": body }));
        let reply = self.rest.write(Method::PATCH, &path, edit).await?;
        match reply.json::<wire::Comment>()?.by_account() {
            Some(comment) => Ok(comment),
            // Gitea's reply to an edit that changes nothing leaves the author out.
            None => authored(self.rest.get(&path).await?),
        }
    }

    pub async fn acknowledge(&self, id: CommentId) -> Result<()> {
        let path = format!("/issues/comments/{id}/reactions");
        let reaction = json!({ "content": "eyes" });
        self.rest.post(&path, reaction).await?.check()
    }

    /// `description` is the status's, cut to what the forge takes.
    pub async fn set_status(&self, commit: &Sha, status: &Status, description: &str) -> Result<()> {
        let state = match status.state {
            StatusState::Success => "success",
            StatusState::Pending => "pending",
            StatusState::Abandoned => "error",
            StatusState::Failure => "failure",
        };
        let body = json!({
            "context": status.context,
            "state": state,
            "description": description,
            "target_url": status.target_url,
        });
        let path = format!("/statuses/{commit}");
        self.rest.post(&path, body).await?.check()
    }

    /// The latest status of each context.
    pub async fn checks(&self, commit: &Sha) -> Result<Vec<wire::Check>> {
        let path = format!("/commits/{commit}/status");
        let pages: Vec<wire::CombinedStatus> = self.rest.pages(&path, |_| true).await?;
        Ok(pages.into_iter().flat_map(|page| page.statuses.unwrap_or_default()).collect())
    }

    /// `by_author` is the query that narrows the list to what `author` opened.
    pub async fn open_issues(&self, author: &User, by_author: &str) -> Result<Vec<Issue>> {
        let path = format!("/issues?state=open&{by_author}");
        let issues: Vec<wire::Issue> = self.rest.list(&path).await?;
        Ok(issues.into_iter().filter(|issue| !issue.is_pull() && issue.is_by(author)).map(Into::into).collect())
    }

    pub async fn issue(&self, number: IssueNumber) -> Result<Issue> {
        let issue: wire::Issue = self.rest.get(&format!("/issues/{number}")).await?;
        if issue.is_pull() {
            let problem = format!("#{number} is a pull request, not an issue");
            return Err(ForgeError::NotFound(problem));
        }
        Ok(issue.into())
    }

    pub async fn open_issue(&self, title: &str, body: &str) -> Result<Issue> {
        let issue = json!({ "title": title, "body": body });
        let reply = self.rest.post("/issues", issue).await?;
        reply.json::<wire::Issue>().map(Into::into)
    }

    pub async fn edit_issue(&self, number: IssueNumber, body: &str, open: bool) -> Result<Issue> {
        let edit = json!({ "body": body, "state": if open { "open" } else { "closed" } });
        let path = format!("/issues/{number}");
        let reply = self.rest.write(Method::PATCH, &path, edit).await?;
        reply.json::<wire::Issue>().map(Into::into)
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
