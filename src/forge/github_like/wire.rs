//! The JSON that GitHub and Gitea share, cut down to the fields that furrow reads.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::forge::{ForgeError, Result, Webhook};
use crate::model::{self, CheckState, CommentId, IssueNumber, PullNumber, PullState, RepoId, Sha, UserId};

#[derive(Deserialize)]
pub struct User {
    /// Negative for Gitea's built-in users.
    id: i64,
    login: String,
}

impl User {
    /// `None` for a placeholder, such as the "ghost" that inherits what a deleted account wrote.
    pub fn account(&self) -> Option<model::User> {
        let id = UserId(self.id.try_into().ok()?);
        let login = self.login.clone();
        (login != "ghost").then_some(model::User { id, login })
    }

    pub fn is(&self, user: &model::User) -> bool {
        u64::try_from(self.id) == Ok(user.id.0)
    }

    pub fn into_identity(self) -> Result<model::User> {
        let account = self.account();
        account.ok_or_else(|| ForgeError::Unauthorized("the token does not belong to an account".into()))
    }
}

#[derive(Deserialize)]
pub struct Repo {
    id: RepoId,
    full_name: String,
    default_branch: String,
    private: Option<bool>,
    /// On Gitea, only the owner's members see it.
    #[serde(default)]
    internal: bool,
}

impl From<Repo> for model::Repo {
    fn from(repo: Repo) -> Self {
        let is_public = repo.private == Some(false) && !repo.internal;
        Self { id: repo.id, path: repo.full_name, default_branch: repo.default_branch, is_public }
    }
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum State {
    Open,
    Closed,
}

#[derive(Deserialize)]
pub struct Pull {
    number: PullNumber,
    state: State,
    #[serde(default)]
    draft: bool,
    user: Option<User>,
    pub head: Head,
    base: Base,
    labels: Option<Vec<Label>>,
    merged_at: Option<IgnoredAny>,
    /// On GitHub, a test merge until `merged_at` is set.
    merge_commit_sha: Option<String>,
    pub updated_at: Timestamp,
    pub mergeable: Option<bool>,
    /// GitHub only.
    pub mergeable_state: Option<String>,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

/// One of GitHub's issue events, or an entry of Gitea's timeline.
#[derive(Deserialize)]
pub struct LabelEvent {
    pub id: Option<u64>,
    /// GitHub only.
    event: Option<String>,
    /// Gitea only: "1" if the label was put on.
    body: Option<String>,
    label: Option<Label>,
    actor: Option<User>,
    user: Option<User>,
}

impl LabelEvent {
    /// Who caused the last of `events` about this label, if that put it on.
    pub fn labeller(events: Vec<Self>, label: &str) -> Option<model::User> {
        let is_about_it =
            |it: &Self| it.label.as_ref().is_some_and(|it| it.name.to_lowercase() == label.to_lowercase());
        let last = events.into_iter().filter(is_about_it).max_by_key(|event| event.id)?;
        let put_it_on = last.event.as_deref() == Some("labeled") || last.body.as_deref() == Some("1");
        last.actor.or(last.user).filter(|_| put_it_on)?.account()
    }
}

#[derive(Deserialize)]
pub struct Head {
    #[serde(rename = "ref")]
    branch: String,
    pub label: Option<String>,
    sha: Sha,
    repo: Option<RepoKey>,
}

#[derive(Deserialize)]
struct Base {
    #[serde(rename = "ref")]
    branch: String,
    repo: RepoKey,
}

#[derive(Deserialize)]
struct RepoKey {
    id: RepoId,
    full_name: Option<String>,
}

impl From<Pull> for model::Pull {
    fn from(pull: Pull) -> Self {
        let state = match (pull.state, pull.merged_at) {
            (State::Open, _) => PullState::Open,
            (State::Closed, None) => PullState::Closed,
            (State::Closed, Some(_)) => {
                PullState::Merged { commit: pull.merge_commit_sha.and_then(|sha| sha.parse().ok()) }
            }
        };
        let foreign = pull.head.repo.as_ref().is_none_or(|repo| repo.id != pull.base.repo.id);
        Self {
            number: pull.number,
            state,
            draft: pull.draft,
            author: pull.user.as_ref().and_then(User::account),
            head: pull.head.sha,
            head_branch: pull.head.branch,
            foreign,
            fork: pull.head.repo.and_then(|repo| repo.full_name).filter(|_| foreign),
            base_branch: pull.base.branch,
            updated_at: pull.updated_at,
            labels: pull.labels.into_iter().flatten().map(|label| label.name).collect(),
            pipeline: None,
        }
    }
}

#[derive(Deserialize)]
pub struct Comment {
    id: CommentId,
    user: Option<User>,
    body: Option<String>,
    created_at: Timestamp,
    updated_at: Timestamp,
}

impl Comment {
    pub fn by_account(self) -> Option<model::Comment> {
        Some(model::Comment {
            id: self.id,
            author: self.user?.account()?,
            body: self.body.unwrap_or_default(),
            created_at: self.created_at,
            updated_at: self.updated_at,
        })
    }
}

#[derive(Deserialize)]
pub struct Issue {
    number: IssueNumber,
    title: String,
    body: Option<String>,
    state: State,
    user: Option<User>,
    pull_request: Option<IgnoredAny>,
    updated_at: Timestamp,
}

impl Issue {
    pub fn is_pull(&self) -> bool {
        self.pull_request.is_some()
    }

    pub fn is_by(&self, author: &model::User) -> bool {
        self.user.as_ref().is_some_and(|user| user.is(author))
    }
}

impl From<Issue> for model::Issue {
    fn from(issue: Issue) -> Self {
        Self {
            number: issue.number,
            title: issue.title,
            body: issue.body.unwrap_or_default(),
            open: issue.state == State::Open,
            updated_at: issue.updated_at,
        }
    }
}

#[derive(Deserialize)]
pub struct Review {
    id: u64,
    user: Option<User>,
    body: Option<String>,
    pub submitted_at: Option<Timestamp>,
    state: String,
    commit_id: Option<String>,
    /// Gitea only. GitHub sets the state to `DISMISSED` instead.
    #[serde(default)]
    dismissed: bool,
    /// On Gitea, whether branch protection counts it.
    #[serde(default)]
    pub official: bool,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Approves,
    RequestsChanges,
    Dismissed,
    /// A comment or a draft, which leaves an earlier verdict standing.
    Undecided,
}

impl Review {
    pub fn verdict(&self) -> Verdict {
        match (self.state.as_str(), self.dismissed) {
            ("APPROVED", false) => Verdict::Approves,
            ("CHANGES_REQUESTED" | "REQUEST_CHANGES", false) => Verdict::RequestsChanges,
            ("APPROVED" | "REQUEST_CHANGES", true) | ("DISMISSED", _) => Verdict::Dismissed,
            _ => Verdict::Undecided,
        }
    }

    pub fn reviewer(&self) -> Option<model::User> {
        self.user.as_ref()?.account()
    }

    /// `None` for a draft, which Gitea shows to an admin.
    pub fn into_comment(self) -> Option<model::Comment> {
        let (author, at) = (self.reviewer()?, self.submitted_at.filter(|_| self.state != "PENDING")?);
        let (id, body) = (CommentId::of_review(self.id), self.body.filter(|body| !body.is_empty())?);
        Some(model::Comment { id, author, body, created_at: at, updated_at: at })
    }

    pub fn is_on(&self, commit: &Sha) -> bool {
        self.commit_id.as_deref() == Some(commit.as_str())
    }
}

#[derive(Deserialize)]
pub struct Permission {
    permission: String,
    user: Option<User>,
}

impl Permission {
    pub fn lets_read(&self, user: &model::User) -> bool {
        self.is_one_of(user, &["read", "triage"]) || self.lets_write(user)
    }

    pub fn lets_write(&self, user: &model::User) -> bool {
        self.is_one_of(user, &["write", "maintain"]) || self.is_admin(user)
    }

    pub fn is_admin(&self, user: &model::User) -> bool {
        self.is_one_of(user, &["admin", "owner"])
    }

    /// Compares ids too: the forge was asked by login, and a login can pass to another account.
    fn is_one_of(&self, user: &model::User, permissions: &[&str]) -> bool {
        self.user.as_ref().is_some_and(|holder| holder.is(user)) && permissions.contains(&self.permission.as_str())
    }
}

#[derive(Deserialize)]
pub struct CombinedStatus {
    pub statuses: Option<Vec<Check>>,
}

/// A commit status.
#[derive(Deserialize)]
pub struct Check {
    pub context: String,
    #[serde(alias = "status")]
    pub state: String,
}

impl Check {
    pub fn passed(&self) -> bool {
        has_passed(&self.state)
    }

    pub fn into_named_state(self) -> (String, CheckState) {
        let state = check_state(&self.state);
        (self.context, state)
    }
}

/// For a status's state, or a check run's conclusion. One that was skipped meets a branch's rule, but built nothing.
pub fn check_state(state: &str) -> CheckState {
    match state {
        "pending" => CheckState::Pending,
        "success" | "neutral" => CheckState::Passed,
        _ => CheckState::Failed,
    }
}

/// For a status's state, or a check run's conclusion.
pub fn has_passed(state: &str) -> bool {
    ["success", "neutral", "skipped"].contains(&state)
}

#[derive(Deserialize)]
pub struct Hook {
    pub id: u64,
    pub active: bool,
    pub events: Option<Vec<String>>,
    pub config: HookConfig,
    /// Gitea only.
    pub branch_filter: Option<String>,
}

#[derive(Deserialize)]
pub struct HookConfig {
    url: Option<String>,
}

impl Hook {
    pub fn into_webhook(self, needed: &[&'static str], optional: &[&'static str]) -> Webhook {
        let events = self.events.unwrap_or_default();
        let hears_every_branch = self.branch_filter.is_none_or(|filter| ["", "*", "**"].contains(&filter.as_str()));
        let sends =
            |name: &str| events.iter().any(|it| it == name || it == "*") && (name != "push" || hears_every_branch);
        Webhook {
            id: self.id,
            url: self.config.url.unwrap_or_default(),
            active: self.active,
            missing_events: needed.iter().copied().filter(|name| !sends(name)).collect(),
            missing_optional_events: optional.iter().copied().filter(|name| !sends(name)).collect(),
        }
    }
}
