//! A fresh private repository, in an organisation of its own, on the shared Gitea.

mod acts;
mod server;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::routing::post;
use http::{HeaderMap, StatusCode, header};
use serde_json::{Value, json};

pub use self::server::PASSWORD;
use self::server::{OWNER, Server};
use super::relay::{Relay, loopback_client, serve};
use super::site::Place;
use super::{BOT, WEBHOOK_SECRET, until};

pub struct GiteaRepo {
    server: &'static Server,
    client: reqwest::Client,
    org: String,
    name: Mutex<String>,
    relay: Relay,
    hook_url: String,
    announces_statuses: AtomicBool,
    /// The deliveries that were lost or doubled, until an act has waited for them.
    delivered: Arc<Mutex<Vec<Value>>>,
}

impl GiteaRepo {
    pub async fn create(relay: Relay) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(1);
        let delivered = Arc::default();
        let repo = Self {
            server: Server::shared().await,
            client: loopback_client(),
            org: format!("acme{}", COUNT.fetch_add(1, Ordering::Relaxed)),
            name: Mutex::new("infra".to_owned()),
            hook_url: serve(receiver(relay.clone(), Arc::clone(&delivered))).await,
            announces_statuses: AtomicBool::new(false),
            relay,
            delivered,
        };

        repo.admin("POST /orgs", json!({ "username": repo.org })).await;
        repo.create_repository("infra", &[(BOT, "write"), ("dev", "write"), ("lead", "write"), ("reader", "read")])
            .await;
        repo
    }

    async fn create_repository(&self, name: &str, rights: &[(&str, &str)]) {
        let settings = json!({ "name": name, "default_branch": "main", "private": true });
        self.admin("POST /orgs/{org}/repos", settings).await;
        for (user, right) in rights {
            let call = format!("PUT /repos/{{org}}/{name}/collaborators/{user}");
            self.admin(&call, json!({ "permission": right })).await;
        }
    }

    pub async fn start_webhooks(&self) {
        self.add_webhook(&["push", "delete", "pull_request", "issue_comment"]).await;
    }

    async fn add_webhook(&self, events: &[&str]) {
        let hook = json!({
            "type": "gitea",
            "active": true,
            "events": events,
            "config": { "url": self.hook_url, "content_type": "json", "secret": WEBHOOK_SECRET },
        });
        self.admin("POST {repo}/hooks", hook).await;
    }

    pub async fn bot_token_with(&self, scopes: &[&str]) -> String {
        server::create_token(&self.client, &self.server.url, BOT, &self.org, scopes).await
    }

    /// Calls the API as the site's administrator. `call` is a method and a path, in which `{org}`
    /// is the organisation's name, and `{repo}` and `{fork}` are the repositories' API paths.
    pub async fn admin(&self, call: &str, body: Value) -> Value {
        self.call(OWNER, call, body).await
    }

    /// Puts a file into the fork's Git LFS alone, and lets the bot read the fork.
    pub async fn upload_to_fork(&self, oid: &str, content: &'static str) {
        let url =
            format!("{}/{}.git/info/lfs/objects/{oid}/{}", self.server.url, self.path(Place::Fork), content.len());
        let upload = self.client.put(url).basic_auth("reader", Some(self.server.token("reader"))).body(content);
        upload.send().await.unwrap().error_for_status().unwrap();
        self.admin(&format!("PUT {{fork}}/collaborators/{BOT}"), json!({ "permission": "read" })).await;
    }

    async fn call(&self, user: &str, call: &str, body: Value) -> Value {
        let (status, reply) = self.try_call(user, call, body).await;
        assert!(status.is_success(), "{call} by {user}: {status} {reply}");
        reply
    }

    async fn try_call(&self, user: &str, call: &str, body: Value) -> (StatusCode, Value) {
        let (method, path) = call.split_once(' ').unwrap();
        let path = path
            .replace("{org}", &self.org)
            .replace("{repo}", &format!("/repos/{}", self.path(Place::Origin)))
            .replace("{fork}", &format!("/repos/{}", self.path(Place::Fork)));
        let url = format!("{}/api/v1{path}", self.server.url);
        let mut request = self.client.request(method.parse().unwrap(), url);
        if !body.is_null() {
            request = request.json(&body);
        }
        let reply = request.bearer_auth(self.server.token(user)).send().await;
        let reply = reply.unwrap();
        (reply.status(), reply.json().await.unwrap_or_default())
    }

    async fn get(&self, path: &str) -> Value {
        self.admin(&format!("GET {path}"), Value::Null).await
    }

    async fn find(&self, path: &str) -> Option<Value> {
        let call = format!("GET {path}");
        let (status, reply) = self.try_call(OWNER, &call, Value::Null).await;
        status.is_success().then_some(reply)
    }

    /// Every item of a paged list, found at the JSON pointer `items`. `path` has a query.
    async fn list(&self, path: &str, items: &str) -> Vec<Value> {
        let mut all = Vec::new();
        for page in 1.. {
            let reply = self.get(&format!("{path}&page={page}")).await;
            match reply.pointer(items).and_then(Value::as_array) {
                Some(more) if !more.is_empty() => all.extend_from_slice(more),
                _ => break,
            }
        }
        all
    }

    fn path(&self, place: Place) -> String {
        match place {
            Place::Origin => format!("{}/{}", self.org, self.name.lock().unwrap()),
            Place::Fork => format!("reader/{}-infra", self.org),
        }
    }

    /// Gitea delivers a while after the act. When deliveries are being lost or doubled, an act
    /// waits for its own, so that a change of that setting right afterwards does not apply to it.
    async fn await_delivery(&self, fields: &[(&str, Value)]) {
        if self.relay.is_faithful() {
            return;
        }
        let matches = |body: &Value| {
            let mut fields = fields.iter();
            fields.all(|(pointer, value)| body.pointer(pointer) == Some(value))
        };
        until(&format!("Gitea delivers {fields:?}"), async || {
            let mut delivered = self.delivered.lock().unwrap();
            let index = delivered.iter().position(matches)?;
            Some(delivered.remove(index))
        })
        .await;
    }

    async fn await_pull_delivery(&self, pull: u64, action: &str) {
        let fields = [("/pull_request/number", json!(pull)), ("/action", json!(action))];
        self.await_delivery(&fields).await;
    }
}

fn receiver(relay: Relay, delivered: Arc<Mutex<Vec<Value>>>) -> Router {
    let receive = async move |mut headers: HeaderMap, body: Bytes| {
        headers.remove(header::HOST);
        let faithful = relay.is_faithful();
        relay.send(&headers, &body);
        if !faithful {
            let body = serde_json::from_slice(&body).unwrap();
            delivered.lock().unwrap().push(body);
        }
    };
    Router::new().route("/", post(receive))
}
