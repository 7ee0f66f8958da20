//! One trait over GitHub, GitLab and Gitea.
//!
//! A client follows pages and retries reads briefly. It never repeats a write that may have taken
//! effect, and never sleeps through a long rate limit: the reconciler handles both.

mod checks;
mod gitea;
mod github;
mod github_like;
mod gitlab;
mod json;
mod merging;
mod not_mergeable;
mod payload;
mod refusals;
mod rest;
mod setup;
mod sign_in;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::HeaderMap;
use jiff::Timestamp;
use reqwest::Url;
use secrecy::SecretString;

pub use self::setup::{Concern, Lack, Right, Webhook};
pub use github::manifest;
pub use refusals::or_default;
pub use rest::optional;
pub use sign_in::{Attempt, SignIn};

use crate::config::{ForgeAuth, ForgeConfig, ForgeKind};
use crate::model::{
    CheckState, CheckText, Comment, CommentId, Deployment, GitRemote, Issue, IssueNumber, Merge, MergeRequest,
    Mergeability, OverLimit, ProjectCheck, Pull, PullNumber, Repo, RepoId, Sha, Status, Thread, User, UserId,
};

pub type Result<T, E = ForgeError> = std::result::Result<T, E>;

/// Makes the client for one forge, without calling it. Must run inside the async runtime.
pub fn connect(config: &ForgeConfig) -> Result<Arc<dyn Forge>> {
    Ok(match (config.kind, &config.auth) {
        (ForgeKind::Gitea, ForgeAuth::Token(token)) => Arc::new(gitea::Gitea::new(config, token)?),
        (ForgeKind::GitLab, ForgeAuth::Token(token)) => Arc::new(gitlab::GitLab::new(config, token)?),
        (ForgeKind::GitHub, _) => Arc::new(github::GitHub::new(config)?),
        (_, ForgeAuth::App { .. }) => {
            let problem = "only GitHub has Apps: set `token` instead of `app_id`";
            return Err(ForgeError::Unauthorized(problem.into()));
        }
    })
}

#[async_trait]
pub trait Forge: Threads + TrialPulls {
    /// The most characters that furrow puts in one comment or issue.
    fn comment_limit(&self) -> usize;

    /// The ref in the base repository that holds a pull request's head.
    fn pull_ref(&self, number: PullNumber) -> String {
        format!("refs/pull/{number}/head")
    }

    /// The character that links to a pull request in Markdown, as in `#7`.
    fn pull_sigil(&self) -> char {
        '#'
    }

    /// Verifies a webhook, then parses it. `None` is an authentic event that furrow does not use.
    fn read_webhook(&self, headers: &HeaderMap, body: &[u8]) -> Result<Option<Event>, WebhookError>;

    /// The account that furrow writes as. Read once, then remembered.
    async fn identity(&self) -> Result<User>;

    /// Reads a repository by its id. `last_path` is where it was last seen, perhaps before a rename.
    async fn repo(&self, id: RepoId, last_path: &str) -> Result<Repo>;

    async fn repo_by_path(&self, path: &str) -> Result<Repo>;

    /// The URL is built from the configured one, never taken from a payload.
    async fn git_remote(&self, repo: &Repo) -> Result<GitRemote>;

    async fn pull(&self, repo: &Repo, number: PullNumber) -> Result<Pull>;

    async fn pulls(&self, repo: &Repo, filter: PullFilter) -> Result<Vec<Pull>>;

    /// The pull requests and branches that have got a new pipeline since then, on a forge that has pipelines.
    async fn new_pipelines(&self, _repo: &Repo, _since: Timestamp) -> Result<Vec<About>> {
        Ok(Vec::new())
    }

    /// Whether `user` may push to the repository. An unknown user gives `false`, not an error.
    async fn can_write(&self, repo: &Repo, user: &User) -> Result<bool>;

    /// Whether the branch has any protection rule, even one that some users can bypass.
    async fn is_protected(&self, repo: &Repo, branch: &str) -> Result<bool>;

    /// Whether `user` may clone the repository at `path`. One that furrow's account cannot see is
    /// `NotFound`. If furrow may not ask, that is `Refused`, with the permission that it needs.
    async fn can_read(&self, path: &str, user: &User) -> Result<bool>;

    /// Whether `user` is an active member of `group` itself, and not merely of one above it. That is a
    /// group's path on GitLab, and elsewhere `org/team`, or a bare `team` of the repository's owner.
    /// A group that is missing or hidden is `Refused`, with the permission that would show it.
    async fn is_member(&self, repo: &Repo, group: &str, user: &User) -> Result<bool>;

    /// Who last put this label on, in any letter case. `None` if it has been taken off since, or the account is gone.
    async fn labeller(&self, repo: &Repo, number: PullNumber, label: &str) -> Result<Option<User>>;

    /// The newest attempt of each commit status, check run and CI job on the pull request's head, by name.
    async fn checks(&self, repo: &Repo, pull: &Pull) -> Result<BTreeMap<String, CheckState>>;

    /// Merges exactly `request.head` into `pull`'s base, or queues it, if every rule of that branch is met. furrow's
    /// own statuses count as the forge has them. Safe to repeat.
    async fn merge(&self, repo: &Repo, pull: &Pull, request: &MergeRequest) -> Result<Merge>;

    /// Whether the pull request could merge if the statuses named in `own` passed. `PREFIX/plan` also stands for
    /// every `PREFIX/preview/…`.
    async fn mergeability(&self, repo: &Repo, pull: &Pull, own: &[&str]) -> Result<Mergeability>;

    /// Sets a status on `commit`, a present or former head of `pull`. Safe to repeat.
    async fn set_status(&self, repo: &Repo, pull: &Pull, commit: &Sha, status: &Status) -> Result<()>;

    /// The open issues that furrow's own account opened.
    async fn own_issues(&self, repo: &Repo) -> Result<Vec<Issue>>;

    /// Shows an environment's state where the forge has a place for it. Safe to repeat.
    async fn show_deployment(&self, _repo: &Repo, _deployment: &Deployment) -> Result<()> {
        Ok(())
    }

    /// `None` unless the forge has a merge queue that needs statuses of its own, as GitHub does.
    fn merge_queues(&self) -> Option<&dyn MergeQueues> {
        None
    }

    /// `None` unless furrow is a GitHub App.
    fn check_runs(&self) -> Option<&dyn CheckRuns> {
        None
    }

    /// The repository's own webhooks, or a GitHub App's one. Those of an organisation or group are
    /// not seen. It needs more permissions than `furrow serve` does, and is `Refused` without them.
    async fn webhooks(&self, repo: &Repo) -> Result<Vec<Webhook>>;

    /// Makes sure of exactly one active webhook to `url`, with furrow's secret and events. Safe to repeat.
    async fn ensure_webhook(&self, repo: &Repo, url: &str) -> Result<()>;

    /// The permissions that furrow's account or token lacks in this repository. The check changes nothing.
    async fn lacks(&self, repo: &Repo) -> Result<Vec<Lack>>;

    /// What is wrong, or soon will be, with the token or the webhook's secret.
    async fn concerns(&self) -> Result<Vec<Concern>> {
        Ok(Vec::new())
    }
}

/// Reviews, comments and issues, which GitHub and Gitea handle alike.
#[async_trait]
pub trait Threads: Send + Sync {
    /// The users whose latest review approves `head`. The caller must check their permissions.
    async fn approvers(&self, repo: &Repo, pull: &Pull, head: &Sha) -> Result<Vec<User>>;

    /// Everything that accounts wrote on a thread, oldest first, without the forge's own notes.
    async fn comments(&self, repo: &Repo, thread: Thread) -> Result<Vec<Comment>>;

    /// The bodies of a pull request's reviews. GitLab has those among the comments.
    async fn review_bodies(&self, _repo: &Repo, _number: PullNumber) -> Result<Vec<Comment>> {
        Ok(Vec::new())
    }

    /// Whether a review, or a comment whose `updated_at` has moved, still has the text that its author gave it.
    async fn is_unedited(&self, repo: &Repo, thread: Thread, comment: &Comment) -> Result<bool>;

    /// Returns the comment as the forge stored it.
    async fn post_comment(&self, repo: &Repo, thread: Thread, body: &str) -> Result<Comment>;

    async fn edit_comment(&self, repo: &Repo, thread: Thread, id: CommentId, body: &str) -> Result<Comment>;

    /// Puts an "eyes" reaction on a comment. Safe to repeat.
    async fn acknowledge(&self, repo: &Repo, thread: Thread, id: CommentId) -> Result<()>;

    async fn issue(&self, repo: &Repo, number: IssueNumber) -> Result<Issue>;

    async fn open_issue(&self, repo: &Repo, title: &str, body: &str) -> Result<Issue>;

    /// Replaces the body, and opens or closes the issue.
    async fn edit_issue(&self, repo: &Repo, number: IssueNumber, body: &str, open: bool) -> Result<Issue>;
}

/// What `furrow doctor --trial` does in a person's place.
#[async_trait]
pub trait TrialPulls: Send + Sync {
    /// Returns its number and its page.
    async fn open_pull(&self, repo: &Repo, head: &str, base: &str, title: &str) -> Result<(PullNumber, String)>;

    async fn close_pull(&self, repo: &Repo, number: PullNumber) -> Result<()>;

    /// Whether the forge shows this status as passed.
    async fn has_passed(&self, repo: &Repo, commit: &Sha, context: &str) -> Result<bool>;
}

#[async_trait]
pub trait CheckRuns: Send + Sync {
    /// The most characters that furrow puts in one.
    fn text_limit(&self) -> usize;

    /// Adds a finished one to the pull request's head, which takes the place of any with the same name.
    async fn create(&self, repo: &Repo, pull: &Pull, run: &CheckRun<'_>) -> Result<()>;
}

pub struct CheckRun<'a> {
    pub name: String,
    pub check: &'a ProjectCheck,
    pub text: CheckText,
    pub url: Option<&'a str>,
}

#[async_trait]
pub trait MergeQueues: Send + Sync {
    /// The name that all the branches of one queue start with, if `branch` looks like one of them
    /// or is that name itself. Anyone can choose such a name, so it only says where to look.
    fn queue_of<'a>(&self, branch: &'a str) -> Option<&'a str>;

    /// What the forge itself says is in the queue, front first.
    async fn entries(&self, repo: &Repo, queue: &str) -> Result<Vec<QueueEntry>>;

    /// Safe to repeat.
    async fn set_group_status(&self, repo: &Repo, group: &Sha, status: &Status) -> Result<()>;
}

#[derive(Debug, Clone, Copy)]
pub enum PullFilter {
    Open,
    /// In any state.
    UpdatedSince(Timestamp),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QueueEntry {
    pub pull: PullNumber,
    pub head: Sha,
    /// The commit that holds this entry and all before it. `None` until the forge has made it.
    pub group: Option<Sha>,
}

impl GitRemote {
    fn new(web: &Url, repo: &Repo, username: &str, password: SecretString) -> Self {
        let root = web.as_str().trim_end_matches('/');
        Self { url: format!("{root}/{}.git", rest::encode_path(&repo.path)), username: username.to_owned(), password }
    }
}

/// The user names in forges' SSH URLs. Gitea and Forgejo use the name of the account that they run under.
pub const SSH_USERS: &[&str] = &["git", "gitea", "forgejo"];

/// A webhook's hint at where to look. The truth is read from the forge afterwards.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Event {
    pub repo_id: RepoId,
    pub repo_path: String,
    pub about: About,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum About {
    /// Anything that happened to a pull request, reviews included.
    Pull(PullNumber),
    /// A new comment. Deletions and GitLab's test webhooks are ignored.
    Comment { thread: Thread, id: CommentId, author: UserId, body: String },
    /// An edited comment, which is no command but may deserve an answer.
    Edit { thread: Thread, id: CommentId, author: UserId, body: String },
    /// A button was pressed, which stands for this command line. The forge keeps no trace of it.
    Click { pull: PullNumber, id: CommentId, user: User, line: String },
    /// A branch was pushed to, was deleted or has a new pipeline, or the merge queue of this name has changed.
    Branch(String),
    /// A status or a check of this name has finished on a commit.
    Check { commit: Sha, name: String },
    /// The webhook itself was set up.
    Ping,
}

#[derive(Debug, thiserror::Error)]
pub enum WebhookError {
    #[error("the signature is wrong or missing: give the webhook the same secret as `webhook_secret`")]
    Unauthentic,
    #[error("the webhook's body is malformed: {0}")]
    Malformed(String),
}

impl From<serde_json::Error> for WebhookError {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}

/// Each text names the request and what the forge said, and never holds a credential.
#[derive(Debug, thiserror::Error)]
pub enum ForgeError {
    /// Missing, or hidden from furrow's account.
    #[error("not found: {0}")]
    NotFound(String),
    /// The forge understood and said no, so the same request would fail again.
    #[error("refused: {0}")]
    Refused(String),
    #[error("the forge does not accept furrow's credentials: {0}")]
    Unauthorized(String),
    #[error("rate limited for {} s", .0.as_secs().max(1))]
    RateLimited(Duration),
    /// No answer, a server error or an unreadable reply. A write may have taken effect.
    #[error("unavailable: {0}")]
    Unavailable(String),
    #[error(transparent)]
    OverLimit(OverLimit),
}
