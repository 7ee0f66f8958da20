//! A provider that logs in with a token from a data source, as the usual Kubernetes root does.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{any, get};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::hosts::{Kind, serve};
use crate::runs::{Scratch, on_path};
use crate::world::{Settings, World, behind_tls, has};

/// A cluster, and the cloud API that hands out its tokens. Only the newest token of `deployer` may write.
#[derive(Default)]
struct Cluster {
    tokens_issued: usize,
    label: &'static str,
    namespace: Option<Value>,
}

type Shared = Arc<Mutex<Cluster>>;

/// It answers as a state, so that the built-in data source can stand in for a cloud provider's.
async fn login(State(cluster): State<Shared>, headers: HeaderMap) -> Json<Value> {
    let mut cluster = cluster.lock().unwrap();
    let login = BASE64_STANDARD.decode(&headers["authorization"].to_str().unwrap()["Basic ".len()..]).unwrap();
    cluster.tokens_issued += 1;
    let token = format!("{}-{}", String::from_utf8(login).unwrap().split(':').next().unwrap(), cluster.tokens_issued);
    let output = |value: &str| json!({ "value": value, "type": "string" });
    let outputs = json!({ "token": output(&token), "label": output(cluster.label) });
    Json(json!({ "version": 4, "serial": 1, "lineage": "cloud", "outputs": outputs, "resources": [] }))
}

async fn namespaces(State(cluster): State<Shared>, headers: HeaderMap, body: Bytes) -> Result<Json<Value>, StatusCode> {
    let mut cluster = cluster.lock().unwrap();
    if !body.is_empty() {
        if headers["authorization"] != format!("Bearer deployer-{}", cluster.tokens_issued) {
            return Err(StatusCode::FORBIDDEN);
        }
        cluster.namespace =
            Some(json!({ "kind": "Namespace", "apiVersion": "v1", "metadata": { "name": cluster.label } }));
    }
    cluster.namespace.clone().map(Json).ok_or(StatusCode::NOT_FOUND)
}

#[tokio::test]
async fn the_apply_logs_in_afresh_as_itself_and_only_for_the_approved_changes() {
    let cluster = Arc::new(Mutex::new(Cluster { label: "blue", ..Cluster::default() }));
    let routes = Router::new().route("/login", get(login)).route("/api/v1/{*rest}", any(namespaces));
    let url = serve(routes.with_state(cluster.clone())).await;

    let (scratch, machine) = (Scratch::new(), if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" });
    let package = format!("mirror/example.com/demo/kubernetes/1.0.0/linux_{machine}/terraform-provider-kubernetes");
    std::fs::copy(on_path("terraform-provider-kubernetes"), scratch.write(&package, "")).unwrap();
    let mirror =
        format!("provider_installation {{\n filesystem_mirror {{\n  path = {:?}\n }}\n}}\n", scratch.path("mirror"));
    let repo = format!(
        "[[repo.credentials]]\napply_env = {{ TF_HTTP_USERNAME = \"deployer\" }}\n\
         env = {{ TF_CLI_CONFIG_FILE = {:?}, TF_HTTP_USERNAME = \"planner\", TF_HTTP_PASSWORD = \"fake\" }}",
        scratch.write("engine.tfrc", &mirror)
    );
    // The provider sends its token only over TLS.
    let host = behind_tls(&url, &scratch.path("ca.pem")).await;
    let main = format!(
        r#"terraform {{
          required_providers {{ kubernetes = {{ source = "example.com/demo/kubernetes" }} }}
        }}
        data "terraform_remote_state" "cluster" {{
          backend = "http"
          config  = {{ address = "{url}/login" }}
        }}
        locals {{ cluster = data.terraform_remote_state.cluster.outputs }}
        provider "kubernetes" {{
          host     = "{host}"
          insecure = true
          token    = local.cluster.token
        }}
        resource "kubernetes_namespace_v1" "app" {{
          metadata {{ name = local.cluster.label }}
        }}
        "#
    );
    let world = World::start_on_sqlite(Kind::GitHub, &[], Settings { repo: &repo, ..Settings::default() }).await;
    let pull = world.open("a", &[("app/main.tf", &main)]).await;
    has(&pull.planned().await, &["\"blue\"", "reads the data sources again"]);

    cluster.lock().unwrap().label = "green";
    has(&pull.ask(&format!("furrow apply {}", pull.new_id().await)).await, &["the plan has other changes"]);
    assert_eq!(cluster.lock().unwrap().namespace, None);

    pull.report_says("\"green\"").await;
    pull.apply().await;
    assert!(cluster.lock().unwrap().namespace.is_some());
}
