//! Stores that earlier releases wrote, in `tests/stores`.
//!
//! Each sample is a `data_dir` with the forge's comments beside it. Pull request 1 has a live
//! preview. Pull request 2 has applied `prod`, holds its lock, and has a second plan on offer.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::*;
use crate::hosts::On;
use crate::world::has;

/// Saved plans name the place of kept state, so a sample is used where it was made.
const HOME: &str = "/tmp/furrow-sample-store";
const PROJECTS: &str = "projects: [{dir: prod}, {dir: app, ephemeral: true, approve_teardown: auto}]";

/// A comment's id, pull request, author and text.
type Said = (u64, u64, String, String);

fn samples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stores")
}

fn tar(args: &[&str], archive: &Path) {
    assert!(Command::new("tar").args(["-C", HOME, "-f"]).arg(archive).args(args).status().unwrap().success());
}

/// A stopped service whose `data_dir` is [`HOME`], which is empty and its own until the file is dropped.
async fn at_home() -> (World, File) {
    let lock = File::create(format!("{HOME}.lock")).unwrap();
    lock.lock().unwrap();
    let world = World::start_on_sqlite(Kind::GitHub, &[("furrow.yaml", PROJECTS)], Settings::default()).await;
    world.service.wipe().await;
    std::fs::remove_dir_all(HOME).ok();
    std::fs::create_dir(HOME).unwrap();
    std::os::unix::fs::symlink(HOME, world.service.data_dir()).unwrap();
    world.service.reconfigure("data_dir = \"data\"", &format!("data_dir = \"{HOME}\""));
    (world, lock)
}

/// `FURROW_RELEASE=path/to/furrow FURROW_SAMPLE=NAME scripts/test --test it freeze -- --ignored`
#[tokio::test]
#[ignore = "it makes a sample, once for each release that changes what is stored"]
async fn freeze_a_sample() {
    let (world, _lock) = at_home().await;
    world.service.use_program(std::env::var("FURROW_RELEASE").unwrap().into());
    world.restart().await;
    world.open("live", &[("app/main.tf", ONE_RESOURCE)]).await.apply().await;
    let offered = world.open("offered", &[("prod/main.tf", ONE_RESOURCE)]).await;
    offered.apply().await;
    offered.push(&[("prod/more.tf", "resource \"terraform_data\" \"more\" {}\n")]).await;
    offered.new_id().await;
    offered.planned().await;
    stop(&world.service).await;
    world.service.execute("PRAGMA wal_checkpoint(TRUNCATE)").await;

    let mut comments: Vec<Said> = Vec::new();
    for pull in [1, 2] {
        let thread = world.host.comments(On::Pull(pull)).await;
        comments.extend(thread.into_iter().map(|said| (said.id, pull, said.author, said.body)));
    }
    std::fs::write(Path::new(HOME).join("comments.json"), serde_json::to_vec(&comments).unwrap()).unwrap();
    std::fs::create_dir_all(samples()).unwrap();
    let archive = samples().join(std::env::var("FURROW_SAMPLE").unwrap() + ".tar.gz");
    tar(&["-cz", "--owner=0", "--group=0", "--numeric-owner", "."], &archive);
}

/// Puts the fake forge as it was, from the sample's mirror and comments.
async fn thaw(world: &World, sample: &Path) {
    tar(&["-xz", "--no-same-owner"], sample);
    let mirror = format!("{HOME}/mirrors/forge/{REPO_ID}.git");
    world.host.fake().model().git.run(&["fetch", "--quiet", &mirror, "+refs/heads/*:refs/heads/*"]);
    // A push makes the fake look at its branches.
    world.host.push("spare", &[]).await;
    for branch in ["live", "offered"] {
        world.host.open_pull(branch, "main").await;
    }
    let comments: Vec<Said> = serde_json::from_slice(&std::fs::read(format!("{HOME}/comments.json")).unwrap()).unwrap();
    let mut model = world.host.fake().model();
    for (id, pull, author, body) in comments {
        model.comment(On::Pull(pull), &author, &body);
        model.comments.last_mut().unwrap().id = id;
        while model.next_id() < id {}
    }
}

#[tokio::test]
async fn the_store_of_every_release_carries_on() {
    let samples: Vec<PathBuf> = samples().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!samples.is_empty());
    for sample in samples {
        let (world, _lock) = at_home().await;
        thaw(&world, &sample).await;
        let pull = async |number, branch| Pull::new(&world, number, branch, world.host.head(number).await);
        let (live, offered) = (pull(1, "live").await, pull(2, "offered").await);
        let id = offered.id().await.unwrap();

        // The release that wrote it may still be serving from it.
        let version = async || world.service.rows("SELECT CAST(version AS TEXT) FROM store").await;
        let (before, older_service) = (version().await, File::create(format!("{HOME}/serve.lock")).unwrap());
        older_service.lock().unwrap();
        world.cli(&["doctor"]).await;
        world.cli(&["envs"]).await;
        assert_eq!(version().await, before);
        older_service.unlock().unwrap();
        world.restart().await;
        has(&world.envs().await, &["app/pr-1", "prod", "live"]);
        let grants = world.service.rows("SELECT source FROM module_grants WHERE module_repo = '*'").await;
        assert!(!grants.is_empty(), "its environments must still get their private modules");

        // Its own pass comes first, and must not free its lock.
        offered.ask("furrow help").await;
        let rival = world.open("rival", &[("prod/main.tf", "resource \"terraform_data\" \"rival\" {}\n")]).await;
        rival.report_says("locked by #2").await;
        // A release may make a plan again, as long as it keeps its id. The first schema summed up inputs otherwise.
        offered.planned().await;
        world.at_rest().await;
        let id = if sample.ends_with("0001-first.tar.gz") { offered.id().await.unwrap() } else { id };
        has(&offered.ask(&format!("furrow apply {id}")).await, &["**Applied**", "1 added"]);
        assert_eq!(offered.replies().await.len(), 3, "{sample:?}");
        // The release did not record which objects the first apply made, so their destruction takes a writer's word.
        offered.close().await;
        has(&offered.report_says("This plan is for reading only").await, &["2 to destroy"]);
        live.close().await;
        has(&live.report_says("### Destroyed").await, &["verified to be empty"]);
        assert_eq!(live.replies().await.len(), 1, "{sample:?}");
        has(&world.audit().await[0], &["user lead apply app: allowed"]);
        world.service.kill();
        std::fs::remove_dir_all(HOME).unwrap();
    }
}
