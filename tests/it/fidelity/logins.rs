//! A provider that logs in with a token from a data source, as the usual Kubernetes root does.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{any, get};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use crate::hosts::{Kind, serve};
use crate::runs::{Scratch, on_path};
use crate::world::{Settings, World, has};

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

/// The provider sends its token only over TLS. Returns the URL.
async fn behind_tls(scratch: &Scratch, url: &str) -> String {
    let (certificate, key) = (scratch.path("certificate.pem"), scratch.path("key.pem"));
    let mut openssl = std::process::Command::new("openssl");
    openssl.args("req -x509 -newkey rsa:2048 -nodes -subj /CN=cluster".split(' '));
    assert!(openssl.args(["-out", &certificate, "-keyout", &key]).output().unwrap().status.success());
    let (chain, key) = (vec![PemObject::from_pem_file(certificate).unwrap()], PemObject::from_pem_file(key).unwrap());
    let acceptor = TlsAcceptor::from(Arc::new(
        ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .unwrap(),
    ));
    let (listener, plain) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), url.replace("http://", ""));
    let url = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (client, server) = (acceptor.accept(client), TcpStream::connect(plain.clone()));
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client.await?, &mut server.await?).await });
        }
    });
    url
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
    let host = behind_tls(&scratch, &url).await;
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
