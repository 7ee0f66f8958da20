//! A loopback git proxy, so that a run can fetch private modules from its own forge without seeing the token.
//!
//! It forwards git's two fetch requests with the bot's token, for the repositories that `access` allows. For any other
//! it redirects git to the forge without a token, so a public repository still works. A Git LFS file is downloaded
//! here and passed on, since the forge's answer to a request for one can hold the token.

mod access;
mod address;
mod in_use;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use axum::serve::Listener;
use http::{HeaderMap, Method, StatusCode, Uri};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use secrecy::ExposeSecret;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::{Mutex, OnceCell, oneshot};
use tokio::task::JoinSet;

use super::Runs;
use crate::config::{ForgeConfig, RepoConfig};
use crate::forge::{self, Forge};
use crate::model::{Repo, Run};
use crate::runner::lfs_client::{self, Pointer};
use crate::runner::{ModuleProxy, RunSpec, TOKEN_HEADER, WITH_PORT};
use crate::runtime::random_seed;
use crate::store::KnownRepo;
use access::Refusal;
use address::is_repo_path;

const ADVERTISE: &str = "/info/refs?service=git-upload-pack";
const UPLOAD: &str = "/git-upload-pack";
/// Followed by `OID/SIZE`.
const LFS_OBJECT: &str = "/info/lfs/objects/";
const FORWARDED_HEADERS: [&str; 4] = ["accept", "content-type", "content-encoding", "git-protocol"];
const MOST_CONNECTIONS: usize = 16;
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

struct Proxy {
    forge: ForgeConfig,
    rules: RepoConfig,
    own: KnownRepo,
    run: Run,
    runs: Runs,
    token: String,
    refusals: Arc<parking_lot::Mutex<Vec<String>>>,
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

/// `None` if the server file does not cover the run's repository.
pub async fn open(runs: &Runs, run: &Run, spec: &RunSpec) -> Result<Option<ModuleProxy>> {
    let forge = runs.config.forge(&run.subject.repo.forge);
    let (Some(forge), Some(rules)) = (forge, spec.repo_config(&runs.config)) else { return Ok(None) };
    let refusals = Arc::<parking_lot::Mutex<_>>::default();
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (address, token, (open, closed)) = (listener.local_addr()?, random_seed()?.0, oneshot::channel());
    let proxy = Proxy {
        forge: forge.clone(),
        rules: rules.clone(),
        own: runs.store.repo(&run.subject.repo).await?,
        run: run.clone(),
        runs: runs.clone(),
        token: token.clone(),
        refusals: refusals.clone(),
        connection: OnceCell::new(),
        verdicts: Mutex::default(),
    };
    let router = Router::new().fallback(answer).with_state(Arc::new(proxy));
    tokio::spawn(async {
        tokio::select! { () = serve(listener, router) => {}, _ = closed => {} }
    });
    let (forge, ssh_users) = (forge.url.clone(), forge::SSH_USERS);
    Ok(Some(ModuleProxy { forge, ssh_users, address, token, refusals, _open: open }))
}

/// The run's own code can connect too, so connections are limited to protect the service's file descriptors.
async fn serve(mut listener: TcpListener, router: Router) {
    let mut connections = JoinSet::new();
    loop {
        if connections.len() >= MOST_CONNECTIONS {
            connections.join_next().await;
        }
        let (stream, _) = Listener::accept(&mut listener).await;
        let service = TowerToHyperService::new(router.clone());
        connections
            .spawn(http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service));
    }
}

async fn answer(
    State(proxy): State<Arc<Proxy>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let has_token =
        headers.get(TOKEN_HEADER).is_some_and(|token| token.as_bytes().ct_eq(proxy.token.as_bytes()).into());
    let target = uri.path_and_query().map_or("", |target| target.as_str());
    if let Some((path, pointer)) = read_lfs_target(&method, target).filter(|_| has_token) {
        let failed = |error| (StatusCode::BAD_GATEWAY, format!("{error:#}")).into_response();
        return proxy.download(path, &pointer).await.unwrap_or_else(failed);
    }
    let Some((path, request)) = read_target(&method, target).filter(|_| has_token) else {
        return StatusCode::FORBIDDEN.into_response();
    };
    match proxy.forward(path, request, &headers, body).await {
        Ok(Some(response)) => response,
        Ok(None) => Redirect::temporary(&format!("{}/{path}.git{request}", proxy.web())).into_response(),
        Err(error) => {
            tracing::warn!("cannot fetch the module repository {path}: {error:#}");
            (StatusCode::BAD_GATEWAY, "furrow could not reach the forge for this module\n").into_response()
        }
    }
}

/// The repository's path, and which of the two requests it is.
fn read_target<'a>(method: &Method, target: &'a str) -> Option<(&'a str, &'static str)> {
    let request = if method == Method::GET { ADVERTISE } else { UPLOAD };
    Some((repo_path(target.strip_suffix(request)?)?, request))
}

fn read_lfs_target<'a>(method: &Method, target: &'a str) -> Option<(&'a str, Pointer)> {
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

fn streamed(reply: reqwest::Response) -> Body {
    Body::from_stream(futures_util::stream::try_unfold(reply, async |mut reply| {
        reqwest::Result::Ok(reply.chunk().await?.map(|chunk| (chunk, reply)))
    }))
}

impl Proxy {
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
    async fn forward(&self, path: &str, request: &str, headers: &HeaderMap, body: Bytes) -> Result<Option<Response>> {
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
        let passed = headers.iter().filter(|(name, _)| FORWARDED_HEADERS.contains(&name.as_str()));
        let reply = (client.request(method, format!("{}{request}", remote.url)))
            .headers(passed.map(|(name, value)| (name.clone(), value.clone())).collect())
            .basic_auth(remote.username, Some(remote.password.expose_secret()))
            .body(body)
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
