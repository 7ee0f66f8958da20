//! Repositories, pull requests, comments and statuses, in one form for GitHub, GitLab and Gitea.

use jiff::Timestamp;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::{CommentId, IssueNumber, PullNumber, RepoId, Sha, UserId};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Repo {
    pub id: RepoId,
    /// `owner/name`, with as many groups in front as the forge allows.
    pub path: String,
    pub default_branch: String,
    /// The forge calls it public, and shows its code to whoever may see it.
    pub is_public: bool,
}

/// Where git fetches from, with Basic credentials.
pub struct GitRemote {
    pub url: String,
    pub username: String,
    pub password: SecretString,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub id: UserId,
    pub login: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pull {
    pub number: PullNumber,
    pub state: PullState,
    pub draft: bool,
    /// `None` once the account is deleted.
    pub author: Option<User>,
    /// May lag a push by some seconds.
    pub head: Sha,
    /// The name of the head's branch, also after that branch was deleted.
    pub head_branch: String,
    /// The head is not a branch of this repository: a fork, a deleted fork, or a bare ref.
    pub foreign: bool,
    /// The path of that fork, if the forge says.
    pub fork: Option<String>,
    pub base_branch: String,
    pub labels: Vec<String>,
    pub updated_at: Timestamp,
    /// On GitLab, the pipeline that it shows. A status lives in one pipeline, and is lost with it.
    pub pipeline: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PullState {
    /// Also while a merge is under way.
    Open,
    Closed,
    /// `commit` is the last one that the merge put on the base branch, if the forge says.
    Merged {
        commit: Option<Sha>,
    },
}

/// A pull request or an issue, as somewhere to comment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Thread {
    Pull(PullNumber),
    Issue(IssueNumber),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Comment {
    pub id: CommentId,
    pub author: User,
    pub body: String,
    pub created_at: Timestamp,
    /// An edit moves it, but so can other things.
    pub updated_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Issue {
    pub number: IssueNumber,
    pub title: String,
    pub body: String,
    pub open: bool,
    pub updated_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Mergeability {
    Yes,
    /// The reason is a fixed phrase that follows "but": "it has conflicts".
    No(&'static str),
    /// The forge has not worked it out yet.
    Unknown,
}

/// What furrow asks the forge to merge, and how.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MergeRequest {
    /// No other commit is merged.
    pub head: Sha,
    /// `None` for the repository's own.
    pub method: Option<MergeMethod>,
    pub delete_branch: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MergeMethod {
    Merge,
    Squash,
    Rebase,
}

/// What came of a [`MergeRequest`]. Each reason is a fixed clause that follows "Not merged: ".
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Merge {
    Merged,
    /// It is in a merge queue or a merge train.
    Queued,
    HeadMoved,
    /// Waiting can mend it, or someone else can.
    NotYet(String),
    /// The same request would fail again.
    Refused(String),
}

/// How far a commit status, a check run or a CI job has got.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CheckState {
    Pending,
    Passed,
    /// Also if it was skipped or cancelled, since it has then built nothing.
    Failed,
}

/// A commit status. Each client cuts the description to what its forge takes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Status {
    pub context: String,
    pub state: StatusState,
    pub description: String,
    pub target_url: Option<String>,
}

/// Ordered from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StatusState {
    Success,
    Pending,
    /// The work was cancelled or superseded. The status is final, and passes no required check.
    Abandoned,
    Failure,
}

/// What the forge should show for an environment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deployment {
    /// Such as `preview/pr-7` or `prod/web`. Each client adapts it to its forge's rules for names.
    pub environment: String,
    pub commit: Sha,
    pub transient: bool,
    pub state: DeploymentState,
    pub url: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum DeploymentState {
    Live,
    Failed,
    Stopped,
}
