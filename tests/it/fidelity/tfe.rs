//! As much of the API behind the `cloud` and `remote` backends as local execution uses.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::hosts::serve;

#[derive(Clone, Default)]
pub struct Workspace {
    pub runs_remotely: bool,
    pub state: Option<Vec<u8>>,
}

#[derive(Clone, Default)]
pub struct Tfe {
    pub workspaces: Arc<Mutex<BTreeMap<String, Workspace>>>,
    /// The requests that it has no answer for, such as those of a remote run.
    pub unknown: Arc<Mutex<Vec<String>>>,
}

impl Tfe {
    /// Returns the engine's configuration, which leads the host `tfe.test` here.
    pub async fn start(&self) -> String {
        let url = serve(Router::new().fallback(answer).with_state(self.clone())).await;
        let services =
            ["tfe.v2", "tfe.v2.1", "state.v2"].map(|name| format!("\"{name}\" = \"{url}/api/v2/\"\n")).concat();
        format!(
            "host \"tfe.test\" {{\nservices = {{\n{services}}}\n}}\ncredentials \"tfe.test\" {{\ntoken = \"fake\"\n}}\n"
        )
    }

    pub fn with_states(&self) -> Vec<String> {
        self.workspaces
            .lock()
            .unwrap()
            .iter()
            .filter(|(_, it)| it.state.is_some())
            .map(|(name, _)| name.clone())
            .collect()
    }
}

/// A workspace has its name as its id. Those whose names start with `pr-` have the tag `app`.
fn shown(name: &str, workspace: &Workspace) -> Value {
    let attributes = json!({
        "name": name, "operations": workspace.runs_remotely, "terraform-version": "latest",
        "tag-names": Vec::from_iter(name.starts_with("pr-").then_some("app")),
        "execution-mode": if workspace.runs_remotely { "remote" } else { "local" },
        "permissions": { "can-queue-run": true, "can-force-delete": true },
    });
    json!({ "type": "workspaces", "id": name, "attributes": attributes })
}

async fn answer(State(tfe): State<Tfe>, method: Method, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let mut workspaces = tfe.workspaces.lock().unwrap();
    let given = serde_json::from_slice::<Value>(&body).unwrap_or_default()["data"]["attributes"].clone();
    let data = |data: Value| Json(json!({ "data": data })).into_response();
    let path: Vec<&str> = uri.path().trim_start_matches("/api/v2/").split('/').collect();
    match (method.as_str(), path.as_slice()) {
        (_, ["ping"]) => [("tfp-api-version", "2.6")].into_response(),
        (_, ["organizations", _, "entitlement-set"]) => {
            data(json!({ "type": "entitlement-sets", "id": "acme", "attributes": { "operations": true } }))
        }
        ("GET", ["organizations", _, "workspaces"]) => {
            let by_tags = uri.query().is_some_and(|query| query.contains("tag"));
            let found = workspaces.iter().filter(|(name, _)| !by_tags || name.starts_with("pr-"));
            let all = Vec::from_iter(found.map(|(name, workspace)| shown(name, workspace)));
            Json(json!({ "data": all, "meta": { "pagination": { "current-page": 1, "total-pages": 1 } } }))
                .into_response()
        }
        ("POST", ["organizations", _, "workspaces"]) => {
            let name = given["name"].as_str().unwrap();
            data(shown(name, workspaces.entry(name.to_owned()).or_default()))
        }
        ("DELETE", ["organizations", _, "workspaces", name])
        | (_, [.., "workspaces", name, "actions", "safe-delete"]) => {
            workspaces.remove(*name);
            StatusCode::NO_CONTENT.into_response()
        }
        (_, [.., "workspaces", name] | ["workspaces", name, "actions", "lock" | "unlock"]) => workspaces
            .get(*name)
            .map_or(StatusCode::NOT_FOUND.into_response(), |workspace| data(shown(name, workspace))),
        ("POST", ["workspaces", _, "state-versions"]) if given["state"].is_null() => {
            // An older server's answer, after which the engine sends the state in the request itself.
            let errors = [json!({ "status": "422", "title": "param is missing or the value is empty: state" })];
            (StatusCode::UNPROCESSABLE_ENTITY, Json(json!({ "errors": errors }))).into_response()
        }
        (_, ["workspaces", name, "current-state-version" | "state-versions"]) => {
            let workspace = workspaces.get_mut(*name).unwrap();
            workspace.state =
                given["state"].as_str().map(|it| BASE64_STANDARD.decode(it).unwrap()).or(workspace.state.take());
            let url = format!("http://{}/api/v2/download/{name}", headers["host"].to_str().unwrap());
            let version =
                json!({ "type": "state-versions", "id": name, "attributes": { "hosted-state-download-url": url } });
            workspace.state.as_ref().map_or(StatusCode::NOT_FOUND.into_response(), |_| data(version))
        }
        (_, [.., "relationships", "tags"]) => StatusCode::NO_CONTENT.into_response(),
        (_, ["download", name]) => workspaces[*name].state.clone().unwrap().into_response(),
        (_, [.., "all-vars" | "vars" | "tag-bindings" | "effective-tag-bindings"]) => {
            Json(json!({ "data": [], "meta": { "pagination": { "current-page": 1, "total-pages": 1 } } }))
                .into_response()
        }
        _ => {
            tfe.unknown.lock().unwrap().push(format!("{method} {}", uri.path()));
            StatusCode::NOT_FOUND.into_response()
        }
    }
}
