//! What stops the start, and what the webhook route turns away.

use http::HeaderMap;

use crate::hosts::{Delivery, Kind, loopback_client};
use crate::world::{World, has};

on_every_forge!(bad_webhooks_get_their_status_and_have_no_effect);

async fn bad_webhooks_get_their_status_and_have_no_effect(kind: Kind) {
    let world = World::start(kind, &[]).await;
    let post = async |forge: &str, headers: HeaderMap, body: &[u8]| {
        let request = loopback_client()
            .post(format!("{}/webhooks/{forge}", world.service.url()))
            .headers(headers)
            .body(body.to_vec());
        request.send().await.unwrap().status().as_u16()
    };
    let signed = |event, body: &[u8]| world.host.signed_delivery(event, body);
    let mut forged = signed(Delivery::Pull, b"other");
    forged.insert("x-gitlab-token", "wrong".parse().unwrap());
    assert_eq!(post("forge", HeaderMap::new(), b"{}").await, 401);
    assert_eq!(post("forge", forged, b"{}").await, 401);
    assert_eq!(post("forge", signed(Delivery::Pull, b"{"), b"{").await, 400);
    assert_eq!(post("nope", signed(Delivery::Pull, b"{}"), b"{}").await, 404);
    assert_eq!(post("forge", signed(Delivery::Uninteresting, b"{}"), b"{}").await, 200);
    let large = [&b"{}"[..], &vec![b' '; 3 << 20]].concat();
    assert_eq!(post("forge", signed(Delivery::Uninteresting, &large), &large).await, 200);
    assert_eq!(world.service.rows("SELECT subject FROM subjects WHERE subject LIKE '%/pull/%'").await, [""; 0]);
}

#[tokio::test]
async fn a_body_over_the_limit_is_refused_before_it_is_sent() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let world = World::start(Kind::GitHub, &[]).await;
    let mut stream = tokio::net::TcpStream::connect(world.service.url().trim_start_matches("http://")).await.unwrap();
    stream.write_all(b"POST /webhooks/forge HTTP/1.1\r\nhost: x\r\ncontent-length: 26214401\r\n\r\n").await.unwrap();
    let mut start = [0; 12];
    stream.read_exact(&mut start).await.unwrap();
    assert_eq!(&start, b"HTTP/1.1 413");
}

#[tokio::test]
async fn a_repository_off_the_allowlist_is_ignored() {
    let world = World::start(Kind::GitHub, &[]).await;
    world.service.wipe().await;
    world.service.reconfigure(&world.host.repo_path(), "others/*");
    world.restart().await;
    let pull = world.open("a", &[("prod/main.tf", "")]).await;
    crate::hosts::until("the webhook arrives", async || {
        world.service.log().contains("off the allowlist").then_some(())
    })
    .await;
    assert_eq!((world.service.rows("SELECT repo FROM repos").await, pull.status("furrow/plan").await), (vec![], None));
}

#[tokio::test]
async fn what_stops_the_start_is_named_with_its_remedy() {
    let world = World::start(Kind::GitHub, &[]).await;
    let refusal = async |command: std::process::Command| {
        let output = tokio::process::Command::from(command).output().await.unwrap();
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stderr).unwrap()
    };
    has(&refusal(world.service.command(&["serve"])).await, &["another furrow is serving from"]);
    has(
        &refusal(world.service.command(&["serve", "--config", "nowhere.toml"])).await,
        &["nowhere.toml: cannot read the file"],
    );

    let only_git = tempfile::tempdir().unwrap();
    let git = std::env::split_paths(&std::env::var_os("PATH").unwrap())
        .map(|dir| dir.join("git"))
        .find(|path| path.exists())
        .unwrap();
    std::os::unix::fs::symlink(git, only_git.path().join("git")).unwrap();
    let mut without_engine = world.service.command(&["serve"]);
    without_engine.env("PATH", only_git.path());
    has(&refusal(without_engine).await, &["the engine `tofu` is not on furrow's PATH"]);

    world.service.reconfigure("workers", "wrokers");
    has(
        &refusal(world.service.command(&["serve"])).await,
        &["furrow.toml, line 3: unknown key `wrokers`; did you mean `workers`?"],
    );
}
