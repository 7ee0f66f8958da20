//! A pretend cloud that the real engine calls, so that a test sees what was created and destroyed,
//! and in which order. It also serves an `http` backend.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{Method, StatusCode};
use axum::routing::{any, get};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::hosts::{serve, until};

#[derive(Clone)]
pub struct Cloud {
    url: String,
    inner: Arc<Mutex<Inner>>,
    held: watch::Sender<bool>,
}

#[derive(Default)]
pub struct Inner {
    /// Such as `create/default/web`, `destroy/pr-1/app` and `delete-state/app-1`.
    pub log: Vec<String>,
    /// Calls that fail, and are not logged, with what the engine's error then says.
    pub refusals: BTreeMap<String, String>,
    /// Calls that were refused.
    pub refused: Vec<String>,
    /// If set, the only call that is held.
    caught: Option<String>,
    pub states: BTreeMap<String, Bytes>,
    /// Each state that an engine has saved, with its name, oldest first.
    pub saves: Vec<(String, Bytes)>,
    pub locked: BTreeSet<String>,
    /// What the engine said of itself when it took each lock.
    pub holders: BTreeMap<String, Bytes>,
}

impl Cloud {
    pub async fn start() -> Self {
        let cloud = Self { url: String::new(), inner: Arc::default(), held: watch::Sender::new(false) };
        let routes = Router::new().route("/state/{*name}", any(state)).route("/call/{*call}", get(call));
        Self { url: serve(routes.with_state(cloud.clone())).await, ..cloud }
    }

    pub fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap()
    }

    pub fn log(&self) -> Vec<String> {
        self.lock().log.clone()
    }

    pub async fn sees(&self, call: &str) {
        until(&format!("the cloud sees {call}"), async || self.log().iter().any(|seen| seen == call).then_some(()))
            .await;
    }

    /// Waits for a call, and leaves it waiting. Those before it go through.
    pub async fn catch(&self, call: &str) {
        self.lock().caught = Some(call.to_owned());
        self.hold(true);
        self.sees(call).await;
    }

    /// Adds a resource to a state, as a colleague's own apply would.
    pub fn add_by_hand(&self, state: &str, name: &str) {
        let mut inner = self.lock();
        let mut json: Value = serde_json::from_slice(&inner.states[state]).unwrap();
        json["serial"] = (json["serial"].as_u64().unwrap() + 1).into();
        json["resources"].as_array_mut().unwrap().push(json!({
            "mode": "managed", "type": "terraform_data", "name": name,
            "provider": "provider[\"terraform.io/builtin/terraform\"]",
            "instances": [{ "schema_version": 0, "attributes": { "id": name } }],
        }));
        inner.states.insert(state.to_owned(), json.to_string().into());
    }

    /// The objects of a state, each as its name and its id.
    pub fn objects(&self, state: &str) -> BTreeMap<String, String> {
        Self::objects_in(&self.lock().states[state])
    }

    pub fn objects_in(state: &[u8]) -> BTreeMap<String, String> {
        let json: Value = serde_json::from_slice(state).unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let object = |it: &Value| (text(&it["name"]), text(&it["instances"][0]["attributes"]["id"]));
        json["resources"].as_array().into_iter().flatten().map(object).collect()
    }

    /// While held, each call is logged and then waits.
    pub fn hold(&self, held: bool) {
        self.held.send_replace(held);
    }

    pub fn refuse(&self, call: &str, why: &str) {
        self.lock().refusals.insert(call.to_owned(), why.to_owned());
    }

    pub fn allow(&self, call: &str) {
        self.lock().refusals.remove(call);
    }

    /// A resource that is logged as `create/<workspace>/<name>` and `destroy/<workspace>/<name>`.
    pub fn resource(&self, name: &str) -> String {
        self.resource_with(name, "")
    }

    pub fn resource_with(&self, name: &str, arguments: &str) -> String {
        self.resource_as(name, &format!("${{terraform.workspace}}/{name}"), arguments)
    }

    /// A resource that is logged under `label`, an HCL template.
    pub fn resource_as(&self, name: &str, label: &str, arguments: &str) -> String {
        let curl = |verb: &str| {
            format!("curl -sS --fail-with-body --noproxy 127.0.0.1 {}/call/{verb}/${{self.input}}", self.url)
        };
        format!(
            r#"resource "terraform_data" "{name}" {{
  input = "{label}"
  {arguments}
  provisioner "local-exec" {{
    command = "{}"
  }}
  provisioner "local-exec" {{
    when    = destroy
    command = "{}"
  }}
}}
"#,
            curl("create"),
            curl("destroy")
        )
    }

    pub fn state_url(&self, name: &str) -> String {
        format!("{}/state/{name}", self.url)
    }

    /// A `terraform` block that keeps the state here, with locking.
    pub fn backend(&self, name: &str) -> String {
        let url = self.state_url(name);
        let settings =
            ["address", "lock_address", "unlock_address"].map(|key| format!("    {key} = \"{url}\"\n")).concat();
        format!("terraform {{\n  backend \"http\" {{\n{settings}  }}\n}}\n")
    }
}

async fn call(State(cloud): State<Cloud>, Path(call): Path<String>) -> (StatusCode, String) {
    {
        let mut inner = cloud.lock();
        if let Some(why) = inner.refusals.get(&call).cloned() {
            inner.refused.push(call);
            return (StatusCode::CONFLICT, why);
        }
        inner.log.push(call.clone());
        if inner.caught.as_ref().is_some_and(|caught| *caught != call) {
            return (StatusCode::OK, String::new());
        }
    }
    cloud.held.subscribe().wait_for(|held| !held).await.unwrap();
    (StatusCode::OK, String::new())
}

async fn state(
    State(cloud): State<Cloud>,
    Path(name): Path<String>,
    method: Method,
    body: Bytes,
) -> (StatusCode, Bytes) {
    let mut inner = cloud.lock();
    match method.as_str() {
        "GET" => {
            return inner
                .states
                .get(&name)
                .map_or((StatusCode::NOT_FOUND, Bytes::new()), |state| (StatusCode::OK, state.clone()));
        }
        "POST" if inner.refusals.contains_key(&format!("save-state/{name}")) => {
            return (StatusCode::FORBIDDEN, Bytes::new());
        }
        "POST" => {
            inner.saves.push((name.clone(), body.clone()));
            inner.states.insert(name, body);
        }
        "DELETE" => {
            inner.states.remove(&name);
            inner.log.push(format!("delete-state/{name}"));
        }
        "LOCK" if !inner.locked.insert(name.clone()) => {
            let holder = inner.holders.get(&name).cloned();
            return (StatusCode::LOCKED, holder.unwrap_or(Bytes::from(r#"{"ID": "held-by-another"}"#)));
        }
        "LOCK" => drop(inner.holders.insert(name, body)),
        "UNLOCK" => drop(inner.locked.remove(&name)),
        _ => {}
    }
    (StatusCode::OK, Bytes::new())
}
