//! The Gitea client. What Gitea has in common with GitHub is in `github_like`.

mod access;
mod checks;
mod merge;
mod mergeability;
mod setup;
mod timeline;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use http::HeaderMap;
use jiff::Timestamp;
use reqwest::Url;
use secrecy::SecretString;
use tokio::sync::OnceCell;

use super::github_like::threads::GitHubLike;
use super::github_like::{RepoApi, events, team, wire};
use super::merging::{self, Merger};
use super::payload::{self, Parsed, header};
use super::rest::{Bearer, Rest, encode, encode_path, http_client, shorten};
use super::{Forge, GitRemote, Lack, PullFilter, Result, Webhook};
use crate::config::ForgeConfig;
use crate::model::{
    CheckState, Comment, Issue, Merge, MergeRequest, Mergeability, Pull, PullNumber, Repo, RepoId, Sha, Status, Thread,
    User,
};

/// Gitea sets no limits of its own. These keep its pages quick and readable.
const COMMENT_LIMIT: usize = 131_072;
const DESCRIPTION_LIMIT: usize = 255;

pub struct Gitea {
    web: Url,
    api: Rest,
    token: SecretString,
    webhook_secret: SecretString,
    identity: OnceCell<User>,
    writers: access::Writers,
}

impl Gitea {
    pub fn new(config: &ForgeConfig, token: &SecretString) -> Result<Self> {
        let transport = Arc::new(Bearer::new(http_client()?, token)?);
        Ok(Self {
            web: config.url.clone(),
            api: Rest::new(config.url.as_str(), "limit", transport).at("/api/v1"),
            token: token.clone(),
            webhook_secret: config.webhook_secret.clone(),
            identity: OnceCell::new(),
            writers: access::Writers::default(),
        })
    }
}

#[async_trait]
impl GitHubLike for Gitea {
    async fn of(&self, repo: &Repo) -> Result<RepoApi> {
        Ok(RepoApi::new(&self.api, &repo.path))
    }

    /// Only an edit moves `updated_at`. A review is listed with the text that it was submitted with, edited or not.
    async fn has_no_edits(&self, _repo: &Repo, _thread: Thread, comment: &Comment) -> Result<bool> {
        Ok(comment.updated_at == comment.created_at)
    }

    /// A review keeps its commit.
    async fn reviewable_since(&self, _repo: &Repo, _pull: &Pull, _head: &Sha) -> Result<Timestamp> {
        Ok(Timestamp::MIN)
    }
}

#[async_trait]
impl Forge for Gitea {
    fn comment_limit(&self) -> usize {
        COMMENT_LIMIT
    }

    fn read_webhook(&self, headers: &HeaderMap, body: &[u8]) -> Parsed {
        let signature = header(headers, "x-gitea-signature");
        payload::verify_hex_signature(&self.webhook_secret, signature, body)?;
        events::read(header(headers, "x-gitea-event"), body)
    }

    async fn identity(&self) -> Result<User> {
        let read = || async { self.api.get::<wire::User>("/user").await?.into_identity() };
        self.identity.get_or_try_init(read).await.cloned()
    }

    async fn repo(&self, id: RepoId, _last_path: &str) -> Result<Repo> {
        let repo: wire::Repo = self.api.get(&format!("/repositories/{id}")).await?;
        Ok(repo.into())
    }

    async fn repo_by_path(&self, path: &str) -> Result<Repo> {
        RepoApi::new(&self.api, path).repo().await
    }

    async fn git_remote(&self, repo: &Repo) -> Result<GitRemote> {
        // With a token as the password, Gitea ignores the name.
        Ok(GitRemote::new(&self.web, repo, "furrow", self.token.clone()))
    }

    async fn pull(&self, repo: &Repo, number: PullNumber) -> Result<Pull> {
        self.of(repo).await?.pull(number).await.map(read_pull)
    }

    async fn pulls(&self, repo: &Repo, filter: PullFilter) -> Result<Vec<Pull>> {
        let pulls = self.of(repo).await?.pulls(filter, "sort=recentupdate").await?;
        Ok(pulls.into_iter().map(read_pull).collect())
    }

    async fn can_write(&self, repo: &Repo, user: &User) -> Result<bool> {
        self.writers.include(&self.api, repo, user).await
    }

    async fn is_protected(&self, repo: &Repo, branch: &str) -> Result<bool> {
        self.of(repo).await?.is_protected(branch).await
    }

    async fn can_read(&self, path: &str, user: &User) -> Result<bool> {
        access::can_read(&self.api, path, user).await
    }

    async fn is_member(&self, repo: &Repo, group: &str, user: &User) -> Result<bool> {
        access::is_member(&self.api, team(repo, group), user).await
    }

    async fn labeller(&self, repo: &Repo, number: PullNumber, label: &str) -> Result<Option<User>> {
        Ok(wire::LabelEvent::labeller(timeline::read(&self.of(repo).await?.rest, number).await?, label))
    }

    async fn checks(&self, repo: &Repo, pull: &Pull) -> Result<BTreeMap<String, CheckState>> {
        Ok(checks::by_name(self.of(repo).await?.checks(&pull.head).await?))
    }

    async fn merge(&self, repo: &Repo, pull: &Pull, request: &MergeRequest) -> Result<Merge> {
        merging::merge(self, repo, pull, request).await
    }

    async fn mergeability(&self, repo: &Repo, pull: &Pull, own: &[&str]) -> Result<Mergeability> {
        mergeability::read(&self.of(repo).await?, pull.number, own).await
    }

    async fn set_status(&self, repo: &Repo, _pull: &Pull, commit: &Sha, status: &Status) -> Result<()> {
        let description = shorten(&status.description, DESCRIPTION_LIMIT);
        self.of(repo).await?.set_status(commit, status, &description).await
    }

    async fn own_issues(&self, repo: &Repo) -> Result<Vec<Issue>> {
        let me = self.identity().await?;
        let by_me = format!("type=issues&created_by={}", encode(&me.login));
        self.of(repo).await?.open_issues(&me, &by_me).await
    }

    async fn webhooks(&self, repo: &Repo) -> Result<Vec<Webhook>> {
        setup::webhooks(&self.of(repo).await?.rest).await
    }

    async fn ensure_webhook(&self, repo: &Repo, url: &str) -> Result<()> {
        setup::ensure_webhook(&self.of(repo).await?.rest, url, &self.webhook_secret).await
    }

    async fn lacks(&self, repo: &Repo) -> Result<Vec<Lack>> {
        setup::lacks(&self.of(repo).await?.rest, &self.git_remote(repo).await?).await
    }
}

#[async_trait]
impl Merger for Gitea {
    async fn try_merge(&self, repo: &Repo, pull: &Pull, request: &MergeRequest) -> Result<Merge> {
        merge::attempt(&self.of(repo).await?, pull, request).await
    }

    async fn tip(&self, repo: &Repo, branch: &str) -> Result<Sha> {
        self.of(repo).await?.rest.get_field(&format!("/branches/{}", encode_path(branch)), "commit.id").await
    }

    async fn delete_branch(&self, repo: &Repo, branch: &str) -> Result<()> {
        self.of(repo).await?.rest.delete(&format!("/branches/{}", encode_path(branch))).await
    }
}

/// Without a branch, the head's `ref` is the pull ref. Its `label` keeps the name of a branch that
/// was deleted, and is empty if there never was one (AGit).
fn read_pull(mut pull: wire::Pull) -> Pull {
    let label = pull.head.label.take().filter(|label| !label.is_empty());
    let pull = Pull::from(pull);
    match label {
        Some(head_branch) => Pull { head_branch, ..pull },
        None => Pull { foreign: true, ..pull },
    }
}
