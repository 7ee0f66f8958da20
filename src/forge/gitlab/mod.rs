//! The GitLab client, for gitlab.com and self-managed instances.

mod checks;
mod environments;
mod members;
mod merge;
mod merged_results;
mod notes;
mod pipeline_cache;
mod pipelines;
mod reviews;
mod setup;
mod statuses;
mod threads;
mod webhook;
pub(super) mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use http::{HeaderMap, Method};
use jiff::Timestamp;
use reqwest::Url;
use secrecy::SecretString;
use serde_json::json;
use tokio::sync::OnceCell;

use self::pipeline_cache::PipelineCache;
use self::webhook::Verifier;
use super::merging::{self, Merger};
use super::payload::Parsed;
use super::rest::{Bearer, Rest, encode, http_client};
use super::{About, Concern, Forge, GitRemote, Lack, PullFilter, Result, TrialPulls, Webhook};
use crate::config::ForgeConfig;
use crate::model::{
    CheckState, Deployment, Issue, Merge, MergeRequest, Mergeability, Pull, PullNumber, Repo, RepoId, Sha, Status, User,
};

/// GitLab takes a million characters, but a page with that many is slow to render.
const COMMENT_LIMIT: usize = 131_072;

pub struct GitLab {
    web: Url,
    api: Rest,
    graphql: Rest,
    token: SecretString,
    verifier: Verifier,
    webhook_secret: SecretString,
    pipelines: PipelineCache,
    identity: OnceCell<User>,
}

impl GitLab {
    pub fn new(config: &ForgeConfig, token: &SecretString) -> Result<Self> {
        let root = Rest::new(config.url.as_str(), "per_page", Arc::new(Bearer::new(http_client()?, token)?));
        Ok(Self {
            web: config.url.clone(),
            api: root.at("/api/v4"),
            graphql: root.at("/api/graphql"),
            token: token.clone(),
            verifier: Verifier::new(&config.webhook_secret)?,
            webhook_secret: config.webhook_secret.clone(),
            pipelines: PipelineCache::default(),
            identity: OnceCell::new(),
        })
    }

    /// By id, because writes to a moved project's old path fail.
    fn project(&self, id: RepoId) -> Rest {
        self.api.at(&format!("/projects/{id}"))
    }
}

#[async_trait]
impl Forge for GitLab {
    fn comment_limit(&self) -> usize {
        COMMENT_LIMIT
    }

    fn pull_ref(&self, number: PullNumber) -> String {
        format!("refs/merge-requests/{number}/head")
    }

    fn pull_sigil(&self) -> char {
        '!'
    }

    fn read_webhook(&self, headers: &HeaderMap, body: &[u8]) -> Parsed {
        self.verifier.verify(headers, body, Timestamp::now())?;
        webhook::read(headers, body)
    }

    async fn identity(&self) -> Result<User> {
        let read = || async { self.api.get::<wire::User>("/user").await.map(User::from) };
        self.identity.get_or_try_init(read).await.cloned()
    }

    async fn repo(&self, id: RepoId, _last_path: &str) -> Result<Repo> {
        self.project(id).get::<wire::Project>("").await.map(Into::into)
    }

    async fn repo_by_path(&self, path: &str) -> Result<Repo> {
        let path = format!("/projects/{}", encode(path));
        self.api.get::<wire::Project>(&path).await.map(Into::into)
    }

    async fn git_remote(&self, repo: &Repo) -> Result<GitRemote> {
        Ok(GitRemote::new(&self.web, repo, "oauth2", self.token.clone()))
    }

    async fn pull(&self, repo: &Repo, number: PullNumber) -> Result<Pull> {
        let request = merge_request(&self.project(repo.id), number).await?;
        self.pipelines.insert((repo.id, number), request.own_pipeline().cloned());
        request.into_pull()
    }

    async fn pulls(&self, repo: &Repo, filter: PullFilter) -> Result<Vec<Pull>> {
        let filter = match filter {
            PullFilter::Open => "state=opened".to_owned(),
            PullFilter::UpdatedSince(since) => format!("state=all&updated_after={since:.3}"),
        };
        let path = format!("/merge_requests?{filter}");
        let requests: Vec<wire::MergeRequest> = self.project(repo.id).list(&path).await?;
        // One that has no commit yet must not hide the others.
        let pulls = requests.into_iter().map(wire::MergeRequest::into_pull);
        Ok(pulls.filter_map(Result::ok).collect())
    }

    async fn new_pipelines(&self, repo: &Repo, since: Timestamp) -> Result<Vec<About>> {
        pipelines::started_since(&self.project(repo.id), since).await
    }

    async fn can_write(&self, repo: &Repo, user: &User) -> Result<bool> {
        let member = members::find(&self.project(repo.id), user).await?;
        Ok(member.is_some_and(|member| member.can_write()))
    }

    async fn is_protected(&self, repo: &Repo, branch: &str) -> Result<bool> {
        let path = format!("/repository/branches/{}", encode(branch));
        self.project(repo.id).get_field(&path, "protected").await
    }

    async fn can_read(&self, path: &str, user: &User) -> Result<bool> {
        members::can_read(&self.api, path, user).await
    }

    async fn is_member(&self, _repo: &Repo, group: &str, user: &User) -> Result<bool> {
        members::is_in_group(&self.api, group, user).await
    }

    async fn labeller(&self, repo: &Repo, number: PullNumber, label: &str) -> Result<Option<User>> {
        let path = format!("/merge_requests/{number}/resource_label_events");
        Ok(wire::LabelEvent::labeller(self.project(repo.id).list(&path).await?, label))
    }

    async fn checks(&self, repo: &Repo, pull: &Pull) -> Result<BTreeMap<String, CheckState>> {
        checks::by_name(&self.project(repo.id), pull).await
    }

    async fn merge(&self, repo: &Repo, pull: &Pull, request: &MergeRequest) -> Result<Merge> {
        merging::merge(self, repo, pull, request).await
    }

    async fn mergeability(&self, repo: &Repo, pull: &Pull, own: &[&str]) -> Result<Mergeability> {
        reviews::mergeability(&self.project(repo.id), pull.number, own).await
    }

    async fn set_status(&self, repo: &Repo, pull: &Pull, commit: &Sha, status: &Status) -> Result<()> {
        let cached = self.pipelines.get((repo.id, pull.number));
        statuses::set(&self.project(repo.id), &mut *cached.lock().await, pull, commit, status).await
    }

    async fn own_issues(&self, repo: &Repo) -> Result<Vec<Issue>> {
        let me = self.identity().await?.id;
        let path = format!("/issues?state=opened&author_id={me}");
        let issues: Vec<wire::Issue> = self.project(repo.id).list(&path).await?;
        Ok(issues.into_iter().map(Into::into).collect())
    }

    async fn show_deployment(&self, repo: &Repo, deployment: &Deployment) -> Result<()> {
        environments::show(&self.project(repo.id), deployment).await
    }

    async fn webhooks(&self, repo: &Repo) -> Result<Vec<Webhook>> {
        setup::webhooks(&self.project(repo.id), &self.webhook_secret).await
    }

    async fn ensure_webhook(&self, repo: &Repo, url: &str) -> Result<()> {
        setup::ensure_webhook(&self.project(repo.id), url, &self.webhook_secret).await
    }

    async fn lacks(&self, repo: &Repo) -> Result<Vec<Lack>> {
        let (bot, remote) = (self.identity().await?, self.git_remote(repo).await?);
        setup::lacks(&self.api, &self.project(repo.id), &remote, &bot).await
    }

    async fn concerns(&self) -> Result<Vec<Concern>> {
        setup::concerns(&self.api, &self.webhook_secret).await
    }
}

#[async_trait]
impl Merger for GitLab {
    async fn try_merge(&self, repo: &Repo, pull: &Pull, request: &MergeRequest) -> Result<Merge> {
        merge::attempt(&self.project(repo.id), pull.number, request).await
    }

    async fn tip(&self, repo: &Repo, branch: &str) -> Result<Sha> {
        self.project(repo.id).get_field(&format!("/repository/branches/{}", encode(branch)), "commit.id").await
    }

    async fn delete_branch(&self, repo: &Repo, branch: &str) -> Result<()> {
        self.project(repo.id).delete(&format!("/repository/branches/{}", encode(branch))).await
    }
}

#[async_trait]
impl TrialPulls for GitLab {
    async fn open_pull(&self, repo: &Repo, head: &str, base: &str, title: &str) -> Result<(PullNumber, String)> {
        let request = json!({ "source_branch": head, "target_branch": base, "title": title });
        let reply = self.project(repo.id).post("/merge_requests", request).await?;
        Ok((reply.field("iid")?, reply.field("web_url")?))
    }

    async fn close_pull(&self, repo: &Repo, number: PullNumber) -> Result<()> {
        let (path, edit) = (format!("/merge_requests/{number}"), json!({ "state_event": "close" }));
        self.project(repo.id).write(Method::PUT, &path, edit).await?.check()
    }

    async fn has_passed(&self, repo: &Repo, commit: &Sha, context: &str) -> Result<bool> {
        Ok(jobs(&self.project(repo.id), commit)
            .await?
            .iter()
            .any(|job| job.name == context && job.lets_pipeline_pass()))
    }
}

async fn merge_request(project: &Rest, number: PullNumber) -> Result<wire::MergeRequest> {
    project.get(&format!("/merge_requests/{number}")).await
}

/// A commit's statuses and CI jobs, in all its pipelines.
async fn jobs(project: &Rest, commit: &Sha) -> Result<Vec<wire::Job>> {
    project.list(&format!("/repository/commits/{commit}/statuses")).await
}
