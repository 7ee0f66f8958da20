//! The store and the loops: replicas on PostgreSQL, outages, backups, upgrades and collection.

mod backups;
mod collection;
mod migrate;
mod outages;
mod queues;
mod replicas;
mod silence;
mod upgrades;

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use tokio::sync::watch;

use crate::hosts::{Delivery, Files, Kind, REPO_ID, loopback_client, serve, until};
use crate::world::{Cloud, Postgres, Pull, Service, Settings, World};

const PREVIEW: (&str, &str) = ("furrow.yaml", "projects: [{dir: app, ephemeral: true, approve_teardown: auto}]");
const ONE_RESOURCE: &str = "resource \"terraform_data\" \"a\" {}\n";
const NOTHING: [&str; 0] = [];

/// Of `count` replicas, only the first is left running, so that a test knows which has a run.
async fn one_of(count: usize, server: Arc<Postgres>, files: Files<'_>) -> World {
    let world = World::start_replicas(server, count, Kind::GitHub, files, Settings::default()).await;
    for other in &world.replicas()[1..] {
        stop(other).await;
    }
    world
}

async fn stop(service: &Service) {
    service.terminate();
    until("it stops", async || service.has_ended().then_some(())).await;
}

/// Opens a pull request on `prod`, and returns while the engine is in the middle of applying it.
async fn applying<'a>(world: &'a World, cloud: &Cloud) -> Pull<'a> {
    let pull = world.open("slow", &[("prod/main.tf", &(cloud.resource("web") + &cloud.backend("prod")))]).await;
    cloud.hold(true);
    pull.say(&format!("furrow apply {}", pull.new_id().await)).await;
    cloud.sees("create/default/web").await;
    pull
}

async fn has_row(service: &Service, query: &str) -> String {
    until(query, async || service.rows(query).await.pop()).await
}

async fn logs(service: &Service, text: &str) {
    until(&format!("furrow logs {text:?}"), async || service.log().contains(text).then_some(())).await;
}

/// What a command that must fail prints.
async fn refusal(service: &Service, args: &[&str]) -> String {
    let output = service.cli(args).await;
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// The status with which the first replica answers a GitHub webhook about a pull request.
async fn announce(world: &World, pull: u64) -> u16 {
    let body = serde_json::json!({
        "action": "synchronize", "pull_request": { "number": pull }, "repository": { "id": REPO_ID, "full_name": world.host.repo_path() }
    });
    let headers = world.host.signed_delivery(Delivery::Pull, body.to_string().as_bytes());
    let request = loopback_client().post(format!("{}/webhooks/forge", world.service.url())).headers(headers);
    request.body(body.to_string()).send().await.unwrap().status().as_u16()
}

/// A remote state that plans read, so that a test sees them begin and can hold them there.
struct Turnstile {
    url: String,
    seen: Arc<Mutex<Vec<String>>>,
    held: watch::Sender<bool>,
}

impl Turnstile {
    async fn held() -> Self {
        let (seen, held) = (Arc::new(Mutex::new(Vec::new())), watch::Sender::new(true));
        let (log, gate) = (seen.clone(), held.clone());
        let read = async move |Path(name): Path<String>| {
            log.lock().unwrap().push(name);
            gate.subscribe().wait_for(|held| !held).await.unwrap();
            r#"{"version": 4, "terraform_version": "1.5.0", "serial": 1, "lineage": "l", "outputs": {}, "resources": []}"#
        };
        Self { url: serve(Router::new().route("/{name}", get(read))).await, seen, held }
    }

    fn root(&self, name: &str) -> String {
        let address = format!("{}/{name}", self.url);
        format!(
            "data \"terraform_remote_state\" \"a\" {{\n backend = \"http\"\n config = {{ address = \"{address}\" }}\n}}\n\
             {ONE_RESOURCE}"
        )
    }

    async fn has_stopped(&self, plans: usize) {
        until(&format!("{plans} plans have begun"), async || (self.seen.lock().unwrap().len() >= plans).then_some(()))
            .await;
    }

    fn open(&self) {
        self.held.send_replace(false);
    }
}
