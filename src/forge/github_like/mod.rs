//! The part of GitHub's API that Gitea shares: comments, issues, reviews, statuses and events.

pub mod events;
pub mod threads;
pub mod wire;

use std::collections::BTreeMap;

use serde_json::json;

use self::wire::{Review, Verdict};
use super::rest::{Rest, encode, encode_path, if_found};
use super::{PullFilter, Result, checks};
use crate::model::{Issue, PullNumber, Repo, Sha, Status, StatusState, User};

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
        self.rest.get_field(&format!("/branches/{}", encode_path(branch)), "protected").await
    }

    /// `None` if there is no account of that name.
    pub async fn permission(&self, user: &User) -> Result<Option<wire::Permission>> {
        if_found(self.rest.get(&format!("/collaborators/{}/permission", encode(&user.login))).await)
    }

    pub async fn can_write(&self, user: &User) -> Result<bool> {
        Ok(self.permission(user).await?.is_some_and(|permission| permission.lets_write(user)))
    }

    /// Oldest first.
    pub async fn reviews(&self, number: PullNumber) -> Result<Vec<Review>> {
        self.rest.list(&format!("/pulls/{number}/reviews")).await
    }

    /// Each reviewer's last review that was more than a comment.
    pub async fn verdicts(&self, number: PullNumber) -> Result<Vec<Review>> {
        let history = self.reviews(number).await?;
        let last_of_each: BTreeMap<_, _> = history
            .into_iter()
            .filter(|review| review.verdict() != Verdict::Undecided)
            .filter_map(|review| Some((review.reviewer()?.id, review)))
            .collect();
        Ok(last_of_each.into_values().collect())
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
            "target_url": checks::link(status),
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
}

/// The organisation and the name of a team that is written `org/team`, or as a bare `team` of the repository's owner.
pub fn team<'a>(repo: &'a Repo, group: &'a str) -> (&'a str, &'a str) {
    let (owner, _) = repo.path.split_once('/').unwrap_or_default();
    let (org, name) = group.split_once('/').unwrap_or((owner, group));
    (org.trim(), name.trim())
}
