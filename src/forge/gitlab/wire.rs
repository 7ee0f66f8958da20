//! GitLab's REST replies, cut down to the fields that furrow reads.

use jiff::Timestamp;
use serde::Deserialize;

use crate::forge::{ForgeError, Result};
use crate::model::{self, CheckState, CommentId, IssueNumber, PullNumber, PullState, RepoId, Sha, UserId};

const REPORTER: u8 = 20;
const DEVELOPER: u8 = 30;

#[derive(Deserialize)]
pub struct User {
    pub id: UserId,
    username: String,
}

impl From<User> for model::User {
    fn from(user: User) -> Self {
        Self { id: user.id, login: user.username }
    }
}

impl User {
    /// `None` for the "ghost" that inherits what a deleted account wrote.
    fn account(self) -> Option<model::User> {
        (self.username != "ghost").then(|| self.into())
    }
}

#[derive(Deserialize)]
pub struct Project {
    id: RepoId,
    path_with_namespace: String,
    /// Missing while the repository is empty.
    default_branch: Option<String>,
    #[serde(flatten)]
    access: Visibility,
}

impl From<Project> for model::Repo {
    fn from(project: Project) -> Self {
        Self {
            id: project.id,
            path: project.path_with_namespace,
            default_branch: project.default_branch.unwrap_or_else(|| "main".to_owned()),
            is_public: project.access.visibility.as_deref() == Some("public")
                && project.access.repository_access_level.as_deref() == Some("enabled"),
        }
    }
}

/// A project's visibility.
#[derive(Deserialize)]
pub struct Visibility {
    pub visibility: Option<String>,
    /// `enabled` is everyone who sees the project, and `private` its members.
    pub repository_access_level: Option<String>,
}

#[derive(Deserialize)]
pub struct Member {
    access_level: u8,
    state: String,
    /// On paid plans, `awaiting` until an owner lets the member in.
    membership_state: Option<String>,
}

impl Member {
    /// A guest or a planner cannot clone a private project.
    pub fn can_read(&self) -> bool {
        self.access_level >= REPORTER && self.is_active()
    }

    pub fn can_write(&self) -> bool {
        self.access_level >= DEVELOPER && self.is_active()
    }

    pub fn is_active(&self) -> bool {
        self.state == "active" && self.membership_state.as_deref().is_none_or(|it| it == "active")
    }
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Opened,
    /// In the middle of a merge.
    Locked,
    Closed,
    Merged,
}

#[derive(Deserialize)]
pub struct MergeRequest {
    iid: PullNumber,
    pub state: State,
    draft: Option<bool>,
    work_in_progress: Option<bool>,
    author: Option<User>,
    /// Missing if the source branch has never had a commit.
    sha: Option<Sha>,
    source_branch: String,
    target_branch: String,
    source_project_id: Option<RepoId>,
    target_project_id: RepoId,
    merge_commit_sha: Option<Sha>,
    squash_commit_sha: Option<Sha>,
    updated_at: Timestamp,
    labels: Option<Vec<String>>,
    pub squash_on_merge: Option<bool>,
    pub detailed_merge_status: Option<String>,
    pub has_conflicts: Option<bool>,
    pub blocking_discussions_resolved: Option<bool>,
    head_pipeline: Option<Pipeline>,
}

#[derive(Clone, Deserialize)]
pub struct Pipeline {
    pub id: u64,
    pub sha: Sha,
    project_id: Option<RepoId>,
    #[serde(rename = "ref")]
    pub git_ref: Option<String>,
    source: Option<String>,
    status: Option<String>,
    pub yaml_errors: Option<String>,
    pub created_at: Option<Timestamp>,
}

impl Pipeline {
    pub fn tests_a_merge(&self) -> bool {
        let of_request = self.git_ref.as_deref().and_then(|name| name.strip_prefix("refs/merge-requests/"));
        of_request.is_some_and(|rest| rest.ends_with("/merge") || rest.ends_with("/train"))
    }

    pub fn is_of_merged_results(&self) -> bool {
        self.tests_a_merge() && self.git_ref.as_ref().is_some_and(|name| name.ends_with("/merge"))
    }

    pub fn is_external(&self) -> bool {
        self.source.as_deref() == Some("external")
    }

    pub fn has_failed(&self) -> bool {
        self.status.as_deref() == Some("failed")
    }

    pub fn is_unfinished(&self) -> bool {
        !matches!(self.status.as_deref(), Some("success" | "failed" | "canceled" | "skipped"))
    }
}

impl MergeRequest {
    pub fn is_draft(&self) -> bool {
        self.draft.or(self.work_in_progress).unwrap_or(false)
    }

    /// The pipeline that the merge request shows, unless it runs in a fork.
    pub fn own_pipeline(&self) -> Option<&Pipeline> {
        let here =
            |pipeline: &&Pipeline| pipeline.project_id.or(self.source_project_id) == Some(self.target_project_id);
        self.head_pipeline.as_ref().filter(here)
    }

    pub fn into_pull(self) -> Result<model::Pull> {
        let (draft, pipeline) = (self.is_draft(), self.own_pipeline().map(|pipeline| pipeline.id));
        let no_commit = || ForgeError::NotFound(format!("!{} has no commit yet", self.iid));
        Ok(model::Pull {
            number: self.iid,
            state: match self.state {
                State::Opened | State::Locked => PullState::Open,
                State::Closed => PullState::Closed,
                State::Merged => PullState::Merged { commit: self.merge_commit_sha.or(self.squash_commit_sha) },
            },
            draft,
            author: self.author.and_then(User::account),
            head: self.sha.ok_or_else(no_commit)?,
            head_branch: self.source_branch,
            foreign: self.source_project_id != Some(self.target_project_id),
            base_branch: self.target_branch,
            updated_at: self.updated_at,
            labels: self.labels.unwrap_or_default(),
            pipeline,
            fork: None,
        })
    }
}

#[derive(Deserialize)]
pub struct LabelEvent {
    id: u64,
    action: String,
    /// `None` once the label is deleted.
    label: Option<Label>,
    user: Option<User>,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

impl LabelEvent {
    /// Who caused the last of `events` about this label, if that put it on.
    pub fn labeller(events: Vec<Self>, label: &str) -> Option<model::User> {
        let is_about_it =
            |it: &Self| it.label.as_ref().is_some_and(|it| it.name.to_lowercase() == label.to_lowercase());
        let last = events.into_iter().filter(is_about_it).max_by_key(|event| event.id)?;
        last.user.filter(|_| last.action == "add")?.account()
    }
}

/// The state of a merge request after one push or retarget.
#[derive(Deserialize)]
pub struct Version {
    pub head_commit_sha: Option<Sha>,
    pub created_at: Timestamp,
}

#[derive(Deserialize)]
pub struct Approvals {
    pub approved_by: Vec<Approval>,
    /// Enterprise Edition only.
    pub approvals_left: Option<u32>,
}

#[derive(Deserialize)]
pub struct Approval {
    pub user: User,
    /// Older versions leave it out.
    pub approved_at: Option<Timestamp>,
}

#[derive(Deserialize)]
pub struct Note {
    pub id: CommentId,
    pub author: User,
    pub body: String,
    /// Written by GitLab about something that the author did.
    pub system: bool,
    pub created_at: Timestamp,
    updated_at: Timestamp,
}

impl From<Note> for model::Comment {
    fn from(note: Note) -> Self {
        Self {
            id: note.id,
            author: note.author.into(),
            body: note.body,
            created_at: note.created_at,
            updated_at: note.updated_at,
        }
    }
}

#[derive(Deserialize)]
pub struct Issue {
    iid: IssueNumber,
    title: String,
    description: Option<String>,
    state: State,
    updated_at: Timestamp,
}

impl From<Issue> for model::Issue {
    fn from(issue: Issue) -> Self {
        Self {
            number: issue.iid,
            title: issue.title,
            body: issue.description.unwrap_or_default(),
            open: issue.state == State::Opened,
            updated_at: issue.updated_at,
        }
    }
}

/// A commit status or a CI job. GitLab lists them together.
#[derive(Deserialize)]
pub struct Job {
    pub id: u64,
    pub name: String,
    status: String,
    pub pipeline_id: Option<u64>,
    allow_failure: Option<bool>,
}

impl Job {
    /// Whether it is the status of that name, and unfinished.
    pub fn awaits(&self, name: &str) -> bool {
        self.name == name && matches!(self.status.as_str(), "pending" | "running")
    }

    pub fn state(&self) -> CheckState {
        job_state(&self.status)
    }

    pub fn lets_pipeline_pass(&self) -> bool {
        match self.status.as_str() {
            "success" | "skipped" => true,
            "failed" | "canceled" | "manual" => self.allow_failure == Some(true),
            _ => false,
        }
    }
}

/// For the status of a job or a pipeline. A manual job is pending, since someone can still start it.
pub fn job_state(status: &str) -> CheckState {
    match status {
        "success" => CheckState::Passed,
        "failed" | "canceled" | "skipped" => CheckState::Failed,
        _ => CheckState::Pending,
    }
}
