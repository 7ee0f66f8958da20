//! New settings and secrets, without a restart.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::Path;
use axum::http::HeaderMap;
use axum::routing::post;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::Method;
use sha2::Sha256;

use super::{ADMIN, THING, TOKEN, answer, get, items, request, run_at, text};
use crate::hosts::{Delivery, Kind, serve, until};
use crate::world::{Cloud, Settings, World, has, lacks};

#[tokio::test]
async fn a_reload_changes_the_rules_under_a_running_apply_and_a_bad_one_changes_nothing() {
    let (cloud, world) = (Cloud::start().await, World::start_with(Kind::GitHub, &[], ADMIN).await);
    let service = &world.service;
    let applied = world.open("a", &[("app/main.tf", &cloud.resource("web"))]).await;
    let waiting = world.open("b", &[("net/main.tf", THING)]).await;
    has(&waiting.planned().await, &["1 to create"]);
    cloud.hold(true);
    applied.say(&format!("furrow apply {}", applied.new_id().await)).await;
    cloud.sees("create/default/web").await;

    let good = std::fs::read_to_string(service.config_file()).unwrap();
    for (from, to, why) in [
        ("workers", "wrokers", "line 3: unknown key `wrokers`"),
        ("127.0.0.1:0", "127.0.0.1:1", "`listen` cannot change while furrow runs"),
        ("workers = 2", "engines = { tofu = \"bin/tofu\" }", "bin/tofu"),
        ("[[repo]]", "[[repo]]\nprojects_file = \"projects.yaml\"", "projects.yaml"),
    ] {
        service.put("furrow.toml", &good.replace("admin_token", "# admin_token").replace(from, to));
        has(&service.reload().await, &["refused, and the old settings stay", why]);
        assert_eq!(items(service, "/runs?stage=running").await.len(), 1);
    }

    // Nobody touches the other pull request, and it still follows the server's projects file.
    for name in ["first-name", "second-name"] {
        service.put("projects.yaml", &format!("projects: [{{dir: app}}, {{dir: net, name: {name}}}]"));
        has(&service.reload().await, &["reloaded the server file"]);
        waiting.report_says(name).await;
    }
    assert_eq!(answer(get(service, "/api/v1/runs").bearer_auth(TOKEN)).await.0, 401);
    let metrics = text(get(service, "/metrics")).await;
    has(&metrics, &["{file=\"server\",result=\"refused\"} 4", "{file=\"server\",result=\"applied\"} 2"]);

    cloud.hold(false);
    applied.is_told("**Applied**").await;
    assert_eq!(cloud.log(), ["create/default/web"]);
}

#[tokio::test]
async fn secrets_in_files_rotate_without_a_signal_and_a_run_keeps_its_own_hidden() {
    let (cloud, heard) = (Cloud::start().await, Arc::new(Mutex::new(Vec::new())));
    let noted = heard.clone();
    let note = async move |Path(path): Path<String>, headers: HeaderMap, body: String| {
        noted.lock().unwrap().push((path, headers, body));
    };
    let url = serve(Router::new().route("/{path}", post(note))).await;
    let repo = "[[repo.credentials]]\nenv = { CLOUD_KEY = { file = \"cloud\" } }\n\
         [[webhook]]\nname = \"ci\"\nurl = { file = \"url\" }\nsecret = { file = \"signing\" }\nevents = [\"apply\"]";
    let settings = Settings { server: "admin_token = { file = \"admin\" }", repo, env: &[] };
    let world = World::before_first_start(Kind::GitHub, &[], settings).await;
    let service = &world.service;
    service.reconfigure("env = \"FORGE_TOKEN\"", "file = \"token\"");
    service.reconfigure("env = \"FORGE_WEBHOOK_SECRET\"", "file = \"hook\"");
    for (file, secret) in [
        ("admin", "the-first-admin-token"),
        ("token", &world.host.bot_token()),
        ("hook", "the-first-webhook-secret"),
        ("cloud", "CANARY-first"),
        ("url", &format!("{url}/first")),
        ("signing", "the-first-signing-key"),
    ] {
        service.put(file, secret);
    }
    world.restart().await;

    // The very next request meets the new secret.
    let deliver = async || {
        let headers = world.host.signed_delivery(Delivery::Pull, b"{}");
        answer(request(service, Method::POST, "/webhooks/forge").headers(headers).body("{}")).await.0
    };
    let status = async |token: &str| answer(get(service, "/api/v1/runs").bearer_auth(token)).await.0;
    assert_eq!((deliver().await, status("the-first-admin-token").await), (401, 200));
    service.put("hook", &world.host.webhook_secret());
    service.put("admin", TOKEN);
    assert_eq!((deliver().await, status("the-first-admin-token").await, status(TOKEN).await), (400, 401, 200));

    // A file that is empty, unusable or gone keeps its last secret, and holds no other back.
    service.put("cloud", "\n");
    service.put("admin", "short");
    std::fs::remove_file(service.config_file().with_file_name("hook")).unwrap();
    service.put("url", &format!("{url}/second"));
    service.put("signing", "the-second-signing-key");
    assert_eq!((status("short").await, status(TOKEN).await), (401, 200));
    has(&service.log(), &["cloud is empty", "at least 16 characters", "hook stays in use: cannot read"]);

    let call = cloud.state_url("$CLOUD_KEY").replace("/state/", "/call/");
    let root = |name: &str| {
        format!(
            "resource \"terraform_data\" \"{name}\" {{\n provisioner \"local-exec\" {{\n  \
             command = \"curl -sS --noproxy 127.0.0.1 {call}; echo key=$CLOUD_KEY\"\n }}\n}}\n"
        )
    };
    let pull = world.open("a", &[("app/main.tf", &root("one"))]).await;
    cloud.hold(true);
    pull.say(&format!("furrow apply {}", pull.new_id().await)).await;
    cloud.sees("CANARY-first").await;
    let apply = run_at(service, pull.number, "running").await;
    service.put("cloud", "CANARY-second");
    service.logs("/cloud\n").await;
    assert_eq!(service.log().matches("stays in use").count(), 3);

    // Not even a process that never saw the first key shows it.
    service.put("admin", TOKEN);
    service.put("hook", &world.host.webhook_secret());
    world.restart().await;
    cloud.hold(false);
    pull.is_told("**Applied**").await;
    let log = text(get(service, &format!("/runs/{apply}/log")).bearer_auth(TOKEN)).await;
    has(&log, &["key=(sensitive value)"]);
    let (path, headers, body) = until("the receiver hears", async || heard.lock().unwrap().pop()).await;
    let [id, at, signature] =
        ["id", "timestamp", "signature"].map(|it| headers[format!("webhook-{it}")].to_str().unwrap());
    let mac =
        Hmac::<Sha256>::new_from_slice(b"the-second-signing-key").unwrap().chain_update(format!("{id}.{at}.{body}"));
    assert_eq!((&*path, &signature[3..]), ("second", &*BASE64_STANDARD.encode(mac.finalize().into_bytes())));

    // What was asked while the token was revoked is done under the next.
    world.host.fake().model().bot_token = "CANARY-token".to_owned();
    pull.push(&[("app/main.tf", &root("two"))]).await;
    service.logs("does not accept furrow's credentials").await;
    service.put("cloud", "CANARY-third");
    service.put("url", &format!("{url}/third"));
    service.put("token", &world.host.bot_token());
    pull.apply().await;
    assert_eq!(cloud.log(), ["CANARY-first", "CANARY-third"]);
    until("the new URL hears", async || heard.lock().unwrap().pop().filter(|(path, ..)| path == "third")).await;
    lacks(&(service.log() + &log), &["CANARY", TOKEN]);
}

#[tokio::test]
async fn a_new_variable_or_engine_makes_the_plans_that_used_it_stale_and_a_new_login_does_not() {
    let repo = "[[repo.credentials]]\ndirs = [\"app\"]\nenv = { TF_VAR_tier = \"bronze\", CLOUD_KEY = \"first-key\" }";
    let settings = Settings { server: "engines = { tofu = \"tofu\" }", repo, env: &[] };
    let world = World::start_with(Kind::GitHub, &[], settings).await;
    let source = "variable \"tier\" {}\nresource \"terraform_data\" \"it\" { input = var.tier }";
    let pull = world.open("a", &[("app/main.tf", source), ("net/main.tf", THING)]).await;
    let old = pull.new_id().await;
    let plans_after = async |from: &str, to: &str| {
        world.service.reconfigure(from, to);
        has(&world.service.reload().await, &["reloaded the server file"]);
        pull.ask("furrow why").await;
        world.at_rest().await;
        world.service.rows("SELECT id FROM runs").await.len()
    };
    assert_eq!(plans_after("first-key", "second-key").await, 2);
    assert_eq!(plans_after("bronze", "golden").await, 3);
    has(&pull.ask(&format!("furrow apply {old}")).await, &["is not the current plan"]);
    pull.report_says("golden").await;
    assert_eq!(plans_after("tofu = \"tofu\"", "tofu = \"tofu-1.9.1\"").await, 5);
}

#[tokio::test]
async fn a_reload_does_not_read_a_pipe_again() {
    let settings = Settings { server: "admin_token = { file = \"pipe\" }", ..Settings::default() };
    let world = World::before_first_start(Kind::GitHub, &[], settings).await;
    let pipe = world.service.config_file().with_file_name("pipe");
    rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RWXU).unwrap();
    std::thread::spawn(move || std::fs::write(pipe, TOKEN).unwrap());
    world.restart().await;
    has(&world.service.reload().await, &["reloaded the server file"]);
    assert_eq!(answer(get(&world.service, "/api/v1/runs").bearer_auth(TOKEN)).await.0, 200);
}
