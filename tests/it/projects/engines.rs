//! Which version of the engine a project gets, and where it comes from.

use super::mirror::Mirror;
use super::resource;
use crate::hosts::Kind;
use crate::world::{Cloud, Settings, World, has, lacks};

fn requiring(constraint: &str) -> String {
    format!("terraform {{\n  required_version = \"{constraint}\"\n}}\n") + &resource("one", "1")
}

#[tokio::test]
async fn the_entry_then_a_version_file_then_required_version_picks_among_the_servers_engines() {
    let file = "projects:\n- {dir: 'pinned/named', engine: tofu-1.9.1}\n- {dir: '**'}\n";
    let settings = Settings { server: "engines = { old = \"tofu-1.9.1\" }", ..Settings::default() };
    let world = World::start_with(Kind::GitHub, &[("furrow.yaml", file)], settings).await;
    let files = [
        ("pinned/.tool-versions", "nodejs 22.1.0\nterraform 1\n"),
        ("pinned/named/main.tf", &requiring(">= 1.5")),
        ("pinned/by-file/main.tf", &requiring(">= 1.5")),
        ("required/main.tf", "module \"m\" {\n  source = \"../modules/m\"\n}\n"),
        ("modules/m/main.tf", &requiring("~> 1.9.0")),
        ("usual/main.tf", &requiring(">= 1.5")),
        ("missing/main.tf", &requiring("1.7.3")),
        ("ancient/main.tf", &requiring("~> 0.13")),
    ];
    let report = world.open("all", &files).await.planned().await;
    let count = |text: &str| report.matches(text).count();
    assert_eq!(
        (count("runs on OpenTofu 1.9.1"), count("runs on Terraform 1."), count("runs on")),
        (2, 1, 3),
        "{report}"
    );
    has(
        &report,
        &["no OpenTofu 1.7.3, and its downloads are turned off", "Terraform `~> 0.13`, and furrow needs 1.4.0"],
    );
}

#[tokio::test]
async fn a_missing_version_is_downloaded_once_and_only_if_it_is_signed() {
    let mirror = Mirror::start().await;
    let key = mirror.trusted_key();
    let archive = mirror.publish("1.9.1", "tofu-1.9.1", &key);
    mirror.publish("1.8.0", "tofu-1.9.1", &Mirror::other_key());
    let tampered = mirror.publish("1.8.1", "tofu-1.9.1", &key);
    mirror.files.lock().unwrap().get_mut(&tampered).unwrap().push(0);
    let index = r#"{"versions": [{"id": "1.9.2-rc1"}, {"id": "1.9.1"}, {"id": "1.8.1"}, {"id": "1.8.0"}]}"#;
    mirror.files.lock().unwrap().insert("/api.json".into(), index.into());
    let world = World::start_with(
        Kind::GitHub,
        &[("README.md", "")],
        Settings { server: &mirror.settings(), ..Settings::default() },
    )
    .await;

    let root = resource("one", "1");
    let files = [("a/main.tf", &requiring("~> 1.9.0")[..]), ("b/main.tf", &root), ("b/.opentofu-version", "1.9.1\r\n")];
    let pull = world.open("good", &files).await;
    has(&pull.planned().await, &["For each project: This project runs on OpenTofu 1.9.1."]);
    has(&pull.apply().await, &["Applied"]);
    assert_eq!(mirror.requests.lock().unwrap().iter().filter(|path| **path == archive).count(), 1);

    let bad = [
        ("1.8.0", "the signature does not match"),
        ("1.8.1", "does not match its signed checksum"),
        ("1.8.99", "there is no such release"),
        ("7.7", "no release of OpenTofu meets `~> 7.7.0`"),
        ("http://127.0.0.1:9/tofu.zip", "is not a released version"),
    ];
    let paths = Vec::from_iter(
        (0..bad.len()).map(|number| [format!("{number}/main.tf"), format!("{number}/.opentofu-version")]),
    );
    let files =
        paths.iter().zip(bad).flat_map(|([main, pin], (version, _))| [(&main[..], &root[..]), (&pin[..], version)]);
    let report = world.open("bad", &Vec::from_iter(files)).await.report_says("Plan failed").await;
    has(&report, &bad.map(|(_, said)| said));
    lacks(&report, &["terraform_data"]);
    let installed = world.service.data_dir().join("engines/downloads").read_dir().unwrap().flatten();
    assert_eq!(Vec::from_iter(installed.filter(|it| it.path().is_dir()).map(|it| it.file_name())), ["tofu-1.9.1"]);
}

#[tokio::test]
async fn a_plan_is_applied_by_its_own_version_after_an_upgrade() {
    let (cloud, dir) = (Cloud::start().await, tempfile::tempdir().unwrap());
    let engine = dir.path().join("tofu");
    let install = |name: &str| std::fs::copy(which::which(name).unwrap(), &engine).unwrap();
    install("tofu-1.9.1");
    let server = format!("engines = {{ tofu = {engine:?} }}");
    let world =
        World::start_with(Kind::GitHub, &[("README.md", "")], Settings { server: &server, ..Settings::default() })
            .await;
    let pull = world.open("app", &[("app/main.tf", &(cloud.backend("app") + &cloud.resource("app")))]).await;
    pull.planned().await;
    let id = pull.id().await.unwrap();

    world.at_rest().await;
    install("tofu");
    world.restart().await;
    has(&pull.ask(&format!("furrow apply {id}")).await, &["Applied"]);
    has(&String::from_utf8_lossy(&cloud.lock().states["app"]).replace(' ', ""), &["\"terraform_version\":\"1.9.1\""]);
}
