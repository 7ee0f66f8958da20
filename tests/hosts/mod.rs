//! A repository on a forge, and the people who use it: real Gitea, or a fake of GitHub or GitLab.
//!
//! Every act panics if it fails, and returns only once the forge's API shows its effect.
//! The library's tests and the binary's both include this module, so it knows nothing of furrow.

#![allow(dead_code, unused_imports, reason = "each of the two test crates uses only a part")]

mod dice;
mod fake;
mod git;
mod gitea;
mod relay;
mod signing;
mod site;
mod trouble;

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderMap;
use serde_json::json;

pub use self::dice::Dice;
use self::fake::Fake;
pub use self::fake::{Answer, App, CheckRun, Ci, Health, Membership, REPO_ID};
use self::git::Checkout;
pub use self::git::remote_refs;
use self::gitea::GiteaRepo;
pub use self::gitea::PASSWORD;
use self::relay::Relay;
pub use self::relay::{Deliveries, loopback_client, serve};
pub use self::site::Role;
use self::site::{Edit, Place, Site};
pub use self::trouble::Fault;

pub const BOT: &str = "furrow-bot";
/// As a file's content, removes that file or directory.
pub const DELETE: &str = "\0delete";
/// As a file's content, followed by a commit, makes a submodule's entry.
pub const SUBMODULE: &str = "\0submodule ";

const WEBHOOK_SECRET: &str = "hook-secret-5be01c7a";
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Paths and their contents.
pub type Files<'a> = &'a [(&'a str, &'a str)];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Gitea,
    GitHub,
    GitLab,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum On {
    Pull(u64),
    Issue(u64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Merge {
    Squash,
    Commit,
    Rebase,
}

/// The event that a hand-made delivery claims to be.
#[derive(Debug, Clone, Copy)]
pub enum Delivery {
    Pull,
    Uninteresting,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Said {
    pub id: u64,
    pub author: String,
    pub body: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SeenIssue {
    pub number: u64,
    pub title: String,
    pub body: String,
    pub open: bool,
}

/// Polls until `probe` finds something.
pub async fn until<T>(what: &str, probe: impl AsyncFnMut() -> Option<T>) -> T {
    until_within(PATIENCE, what, probe).await
}

pub async fn until_within<T>(patience: Duration, what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + patience;
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(Instant::now() < deadline, "not within {patience:?}: {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// One repository. The bot, `dev` and `lead` can write to it, `reader` can read it, and
/// `outsider` cannot.
pub struct Host {
    kind: Kind,
    site: Arc<dyn Site>,
    /// The same site again, for what only its kind can do.
    backend: Backend,
    checkout: Checkout,
    relay: Relay,
}

enum Backend {
    Gitea(Arc<GiteaRepo>),
    Fake(Arc<Fake>),
}

impl Host {
    /// The first commit on `main` holds a README and `files`.
    pub async fn start(kind: Kind, files: Files<'_>) -> Self {
        let relay = Relay::start();
        let (site, backend): (Arc<dyn Site>, _) = if kind == Kind::Gitea {
            let gitea = Arc::new(GiteaRepo::create(relay.clone()).await);
            (gitea.clone(), Backend::Gitea(gitea))
        } else {
            let fake = Arc::new(Fake::start(kind, relay.clone()).await);
            (fake.clone(), Backend::Fake(fake))
        };
        let host = Self { kind, site, backend, checkout: Checkout::new(), relay };
        let files = [&[("README.md", "infra\n")], files].concat();
        host.commit(Place::Origin, "main", &[], &files).await;
        if let Backend::Gitea(gitea) = &host.backend {
            gitea.start_webhooks().await;
        }
        host
    }

    pub fn gitea(&self) -> &GiteaRepo {
        match &self.backend {
            Backend::Gitea(gitea) => gitea,
            Backend::Fake(_) => panic!("{:?} is a fake", self.kind),
        }
    }

    pub fn fake(&self) -> &Fake {
        match &self.backend {
            Backend::Fake(fake) => fake,
            Backend::Gitea(_) => panic!("only a fake can do that"),
        }
    }

    /// Each environment by name, whether it is live, and its URL. Fakes only.
    pub fn deployments(&self) -> Vec<(String, bool, Option<String>)> {
        self.fake().environments()
    }

    /// The lines of the bot's text that GitLab took for commands.
    pub fn quick_actions(&self) -> Vec<String> {
        match self.kind {
            Kind::GitLab => self.fake().model().gitlab.quick_actions.clone(),
            _ => Vec::new(),
        }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Where the forge's web pages are.
    pub fn url(&self) -> String {
        self.site.url()
    }

    pub fn repo_path(&self) -> String {
        self.site.repo_path()
    }

    /// The server file's table for this forge.
    pub fn forge_toml(&self) -> String {
        let kind = format!("{:?}", self.kind).to_lowercase();
        format!(
            "[[forge]]\nname = \"forge\"\nkind = \"{kind}\"\nurl = \"{}\"\n\
             token = {{ env = \"FORGE_TOKEN\" }}\n\
             webhook_secret = {{ env = \"FORGE_WEBHOOK_SECRET\" }}\n",
            self.url()
        )
    }

    /// The variables that [`Self::forge_toml`] names.
    pub fn forge_env(&self) -> Vec<(String, String)> {
        vec![("FORGE_TOKEN".into(), self.bot_token()), ("FORGE_WEBHOOK_SECRET".into(), self.webhook_secret())]
    }

    /// Registers an OAuth application. Returns its id and its secret.
    pub async fn add_oauth_app(&self, redirect_uri: &str) -> [String; 2] {
        match &self.backend {
            Backend::Gitea(gitea) => {
                let app =
                    json!({ "name": self.repo_path(), "redirect_uris": [redirect_uri], "confidential_client": true });
                let app = gitea.admin("POST /user/applications/oauth2", app).await;
                ["client_id", "client_secret"].map(|key| app[key].as_str().unwrap().to_owned())
            }
            Backend::Fake(fake) => {
                redirect_uri.clone_into(&mut fake.model().oauth.redirect_uri);
                [fake::oauth::CLIENT_ID, fake::oauth::CLIENT_SECRET].map(str::to_owned)
            }
        }
    }

    pub fn bot_token(&self) -> String {
        self.site.bot_token()
    }

    pub fn token_of(&self, user: &str) -> String {
        self.site.token_of(user)
    }

    pub fn webhook_secret(&self) -> String {
        WEBHOOK_SECRET.to_owned()
    }

    pub fn deliver_to(&self, url: &str) {
        self.relay.deliver_to(url);
    }

    /// The headers with which the forge would deliver `body`.
    pub fn signed_delivery(&self, event: Delivery, body: &[u8]) -> HeaderMap {
        let name = match (self.kind, event) {
            (Kind::GitLab, Delivery::Pull) => "Merge Request Hook",
            (Kind::GitLab, Delivery::Uninteresting) => "Wiki Page Hook",
            (_, Delivery::Pull) => "pull_request",
            (_, Delivery::Uninteresting) => "release",
        };
        signing::headers(self.kind, name, body)
    }

    /// Commits on `branch`, which starts from `main` if it is new. Returns the commit.
    pub async fn push(&self, branch: &str, files: Files<'_>) -> String {
        self.commit(Place::Origin, branch, &[branch, "main"], files).await
    }

    /// The repository's URL with `dev`'s login, for a test that runs git itself.
    pub fn clone_url(&self) -> String {
        self.site.git_url(Place::Origin)
    }

    /// Waits until the forge has noticed what such a test pushed.
    pub async fn push_arrives(&self, branch: &str) {
        self.site.pushed(Place::Origin, branch, &self.describe_tip(branch, "%H").await).await;
    }

    /// Replaces `branch` with one commit on top of `main`.
    pub async fn force_push(&self, branch: &str, files: Files<'_>) -> String {
        self.commit(Place::Origin, branch, &["main"], files).await
    }

    pub async fn push_to_fork(&self, branch: &str, files: Files<'_>) -> String {
        self.site.ensure_fork().await;
        self.commit(Place::Fork, branch, &[branch, "main"], files).await
    }

    /// Opens a pull request that has no branch, by AGit. Gitea only.
    pub async fn push_for_review(&self, topic: &str, files: Files<'_>) {
        let (remote, target) = (self.site.git_url(Place::Origin), format!("refs/for/main/{topic}"));
        self.checkout.push(&remote, &target, &["main"], files).await;
    }

    /// The parent is the tip of the first of `parents` that exists.
    async fn commit(&self, place: Place, branch: &str, parents: &[&str], files: Files<'_>) -> String {
        let remote = self.site.git_url(place);
        let commit = self.checkout.push(&remote, branch, parents, files).await;
        self.site.pushed(place, branch, &commit).await;
        commit
    }

    /// Closes the branch's pull requests too.
    pub async fn delete_branch(&self, branch: &str) {
        self.site.delete_branch(branch).await;
    }

    pub async fn delete_fork(&self) {
        self.site.delete_fork().await;
    }

    pub async fn tip(&self, branch: &str) -> String {
        self.site.tip(branch).await
    }

    pub async fn has_branch(&self, branch: &str) -> bool {
        self.site.has_branch(branch).await
    }

    /// The exact content of a file at the tip of `branch`.
    pub async fn file(&self, branch: &str, path: &str) -> Option<String> {
        let object = format!("FETCH_HEAD:{path}");
        self.checkout.inspect(&self.site.git_url(Place::Origin), branch, &["cat-file", "blob", &object]).await
    }

    /// The commit at the tip of `branch`, in a format of `git log`, such as `%an %P %B`.
    pub async fn describe_tip(&self, branch: &str, format: &str) -> String {
        let log = ["log", "-1", &format!("--format=format:{format}"), "FETCH_HEAD"];
        self.checkout.inspect(&self.site.git_url(Place::Origin), branch, &log).await.unwrap()
    }

    /// Commits on `branch` with the bot's token. Returns whether the forge took the push.
    pub async fn push_as_bot(&self, branch: &str, files: Files<'_>) -> bool {
        let url = format!("{}/{}.git", self.url(), self.repo_path());
        let remote = git::with_login(&url, BOT, &self.bot_token());
        self.checkout.try_push(&remote, branch, &[branch, "main"], files).await.is_ok()
    }

    /// Opened by `dev`.
    pub async fn open_pull(&self, branch: &str, base: &str) -> u64 {
        self.site.open_pull(Place::Origin, branch, base).await
    }

    /// Opened by `reader`, into `main`.
    pub async fn open_fork_pull(&self, branch: &str, files: Files<'_>) -> u64 {
        self.push_to_fork(branch, files).await;
        self.site.open_pull(Place::Fork, branch, "main").await
    }

    pub async fn head(&self, pull: u64) -> String {
        self.site.head(pull).await
    }

    pub async fn close(&self, pull: u64) {
        self.site.edit_pull(pull, Edit::Open(false)).await;
    }

    pub async fn reopen(&self, pull: u64) {
        self.site.edit_pull(pull, Edit::Open(true)).await;
    }

    pub async fn retarget(&self, pull: u64, base: &str) {
        self.site.edit_pull(pull, Edit::Base(base)).await;
    }

    pub async fn set_draft(&self, pull: u64, draft: bool) {
        self.site.edit_pull(pull, Edit::Draft(draft)).await;
    }

    /// Squashes, and keeps the branch.
    pub async fn merge(&self, pull: u64) {
        self.merge_with(pull, Merge::Squash).await;
    }

    pub async fn merge_with(&self, pull: u64, how: Merge) {
        self.site.merge(pull, how).await;
    }

    /// How a pull request was merged and by whom, if it was.
    pub async fn merged(&self, pull: u64) -> Option<(Merge, String)> {
        self.site.merged(pull).await
    }

    /// Makes this the repository's default, and the only method that it allows. Until then it is a merge commit.
    pub async fn set_merge_method(&self, how: Merge) {
        self.site.set_merge_method(how).await;
    }

    /// Makes the label if it is new. Only the fakes let `reader` do it, as GitHub lets a triager.
    pub async fn add_label(&self, pull: u64, user: &str, label: &str) {
        self.site.set_label(pull, user, label, true).await;
    }

    pub async fn remove_label(&self, pull: u64, user: &str, label: &str) {
        self.site.set_label(pull, user, label, false).await;
    }

    pub async fn approve(&self, pull: u64, user: &str) {
        self.approve_saying(pull, user, "").await;
    }

    pub async fn approve_saying(&self, pull: u64, user: &str, body: &str) {
        self.site.review(pull, user, true, body).await;
    }

    /// Takes back `user`'s approval, if there is one.
    pub async fn request_changes(&self, pull: u64, user: &str) {
        self.site.review(pull, user, false, "Not yet.").await;
    }

    /// From now on a merge into `main` needs these statuses and this many approvals.
    pub async fn protect_main(&self, checks: &[&str], approvals: usize) {
        self.site.protect_main(checks, approvals).await;
    }

    /// From now on `dev` and `lead` may push to `branch`, and the bot may not.
    pub async fn protect_branch(&self, branch: &str) {
        self.site.protect_branch(branch).await;
    }

    /// Makes a team, or on GitLab a group, and returns its full name. On Gitea the bot joins too,
    /// since only members see the others.
    pub async fn add_team(&self, name: &str, members: &[&str]) -> String {
        self.site.add_team(name, members, true).await
    }

    /// Makes a team that the bot cannot see.
    pub async fn add_hidden_team(&self, name: &str, members: &[&str]) -> String {
        self.site.add_team(name, members, false).await
    }

    /// Makes another private repository of the same owner, which the bot and `dev` can read, with `files` on
    /// `main`. Returns its URL for git, without credentials.
    pub async fn add_repository(&self, name: &str, files: Files<'_>) -> String {
        self.add_repository_at(name, files).await;
        let path = self.repo_path();
        format!("{}/{}/{name}.git", self.url(), path.rsplit_once('/').unwrap().0)
    }

    /// The same, but returns the commit.
    pub async fn add_repository_at(&self, name: &str, files: Files<'_>) -> String {
        Checkout::new().push(&self.site.add_repository(name).await, "main", &[], files).await
    }

    /// Gives or takes a user's access to a repository that was added.
    pub async fn set_reader(&self, repository: &str, user: &str, can_read: bool) {
        self.site.set_reader(repository, user, can_read).await;
    }

    /// Lets everyone who is signed in read a repository that was added.
    pub async fn open_to_all(&self, repository: &str) {
        self.site.open_to_all(repository).await;
    }

    /// Returns the comment's id.
    pub async fn say(&self, on: On, user: &str, body: &str) -> u64 {
        self.site.say(on, user, body).await
    }

    /// Done by `lead`, whoever wrote the comment.
    pub async fn edit_comment(&self, id: u64, body: &str) {
        self.site.edit_comment(id, body).await;
    }

    pub async fn delete_comment(&self, id: u64) {
        self.site.delete_comment(id).await;
    }

    /// Oldest first.
    pub async fn comments(&self, on: On) -> Vec<Said> {
        self.site.comments(on).await
    }

    /// Whether the bot has reacted to the comment.
    pub async fn reacted(&self, id: u64) -> bool {
        self.site.reacted(id).await
    }

    /// The state (`pending`, `success`, `failure` or `abandoned`) and the description.
    pub async fn status(&self, sha: &str, context: &str) -> Option<(String, String)> {
        let (state, description) = self.site.status(sha, context).await?;
        let state = match state.as_str() {
            "running" => "pending",
            "failed" => "failure",
            "error" | "canceled" => "abandoned",
            same => same,
        };
        Some((state.to_owned(), description))
    }

    /// Where a status links to.
    pub async fn status_url(&self, sha: &str, context: &str) -> Option<String> {
        self.site.status_url(sha, context).await.filter(|url| !url.is_empty())
    }

    /// Reports as CI does: `pending`, `success` or `failure`. On GitLab it is a job in the commit's newest pipeline.
    /// From the first call on, webhooks announce statuses and checks, furrow's own included.
    pub async fn post_status(&self, sha: &str, name: &str, state: &str) {
        self.site.post_status(sha, name, state).await;
    }

    pub async fn open_issue(&self, user: &str, title: &str) -> u64 {
        self.site.open_issue(user, title).await
    }

    /// Open and closed, oldest first.
    pub async fn issues(&self) -> Vec<SeenIssue> {
        self.site.issues().await
    }
}
