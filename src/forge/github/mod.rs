//! The GitHub client, for github.com, Enterprise Cloud and Enterprise Server.

mod app;
mod check_runs;
mod connection;
pub(super) mod deployments;
mod history;
pub mod manifest;
mod merge;
mod mergeability;
mod queue;
mod required_checks;
mod setup;
mod teams;
mod transport;
mod webhook;

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use backon::Retryable;
use http::HeaderMap;
use jiff::Timestamp;
use reqwest::Url;
use secrecy::SecretString;
use tokio::sync::OnceCell;

use self::connection::Connection;
use super::github_like::threads::GitHubLike;
use super::github_like::{RepoApi, team, wire};
use super::merging::{self, Merger};
use super::payload::Parsed;
use super::rest::{encode, encode_path, or_refuse, shorten};
use super::{
    CheckRun, CheckRuns, Concern, Forge, ForgeError, GitRemote, Lack, MergeQueues, PullFilter, QueueEntry, Result,
    Webhook,
};
use crate::config::ForgeConfig;
use crate::model::{
    CheckState, Comment, Deployment, Issue, Merge, MergeRequest, Mergeability, Pull, PullNumber, Repo, RepoId, Sha,
    Status, Thread, User,
};

const COMMENT_LIMIT: usize = 65_536;
const DESCRIPTION_LIMIT: usize = 140;
/// A new pull request can be missing for a moment after its webhook.
const NEW_PULL_PAUSES: [Duration; 3] = [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(3)];

pub struct GitHub {
    web: Url,
    connection: Connection,
    webhook_secret: SecretString,
    identity: OnceCell<User>,
}

impl GitHub {
    pub fn new(config: &ForgeConfig) -> Result<Self> {
        Ok(Self {
            web: config.url.clone(),
            connection: Connection::new(&config.url, &config.auth)?,
            webhook_secret: config.webhook_secret.clone(),
            identity: OnceCell::new(),
        })
    }

    async fn post_status(&self, repo: &Repo, commit: &Sha, status: &Status) -> Result<()> {
        // GitHub refuses a description with a four-byte character.
        let narrow = status.description.replace(|c: char| c.len_utf8() == 4, "\u{fffd}");
        let description = shorten(&narrow, DESCRIPTION_LIMIT);
        let api = self.of(repo).await?;
        api.set_status(commit, status, &description).await
    }
}

#[async_trait]
impl GitHubLike for GitHub {
    async fn of(&self, repo: &Repo) -> Result<RepoApi> {
        self.connection.repo_api(&repo.path).await
    }

    async fn has_no_edits(&self, repo: &Repo, thread: Thread, comment: &Comment) -> Result<bool> {
        history::has_no_edits(&self.connection, repo, thread, comment).await
    }

    async fn reviewable_since(&self, repo: &Repo, pull: &Pull, head: &Sha) -> Result<Timestamp> {
        history::head_since(&self.of(repo).await?.rest, pull, head).await
    }
}

#[async_trait]
impl Forge for GitHub {
    fn comment_limit(&self) -> usize {
        COMMENT_LIMIT
    }

    fn read_webhook(&self, headers: &HeaderMap, body: &[u8]) -> Parsed {
        webhook::read(&self.webhook_secret, headers, body)
    }

    async fn identity(&self) -> Result<User> {
        let read = || self.connection.identity();
        self.identity.get_or_try_init(read).await.cloned()
    }

    async fn repo(&self, id: RepoId, last_path: &str) -> Result<Repo> {
        self.connection.repo(id, last_path).await.map(Into::into)
    }

    async fn repo_by_path(&self, path: &str) -> Result<Repo> {
        self.connection.repo_api(path).await?.repo().await
    }

    async fn git_remote(&self, repo: &Repo) -> Result<GitRemote> {
        let token = self.connection.token(&repo.path).await?;
        Ok(GitRemote::new(&self.web, repo, "x-access-token", token))
    }

    async fn pull(&self, repo: &Repo, number: PullNumber) -> Result<Pull> {
        let api = self.of(repo).await?;
        let read = (|| api.pull(number)).retry(NEW_PULL_PAUSES.into_iter());
        read.when(|error| matches!(error, ForgeError::NotFound(_))).await.map(Into::into)
    }

    async fn pulls(&self, repo: &Repo, filter: PullFilter) -> Result<Vec<Pull>> {
        let api = self.of(repo).await?;
        let pulls = api.pulls(filter, "sort=updated&direction=desc").await?;
        Ok(pulls.into_iter().map(Pull::from).collect())
    }

    async fn can_write(&self, repo: &Repo, user: &User) -> Result<bool> {
        self.of(repo).await?.can_write(user).await
    }

    async fn is_protected(&self, repo: &Repo, branch: &str) -> Result<bool> {
        self.of(repo).await?.is_protected(branch).await
    }

    async fn can_read(&self, path: &str, user: &User) -> Result<bool> {
        let api = self.connection.repo_api(path).await?;
        // GitHub calls an internal repository private too.
        if !api.rest.get_field::<bool>("", "private").await? {
            return Ok(true);
        }
        let permission = or_refuse(api.permission(user).await, || {
            format!("GitHub shows who may read {path} only to its writers: give furrow's account write access")
        })?;
        Ok(permission.is_some_and(|permission| permission.lets_read(user)))
    }

    async fn is_member(&self, repo: &Repo, group: &str, user: &User) -> Result<bool> {
        let api = self.connection.api_for(&repo.path).await?;
        teams::is_member(&api, team(repo, group), user).await
    }

    async fn labeller(&self, repo: &Repo, number: PullNumber, label: &str) -> Result<Option<User>> {
        let events = self.of(repo).await?.rest.list(&format!("/issues/{number}/events")).await?;
        Ok(wire::LabelEvent::labeller(events, label))
    }

    async fn checks(&self, repo: &Repo, pull: &Pull) -> Result<BTreeMap<String, CheckState>> {
        required_checks::states(&self.of(repo).await?, &pull.head).await
    }

    async fn merge(&self, repo: &Repo, pull: &Pull, request: &MergeRequest) -> Result<Merge> {
        merging::merge(self, repo, pull, request).await
    }

    async fn mergeability(&self, repo: &Repo, pull: &Pull, own: &[&str]) -> Result<Mergeability> {
        mergeability::read(&self.connection, repo, pull.number, own).await
    }

    async fn set_status(&self, repo: &Repo, _pull: &Pull, commit: &Sha, status: &Status) -> Result<()> {
        self.post_status(repo, commit, status).await
    }

    async fn own_issues(&self, repo: &Repo) -> Result<Vec<Issue>> {
        let me = self.identity().await?;
        let by_me = format!("creator={}", encode(&me.login));
        self.of(repo).await?.open_issues(&me, &by_me).await
    }

    async fn show_deployment(&self, repo: &Repo, deployment: &Deployment) -> Result<()> {
        deployments::show(&self.of(repo).await?.rest, deployment).await
    }

    fn merge_queues(&self) -> Option<&dyn MergeQueues> {
        Some(self)
    }

    fn check_runs(&self) -> Option<&dyn CheckRuns> {
        self.connection.app_api().map(|_| self as _)
    }

    async fn webhooks(&self, repo: &Repo) -> Result<Vec<Webhook>> {
        setup::webhooks(&self.connection, repo).await
    }

    async fn ensure_webhook(&self, repo: &Repo, url: &str) -> Result<()> {
        setup::ensure_webhook(&self.connection, repo, url, &self.webhook_secret).await
    }

    async fn lacks(&self, repo: &Repo) -> Result<Vec<Lack>> {
        let (api, remote, bot) = (self.of(repo).await?, self.git_remote(repo).await?, self.identity().await?);
        setup::lacks(&api, &remote, &bot, self.check_runs().is_some()).await
    }

    async fn concerns(&self) -> Result<Vec<Concern>> {
        Ok(Vec::from_iter(self.connection.token_expiry().await?.map(Concern::TokenExpires)))
    }
}

#[async_trait]
impl Merger for GitHub {
    async fn try_merge(&self, repo: &Repo, pull: &Pull, request: &MergeRequest) -> Result<Merge> {
        merge::attempt(&self.connection, repo, pull, request).await
    }

    async fn tip(&self, repo: &Repo, branch: &str) -> Result<Sha> {
        self.of(repo).await?.rest.get_field(&format!("/branches/{}", encode_path(branch)), "commit.sha").await
    }

    async fn delete_branch(&self, repo: &Repo, branch: &str) -> Result<()> {
        self.of(repo).await?.rest.delete(&format!("/git/refs/heads/{}", encode_path(branch))).await
    }
}

#[async_trait]
impl CheckRuns for GitHub {
    fn text_limit(&self) -> usize {
        check_runs::TEXT_LIMIT
    }

    async fn create(&self, repo: &Repo, pull: &Pull, run: &CheckRun<'_>) -> Result<()> {
        check_runs::create(&self.of(repo).await?.rest, pull, run).await
    }
}

#[async_trait]
impl MergeQueues for GitHub {
    fn queue_of<'a>(&self, branch: &'a str) -> Option<&'a str> {
        queue::of_branch(branch)
    }

    async fn entries(&self, repo: &Repo, queue: &str) -> Result<Vec<QueueEntry>> {
        queue::entries(&self.connection, repo, queue).await
    }

    async fn set_group_status(&self, repo: &Repo, group: &Sha, status: &Status) -> Result<()> {
        self.post_status(repo, group, status).await
    }
}
