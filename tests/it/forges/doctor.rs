//! `furrow doctor`, and a server that is configured by its environment.

use std::process::Stdio;

use crate::hosts::{Host, Kind, Role, until};
use crate::runs::Scratch;
use crate::world::{Service, Settings, World, behind_tls, has, lacks};

on_every_forge!(the_doctor_names_what_is_missing_and_makes_the_webhook);

async fn doctor(service: &Service, args: &[&str]) -> (bool, String) {
    let output = service.cli(&[&["doctor"], args].concat()).await;
    (output.status.success(), String::from_utf8(output.stdout).unwrap())
}

async fn the_doctor_names_what_is_missing_and_makes_the_webhook(kind: Kind) {
    let world = World::start(kind, &[]).await;
    let service = &world.service;
    service.reconfigure("workers", &format!("public_url = \"{}\"\nworkers", service.url()));
    let (_, said) = doctor(service, &[]).await;
    // Only the newest kernels have all of Landlock.
    let sandbox = if service.log().contains("the sandbox is incomplete") { "warn  sandbox" } else { "ok    sandbox" };
    has(&said, &["ok    config", "OpenTofu v", sandbox, "ok    database", "ok    token", "has all the permissions"]);
    let (passed, said) = doctor(service, &["--fix"]).await;
    has(&said, &["FAIL  webhook", "administrator"]);
    assert!(!passed);

    world.host.set_bot_role(Role::Admin).await;
    has(&doctor(service, &[]).await.1, &["FAIL  webhook", "no webhook points to", "furrow doctor --fix"]);
    assert!(doctor(service, &["--fix", &world.host.repo_path()]).await.0);
    let (passed, said) = doctor(service, &[]).await;
    has(&said, &["ok    webhook", "ok    public_url", "Nothing failed"]);
    lacks(&said, &[&world.host.bot_token(), &world.host.webhook_secret()]);
    assert!(passed);

    world.host.set_bot_role(Role::Reader).await;
    has(&doctor(service, &[]).await.1, &["FAIL  permissions", "cannot set commit statuses; it needs"]);
    has(&doctor(service, &["other/thing"]).await.1, &["no [[repo]] or FURROW_REPOS matches other/thing"]);
}

#[tokio::test]
async fn the_doctor_goes_on_after_a_fault_and_makes_no_store() {
    let host = Host::start(Kind::GitHub, &[]).await;
    let service =
        Service::new(&host, Settings { server: "engines = { old = \"/nowhere/tofu\" }", ..Settings::default() });
    let mut command = service.command(&["doctor"]);
    for (name, _) in host.forge_env().iter().filter(|(_, value)| *value == host.bot_token()) {
        command.env(name, "not-the-token");
    }
    let output = tokio::process::Command::from(command).output().await.unwrap();
    has(
        &String::from_utf8_lossy(&output.stdout),
        &["FAIL  engine", "FAIL  token", "make a new token", "2 checks failed"],
    );
    assert!(!service.data_dir().exists());

    service.reconfigure("workers", "wrokers");
    has(&doctor(&service, &[]).await.1, &["FAIL  config", "did you mean `workers`?"]);
}

#[tokio::test]
async fn variables_alone_configure_a_forge() {
    let host = Host::start(Kind::Gitea, &[]).await;
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("token"), host.bot_token() + "\r\n").unwrap();
    let serve = |more: &[(&str, &str)]| {
        let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_furrow"));
        command.arg("serve").current_dir(dir.path()).kill_on_drop(true).stdin(Stdio::null());
        command.envs([("FURROW_FORGE", " Gitea"), ("FURROW_DATA_DIR", "data"), ("FURROW_TOKEN_FILE", "token")]);
        command.envs([("FURROW_LISTEN", "127.0.0.1:0"), ("FURROW_APPLY", "False"), ("FURROW_ADMIN_TOKEN", "")]);
        command.env("FURROW_REPOS", format!("other/*, {}", host.repo_path())).env("FURROW_FORGE_URL", host.url());
        command
            .env("FURROW_WEBHOOK_SECRET", host.webhook_secret())
            .env("NO_PROXY", "127.0.0.1")
            .envs(more.iter().copied());
        command
    };
    for (variable, complaint) in [
        (("FURROW_REPOS", ""), "FURROW_REPOS is not set; set it to"),
        (("FURROW_REPOS", "*"), "`*` in FURROW_REPOS cannot match any repository"),
        (("FURROW_REPOS", "gitea/acme/*"), "`gitea/acme/*` in FURROW_REPOS cannot match any repository"),
        (("FURROW_REQUIRES", "approved"), "FURROW_REQUIRES is not a setting; did you mean FURROW_REQUIRE?"),
        (("FURROW_POLICIES", "policy"), "only a server file can set `policies`"),
        (("FURROW_PLAN_TIMEOUT", "5m"), "only a server file can set `plan_timeout`"),
        (("FURROW_REQUIRE", "aproved"), "FURROW_REQUIRE: unknown value `aproved`; did you mean `approved`?"),
        (("FURROW_PUBLIC_URL", "x\"\nsandbox = \"off"), "FURROW_PUBLIC_URL: expected a URL"),
    ] {
        has(&String::from_utf8_lossy(&serve(&[variable]).output().await.unwrap().stderr), &[complaint]);
    }

    let log = dir.path().join("log");
    let not_settings =
        [("FURROW_SERVICE_HOST", "10.0.0.1"), ("FURROW_PORT", "tcp://10.0.0.1:80"), ("FURROW_LOG", "info")];
    let _furrow = serve(&not_settings).stderr(std::fs::File::create(&log).unwrap()).spawn().unwrap();
    let url = until("furrow listens", async || {
        Some(std::fs::read_to_string(&log).unwrap().split_once("listening on ")?.1.split_once('\n')?.0.to_owned())
    })
    .await;
    host.deliver_to(&format!("{url}/webhooks/gitea"));
    let head = host.push("a", &[("prod/main.tf", "")]).await;
    host.open_pull("a", "main").await;
    until("a plan", async || host.status(&head, "furrow/plan").await.filter(|(state, _)| state == "success")).await;
    assert_eq!(host.status(&head, "furrow/apply").await, None);
}

#[tokio::test]
async fn a_token_that_is_about_to_expire_is_warned_of() {
    let day = |days: u64| {
        (jiff::Timestamp::now() + std::time::Duration::from_secs(days * 86_400)).to_string()[..10].to_owned()
    };
    for (kind, time) in [(Kind::GitHub, " 08:00:00 UTC"), (Kind::GitHub, " 08:00:00 +0100"), (Kind::GitLab, "")] {
        let host = Host::start(kind, &[]).await;
        let service = Service::new(&host, Settings::default());
        for (day, expected) in [(day(9), "warn  token        that of `forge` expires on"), (day(90), "is valid until")]
        {
            host.fake().model().token_expiry = Some(format!("{day}{time}"));
            has(&doctor(&service, &[]).await.1, &[&format!("{expected} {day}")]);
        }
    }
}

#[tokio::test]
async fn one_file_of_certificates_serves_the_api_git_and_the_engine() {
    let (scratch, cloud) = (Scratch::new(), crate::world::Cloud::start().await);
    let [forge_ca, cloud_ca] = ["forge.pem", "cloud.pem"].map(|name| scratch.path(name));
    let both = scratch.path("both.pem");
    let settings = Settings { env: &[("SSL_CERT_FILE", &both)], ..Settings::default() };
    let world = World::before_first_start(Kind::GitHub, &[], settings).await;
    world.service.reconfigure(&world.host.url(), &behind_tls(&world.host.url(), &forge_ca).await);
    let state = format!("{}/state/app", behind_tls(&cloud.state_url("app"), &cloud_ca).await);
    std::fs::copy(&cloud_ca, &both).unwrap();
    has(&doctor(&world.service, &[]).await.1, &["FAIL  token", "put a private CA in SSL_CERT_FILE"]);

    std::fs::write(&both, [forge_ca, cloud_ca].map(|file| std::fs::read_to_string(file).unwrap()).concat()).unwrap();
    has(&doctor(&world.service, &[]).await.1, &["ok    fetch", "Nothing failed"]);
    world.restart().await;
    let main = format!("terraform {{\n backend \"http\" {{\n address = {state:?}\n }}\n}}\n{}", cloud.resource("web"));
    world.open("a", &[("app/main.tf", &main)]).await.apply().await;

    // Only git itself gets this far.
    world.host.fail_next("POST", "/git-upload-pack", crate::hosts::Fault::Before(403), 1);
    has(&doctor(&world.service, &[]).await.1, &["has all the permissions", "FAIL  fetch"]);
}
