//! What pipelines build on: outgoing webhooks.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::any;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use sha2::Sha256;

use super::schema::holds;
use super::{ADMIN, THING, TOKEN, api, word};
use crate::hosts::{Kind, serve, until};
use crate::world::{Settings, World, has, lacks};

const KEY: &[u8] = b"the key of the outgoing webhooks";
const PREVIEW: &str = "{dir: preview, ephemeral: true, approve: auto}";

/// Takes webhooks at `/good`, sends them there from `/moved`, and never answers at `/dead`.
#[derive(Clone, Default)]
struct Receivers(Arc<Mutex<Vec<(String, HeaderMap, String)>>>);

impl Receivers {
    async fn start(self) -> String {
        let receive = async move |Path(name): Path<String>, headers: HeaderMap, body: String| {
            self.0.lock().unwrap().push((name.clone(), headers, body));
            let status = match name.as_str() {
                "moved" => StatusCode::TEMPORARY_REDIRECT,
                "good" => StatusCode::NO_CONTENT,
                _ => std::future::pending().await,
            };
            (status, [("location", "/good")])
        };
        serve(Router::new().route("/{name}", any(receive))).await
    }

    /// Waits for so many, and checks their signatures.
    async fn got(&self, name: &str, count: usize) -> Vec<Value> {
        let own = || self.0.lock().unwrap().iter().filter(|got| got.0 == name).cloned().collect::<Vec<_>>();
        let all = until(&format!("{name} gets {count}"), async || Some(own()).filter(|all| all.len() >= count)).await;
        let verified = all.iter().map(|(_, headers, body)| {
            let [id, at, signature] =
                ["id", "timestamp", "signature"].map(|name| headers[format!("webhook-{name}")].to_str().unwrap());
            let mac = Hmac::<Sha256>::new_from_slice(KEY).unwrap().chain_update(format!("{id}.{at}.{body}"));
            assert_eq!(signature, format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes())));
            let event: Value = serde_json::from_str(body).unwrap();
            assert_eq!(id, format!("evt_{}", word(&event["run"], "id")));
            let ended: jiff::Timestamp = word(&event, "timestamp").parse().unwrap();
            assert!((ended.as_second()..=jiff::Timestamp::now().as_second()).contains(&at.parse().unwrap()));
            event
        });
        verified.collect()
    }
}

#[tokio::test]
async fn receivers_hear_of_plans_applies_teardowns_and_drift_whatever_the_others_do() {
    let receivers = Receivers::default();
    let url = receivers.clone().start().await;
    let table = |name: &str, url: &str, more: &str| {
        format!("[[webhook]]\nname = \"{name}\"\nurl = {url}\nsecret = {{ env = \"SIGNING\" }}\n{more}\n")
    };
    let repo = [
        "drift_interval = \"1h\"\n".to_owned(),
        table("dead", &format!("\"{url}/dead\""), ""),
        table("moved", "{ env = \"MOVED\" }", "events = [\" Apply\"]"),
        table("good", &format!("\"{url}/good\""), ""),
    ];
    let (secret, moved) = (format!("whsec_{}", BASE64_STANDARD.encode(KEY)), format!("{url}/moved?token=CANARY-url"));
    let settings =
        Settings { repo: &repo.concat(), env: &[("ADMIN", TOKEN), ("SIGNING", &secret), ("MOVED", &moved)], ..ADMIN };
    let projects = format!("projects: [{PREVIEW}, {{dir: drifted}}, {{dir: steady}}]");
    let files = [("furrow.yaml", projects.as_str()), ("drifted/main.tf", THING), ("steady/main.tf", "")];
    let world = World::start_with(Kind::GitHub, &files, settings).await;
    let outputs =
        "output \"name\" {\n value = \"web\"\n}\noutput \"key\" {\n value = \"CANARY-key\"\n sensitive = true\n}\n";
    let pull = world.open("a", &[("preview/main.tf", &format!("{THING}{outputs}"))]).await;
    pull.report_says("was applied automatically").await;
    pull.close().await;
    pull.report_says("verified to be empty").await;
    world.at_rest().await;

    let (events, description) = (receivers.got("good", 6).await, api(&world.service, "/openapi.json").await);
    let told = |event: &Value| {
        let run = ["kind", "project", "status"].map(|key| word(&event["run"], key));
        format!("{}: {}", word(event, "type"), run.join(" "))
    };
    let (drift, others): (Vec<_>, Vec<_>) = events.iter().map(told).partition(|line| line.starts_with("drift"));
    assert_eq!(drift, ["drift: plan drifted succeeded"]);
    let story = ["plan: plan", "apply: apply", "plan: plan", "teardown: destroy", "teardown: cleanup"];
    assert_eq!(others, story.map(|start| format!("{start} preview succeeded")));
    let schema = &description["webhooks"]["event"]["post"]["requestBody"]["content"]["application/json"]["schema"];
    events.iter().for_each(|event| holds(&description, schema, event));

    // What was not taken outlives the process, and is given up only after a day.
    let tries = receivers.got("moved", 2).await;
    assert!(tries.iter().all(|event| event["type"] == "apply" && event["run"] == tries[0]["run"]));
    has(&tries[0]["outputs"].to_string(), &["\"value\":\"web\"", "\"sensitive\":true"]);
    world.service.kill();
    world.service.execute("UPDATE deliveries SET created_at = 0, due_at = (SELECT now FROM clock)").await;
    world.restart().await;
    until("it is given up", async || world.service.log().contains("dropped after a day").then_some(())).await;
    let left = async || world.service.rows("SELECT DISTINCT receiver FROM deliveries").await;
    until("only the dead one's are left", async || (left().await == ["dead"]).then_some(())).await;
    has(&world.service.log(), &["no redirect is followed"]);
    lacks(&format!("{events:?}{}", world.service.log()), &["CANARY"]);

    for (good, bad, remedy) in [("\"moved\"", "\"good\"", "rename one"), (" Apply", "aply", "did you mean `apply`?")] {
        let before = std::fs::read_to_string(world.service.config_file()).unwrap();
        world.service.reconfigure(good, bad);
        has(&String::from_utf8_lossy(&world.cli(&["envs"]).await.stderr), &["furrow.toml, line", remedy]);
        std::fs::write(world.service.config_file(), before).unwrap();
    }
}
