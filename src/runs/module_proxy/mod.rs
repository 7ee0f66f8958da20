//! A git proxy, so that a run can fetch private modules from its own forge without seeing the token.
//!
//! It forwards git's two fetch requests with the bot's token, for the repositories that `access` allows. For any other
//! it redirects git to the forge without a token, so a public repository still works. A Git LFS file is downloaded
//! here and passed on, since the forge's answer to a request for one can hold the token.

mod access;
pub(super) mod address;
mod in_use;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::response::{IntoResponse, Redirect, Response};
use http::{Method, StatusCode};
use secrecy::ExposeSecret;
use tokio::sync::{Mutex, OnceCell};

use super::Runs;
use crate::config::{ForgeConfig, RepoConfig};
use crate::forge::{self, Forge};
use crate::model::{Repo, Run};
use crate::runner::lfs_client::{self, Pointer};
use crate::runner::{GitRequest, ModuleProxy, Refusals, WITH_PORT, streamed};
use crate::store::KnownRepo;
use access::Refusal;
use address::is_repo_path;

const ADVERTISE: &str = "/info/refs?service=git-upload-pack";
const UPLOAD: &str = "/git-upload-pack";
/// Followed by `OID/SIZE`.
const LFS_OBJECT: &str = "/info/lfs/objects/";
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Proxy {
    forge: ForgeConfig,
    rules: RepoConfig,
    own: KnownRepo,
    run: Run,
    runs: Runs,
    pub refusals: Refusals,
    /// Opened on first use, since most runs fetch nothing.
    connection: OnceCell<Connection>,
    /// Whether each repository is allowed, by its path in lower case. One fetch makes several requests.
    verdicts: Mutex<HashMap<String, bool>>,
}

struct Connection {
    forge: Arc<dyn Forge>,
    own: Repo,
    client: reqwest::Client,
    /// It follows redirects, as to an object store. The login does not go along to another host.
    lfs_client: reqwest::Client,
}

/// The repository's path, and which of the two requests it is.
pub(super) fn read_target<'a>(method: &Method, target: &'a str) -> Option<(&'a str, &'static str)> {
    let request = if method == Method::GET { ADVERTISE } else { UPLOAD };
    Some((repo_path(target.strip_suffix(request)?)?, request))
}

pub(super) fn read_lfs_target<'a>(method: &Method, target: &'a str) -> Option<(&'a str, Pointer)> {
    let (path, object) = target.split_once(LFS_OBJECT).filter(|_| method == Method::GET)?;
    let (oid, size) = object.split_once('/')?;
    repo_path(path).zip(Pointer::new(oid, size))
}

fn repo_path(path: &str) -> Option<&str> {
    let path = match path.strip_prefix(WITH_PORT) {
        Some(rest) => rest.split_once('/')?.1,
        None => path,
    };
    let path = path.trim_matches('/');
    Some(path.strip_suffix(".git").unwrap_or(path)).filter(|path| is_repo_path(path))
}

impl Proxy {
    /// `None` if the server file does not cover the run's repository.
    pub async fn new(runs: &Runs, run: &Run) -> Result<Option<Arc<Self>>> {
        let own = runs.store.repo(&run.subject.repo).await?;
        let (forge, rules) = (runs.config.forge(&own.key.forge), runs.config.repo(&own.key.forge, &own.path));
        let Some((forge, rules)) = forge.cloned().zip(rules.cloned()) else { return Ok(None) };
        let (run, runs, (refusals, connection, verdicts)) = (run.clone(), runs.clone(), Default::default());
        Ok(Some(Arc::new(Self { forge, rules, own, run, runs, refusals, connection, verdicts })))
    }

    /// Serves a run on this machine.
    pub async fn listen(self: Arc<Self>) -> Result<ModuleProxy> {
        ModuleProxy::open(self.forge.url.clone(), self.refusals.clone(), move |request| self.clone().answer(request))
            .await
    }

    pub async fn answer(self: Arc<Self>, git: GitRequest) -> Response {
        if let Some((path, pointer)) = read_lfs_target(&git.method, &git.target) {
            let failed = |error| (StatusCode::BAD_GATEWAY, format!("{error:#}")).into_response();
            return self.download(path, &pointer).await.unwrap_or_else(failed);
        }
        let Some((path, request)) = read_target(&git.method, &git.target) else {
            return StatusCode::FORBIDDEN.into_response();
        };
        match self.forward(path, request, &git).await {
            Ok(Some(response)) => response,
            Ok(None) => Redirect::temporary(&format!("{}/{path}.git{request}", self.web())).into_response(),
            Err(error) => {
                tracing::warn!("cannot fetch the module repository {path}: {error:#}");
                (StatusCode::BAD_GATEWAY, "furrow could not reach the forge for this module\n").into_response()
            }
        }
    }

    fn web(&self) -> &str {
        self.forge.url.as_str().trim_end_matches('/')
    }

    async fn allows(&self, path: &str) -> Result<bool> {
        let (mut verdicts, key) = (self.verdicts.lock().await, path.to_lowercase());
        if let Some(is_allowed) = verdicts.get(&key) {
            return Ok(*is_allowed);
        }
        let verdict = access::check(self, &key).await?;
        verdicts.insert(key, verdict.is_ok());
        Ok(verdict.inspect_err(|refusal| self.refusals.lock().push(refusal.explain(path))).is_ok())
    }

    /// `None` if the run or the bot may not read the repository.
    async fn forward(&self, path: &str, request: &str, git: &GitRequest) -> Result<Option<Response>> {
        if !self.allows(path).await? {
            return Ok(None);
        }
        let Connection { forge, own, client, .. } = self.connection().await?;
        let hidden = || {
            self.refusals.lock().push(Refusal::HiddenFromBot.explain(path));
            Ok(None)
        };
        let remote = match forge.git_remote(&Repo { path: path.to_owned(), ..own.clone() }).await {
            Err(forge::ForgeError::NotFound(_)) => return hidden(),
            remote => remote?,
        };
        let method = if request == ADVERTISE { Method::GET } else { Method::POST };
        let reply = (client.request(method, format!("{}{request}", remote.url)))
            .headers(git.headers.clone())
            .basic_auth(remote.username, Some(remote.password.expose_secret()))
            .body(git.body.clone())
            .send()
            .await?;
        let header = |name: &str| reply.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        if reply.status().is_redirection() {
            let moved = reply.url().join(header("location"))?;
            let target = moved.as_str().strip_prefix(self.web()).filter(|rest| rest.starts_with('/'));
            // A renamed repository comes back to this proxy. Its new name must be listed too, but is the same code.
            if let Some((renamed, _)) = target.and_then(|target| read_target(&Method::GET, target))
                && self.rules.may_fetch_modules_from(&self.own.path, renamed)
            {
                self.verdicts.lock().await.insert(renamed.to_lowercase(), true);
            }
            return Ok(target.map(|target| Redirect::temporary(target).into_response()));
        }
        if matches!(reply.status().as_u16(), 401 | 403 | 404) {
            return hidden();
        }
        let response = Response::builder().header("content-type", header("content-type"));
        Ok(Some(response.body(streamed(reply.error_for_status()?))?))
    }

    /// The file of a repository that the run may not read is asked for without a login.
    async fn download(&self, path: &str, pointer: &Pointer) -> Result<Response> {
        let Connection { forge, own, lfs_client: client, .. } = self.connection().await?;
        let login = match self.allows(path).await? {
            true => Some(forge.git_remote(&Repo { path: path.to_owned(), ..own.clone() }).await?),
            false => None,
        };
        let from = async |path: &str| {
            let endpoint = lfs_client::endpoint_of(&format!("{}/{path}", self.web()));
            lfs_client::download(client, &endpoint, login.as_ref(), pointer).await
        };
        let mut reply = from(path).await;
        // Gitea copies a fork's files into the repository only at the merge.
        if let Some(number) =
            self.run.subject.topic.pull().filter(|_| reply.is_err() && path.eq_ignore_ascii_case(&own.path))
            && let Some(fork) = forge.pull(own, number).await?.fork
        {
            reply = from(&fork)
                .await
                .with_context(|| format!("the fork {fork}, which furrow's account must be able to read"));
        }
        Ok(Response::new(streamed(reply?)))
    }

    async fn connection(&self) -> Result<&Connection> {
        let connect = async || {
            let forge = forge::connect(&self.forge)?;
            let own = forge.repo(self.own.key.id, &self.own.path).await?;
            // Forges recognise git's requests by this user agent.
            let client =
                reqwest::Client::builder().user_agent("git/furrow").redirect(reqwest::redirect::Policy::none());
            let client = client.connect_timeout(IDLE_TIMEOUT).read_timeout(IDLE_TIMEOUT).build()?;
            Ok(Connection { forge, own, client, lfs_client: lfs_client::builder().build()? })
        };
        self.connection.get_or_try_init(connect).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_gits_two_reading_requests_for_a_plain_path_are_passed_on() {
        let read = |method, target| read_target(&method, target).map(|(path, _)| path);
        assert_eq!(read(Method::GET, "/acme/m.git/info/refs?service=git-upload-pack"), Some("acme/m"));
        assert_eq!(read(Method::POST, "/-port/2222/acme/team/m/git-upload-pack"), Some("acme/team/m"));
        for (method, target) in [
            (Method::GET, "/acme/m.git/info/refs?service=git-receive-pack"),
            (Method::POST, "/acme/m.git/git-receive-pack"),
            (Method::POST, "/acme/../other/m.git/git-upload-pack"),
            (Method::POST, "/acme/%2e%2e/other/m.git/git-upload-pack"),
            (Method::POST, "/acme/m/-/hooks?x=/git-upload-pack"),
            (Method::GET, "/api/v1/user"),
        ] {
            assert_eq!(read(method, target), None, "{target}");
        }
    }
}
