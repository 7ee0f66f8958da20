//! `furrow doctor --trial`.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::world_with_app;
use crate::hosts::{BOT, Kind, On, Role, remote_refs};
use crate::world::{Settings, World, has, lacks};

on_every_forge!(it_passes_and_leaves_nothing_but_a_closed_pull_request);

/// A project whose deletion would destroy it, and that must not be so much as planned.
const REAL: [(&str, &str); 2] = [("furrow.yaml", "projects: [{dir: prod, on_delete: destroy}]"), ("prod/main.tf", "")];

/// Makes the comments that the doctor asks for. Returns whether it passed, and what it said.
async fn trial(world: &World, writer: Option<&str>) -> (bool, String) {
    world.service.reconfigure("127.0.0.1:0", world.service.url().trim_start_matches("http://"));
    let mut command = Command::from(world.service.command(&["doctor", "--trial", &world.host.repo_path()]));
    command.envs(writer.map(|user| ("WRITER_TOKEN", world.host.token_of(user))));
    let mut doctor = command.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let (mut lines, mut said) = (BufReader::new(doctor.stdout.take().unwrap()).lines(), String::new());
    while let Some(line) = lines.next_line().await.unwrap() {
        if line.starts_with("you ") {
            world.host.say(On::Pull(1), "lead", line.split('`').nth(1).unwrap()).await;
        }
        said += &format!("{line}\n");
    }
    let url = format!("{}/{}.git", world.host.url(), world.host.repo_path());
    lacks(&remote_refs(&url, BOT, &world.host.bot_token()).await.unwrap(), &["furrow-trial"]);
    (doctor.wait().await.unwrap().success(), said)
}

async fn it_passes_and_leaves_nothing_but_a_closed_pull_request(kind: Kind) {
    let world = World::start_on_sqlite(kind, &REAL, Settings::default()).await;
    let (passed, said) = trial(&world, Some("lead")).await;
    has(
        &said,
        &["The trial creates", "webhooks arrive", "has applied it", "the state is empty", "branches are deleted"],
    );
    assert!(passed && !said.contains("you  "), "{said}");
    world.nothing_is_left().await;
    lacks(&world.service.log(), &["project=\"prod\""]);
}

#[tokio::test]
async fn without_a_writers_token_it_asks_for_each_comment() {
    let world = world_with_app(&REAL, Settings::default()).await;
    let hook = format!("{}/webhooks/forge", world.service.url());
    world.host.fake().model().github.app.as_mut().unwrap().hook_url = hook;
    let (passed, said) = trial(&world, None).await;
    assert!(passed && said.matches("comment `furrow").count() == 3, "{said}");
}

#[tokio::test]
async fn a_failure_names_its_cause_and_cleans_up() {
    let settings = Settings { repo: "appliers = [\"dev\"]", ..Settings::default() };
    let world = World::start_on_sqlite(Kind::GitHub, &[], settings).await;
    has(&trial(&world, Some("reader")).await.1, &["FAIL  trial", "is of reader, who cannot write"]);
    let (passed, said) = trial(&world, Some("lead")).await;
    has(
        &said,
        &["was not applied. furrow replied: **Not applied:** you are not one of the `appliers`", "ok    clean-up"],
    );
    assert!(!passed && !world.host.fake().model().pull(1).open);
    world.nothing_is_left().await;

    world.service.reconfigure("{ env = \"FORGE_WEBHOOK_SECRET\" }", "{ env = \"FORGE_TOKEN\" }");
    world.restart().await;
    world.host.hold_webhooks();
    world.host.set_bot_role(Role::Reader).await;
    has(&trial(&world, Some("lead")).await.1, &["not tried; fix what failed first"]);
    world.host.set_bot_role(Role::Writer).await;
    world.host.release_webhooks_newest_first();
    has(&trial(&world, Some("lead")).await.1, &["webhooks arrive with the wrong secret"]);
    world.service.kill();
    has(&trial(&world, Some("lead")).await.1, &["start `furrow serve` there first"]);
}
