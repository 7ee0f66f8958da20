//! The loopback proxy through which git fetches modules and submodules on the run's own forge: its socket, and git's
//! settings.
//!
//! git gets a token for the proxy that is valid for one run, and never the bot's token.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::body::{Body, Bytes};
use axum::response::{IntoResponse, Response};
use axum::serve::Listener;
use http::{HeaderMap, Method, StatusCode, Uri};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use reqwest::Url;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::forge::SSH_USERS;
use crate::plan::Diagnostic;
use crate::runtime::random_seed;

pub const TOKEN_HEADER: &str = "x-furrow-pass";
/// An ssh address may have any port, which then comes before the repository's path.
pub const WITH_PORT: &str = "/-port/";
const REFUSALS_SHOWN: usize = 5;
const MOST_CONNECTIONS: usize = 16;
const FORWARDED_HEADERS: [&str; 4] = ["accept", "content-type", "content-encoding", "git-protocol"];

/// Why some repositories were refused. git itself only says that it needed a login.
pub type Refusals = Arc<parking_lot::Mutex<Vec<String>>>;

pub struct ModuleProxy {
    forge: Url,
    address: SocketAddr,
    pub token: String,
    pub refusals: Refusals,
    /// The proxy stops when this is dropped.
    _open: oneshot::Sender<()>,
}

/// One request from git.
pub struct GitRequest {
    pub method: Method,
    /// The path and the query.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl GitRequest {
    /// Keeps only the headers of git's protocol.
    pub fn new(method: Method, target: &str, headers: &HeaderMap, body: Bytes) -> Self {
        let passed = headers.iter().filter(|(name, _)| FORWARDED_HEADERS.contains(&name.as_str()));
        let headers = passed.map(|(name, value)| (name.clone(), value.clone())).collect();
        Self { method, target: target.to_owned(), headers, body }
    }
}

pub fn streamed(reply: reqwest::Response) -> Body {
    Body::from_stream(reply.bytes_stream())
}

/// The run's own code can connect too, so connections are limited to protect this process's file descriptors.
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

/// A public repository is fetched without a login, so a refusal matters only if a download failed.
pub(super) fn refusal(refusals: &[String], log: &str) -> Option<Diagnostic> {
    let latest = Vec::from_iter(refusals.iter().rev().take(REFUSALS_SHOWN).map(String::as_str));
    (!latest.is_empty() && (log.contains("Failed to download module") || log.contains("cannot be fetched")))
        .then(|| Diagnostic::warning("furrow did not fetch a private repository", latest.join("\n\n")))
}

impl ModuleProxy {
    /// Hands `answer` each request that has the proxy's token.
    pub async fn open<Answer: Future<Output = Response> + Send + 'static>(
        forge: Url,
        refusals: Refusals,
        answer: impl Fn(GitRequest) -> Answer + Clone + Send + Sync + 'static,
    ) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (address, token, (open, closed)) = (listener.local_addr()?, random_seed()?.0, oneshot::channel());
        let expected = token.clone();
        let router =
            Router::new().fallback(move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| async move {
                if !headers.get(TOKEN_HEADER).is_some_and(|token| token.as_bytes().ct_eq(expected.as_bytes()).into()) {
                    return StatusCode::FORBIDDEN.into_response();
                }
                answer(GitRequest::new(method, uri.path_and_query().map_or("", |it| it.as_str()), &headers, body)).await
            });
        tokio::spawn(async {
            tokio::select! { () = serve(listener, router) => {}, _ = closed => {} }
        });
        Ok(Self { forge, address, token, refusals, _open: open })
    }

    /// Environment variables for `init`. They extend any `GIT_CONFIG_*` and `no_proxy` that the operator has set.
    pub fn variables<'a>(&self, given: impl Fn(&str) -> Option<&'a str>) -> BTreeMap<String, String> {
        let has_own_ssh = ["GIT_SSH_COMMAND", "GIT_SSH", "SSH_AUTH_SOCK"].iter().any(|name| given(name).is_some());
        let settings = self.settings(!has_own_ssh);
        let first: usize = given("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0);
        let mut variables = BTreeMap::from([("GIT_CONFIG_COUNT".to_owned(), (first + settings.len()).to_string())]);
        for (index, (key, value)) in (first..).zip(settings) {
            variables.extend([(format!("GIT_CONFIG_KEY_{index}"), key), (format!("GIT_CONFIG_VALUE_{index}"), value)]);
        }
        let direct = match given("no_proxy").or(given("NO_PROXY")) {
            Some("*") => "*".to_owned(),
            Some(others) => format!("{others},{}", self.address.ip()),
            None => self.address.ip().to_string(),
        };
        variables.extend(["no_proxy", "NO_PROXY"].map(|name| (name.to_owned(), direct.clone())));
        variables
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    fn settings(&self, ssh: bool) -> Vec<(String, String)> {
        let (proxy, host) = (self.url(), self.forge.host_str().unwrap_or_default());
        let web = self.forge.as_str().split_once("://").unwrap_or_default().1.trim_end_matches('/');
        let mut routes = vec![("/", format!("https://{web}/")), ("/", format!("http://{web}/"))];
        for user in SSH_USERS.iter().filter(|_| ssh) {
            routes.push(("/", format!("{user}@{host}:")));
            routes.push(("/", format!("ssh://{user}@{host}/")));
            routes.push((WITH_PORT, format!("ssh://{user}@{host}:")));
        }
        let routes = routes.into_iter().map(|(path, written)| (format!("url.{proxy}{path}.insteadOf"), written));
        routes.chain([(format!("http.{proxy}/.extraHeader"), format!("{TOKEN_HEADER}: {}", self.token))]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_takes_every_address_of_the_forge_to_the_proxy_and_no_other() {
        let proxy = ModuleProxy {
            forge: "https://github.com".parse().unwrap(),
            address: ([127, 0, 0, 1], 7).into(),
            token: String::new(),
            refusals: Arc::default(),
            _open: oneshot::channel().0,
        };
        let resolved = |url: &str| {
            let settings =
                proxy.settings(true).into_iter().flat_map(|(key, value)| ["-c".into(), format!("{key}={value}")]);
            let mut git = std::process::Command::new("git");
            git.env("GIT_CONFIG_GLOBAL", "/dev/null").args(settings).args(["ls-remote", "--get-url", url]);
            String::from_utf8(git.output().unwrap().stdout).unwrap().trim().to_owned()
        };
        // The engines turn `github.com/acme/m` into the first.
        for url in ["https://github.com/acme/m.git", "git@github.com:acme/m.git", "ssh://git@github.com/acme/m.git"] {
            assert_eq!(resolved(url), "http://127.0.0.1:7/acme/m.git");
        }
        for url in ["https://github.com.example.com/acme/m.git", "git@github.company:acme/m.git"] {
            assert_eq!(resolved(url), url);
        }
    }
}
