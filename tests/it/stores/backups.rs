//! A backup that is taken and restored as the manual says.

use std::process::Command;

use super::*;
use crate::world::has;

/// Leaves a live preview with a second plan on offer, and stops the service. Returns that plan's id.
async fn in_use<'a>(world: &'a World, cloud: &Cloud) -> (Pull<'a>, String) {
    let pull = world.open("a", &[("app/main.tf", &cloud.resource("web"))]).await;
    pull.apply().await;
    pull.push(&[("app/more.tf", ONE_RESOURCE)]).await;
    let id = pull.new_id().await;
    world.at_rest().await;
    stop(&world.service).await;
    (pull, id)
}

async fn carries_on(world: &World, cloud: &Cloud, pull: &Pull<'_>, id: &str) {
    world.restart().await;
    has(&pull.ask(&format!("furrow apply {id}")).await, &["**Applied**", "1 added"]);
    pull.close().await;
    world.nothing_is_left().await;
    assert_eq!(cloud.log(), ["create/pr-1/web", "destroy/pr-1/web"]);
}

#[tokio::test]
async fn sqlite_is_restored_from_its_files() {
    let (cloud, backup) = (Cloud::start().await, tempfile::tempdir().unwrap());
    let world = World::start_on_sqlite(Kind::GitHub, &[PREVIEW], Settings::default()).await;
    let (pull, id) = in_use(&world, &cloud).await;

    let mut copy = Command::new("sh");
    copy.args(["-c", "cp -a furrow.db* key state \"$0\""]).arg(backup.path()).current_dir(world.service.data_dir());
    assert!(copy.status().unwrap().success());
    world.service.wipe().await;
    std::fs::rename(backup.path(), world.service.data_dir()).unwrap();

    carries_on(&world, &cloud, &pull, &id).await;
}

#[tokio::test]
async fn postgres_is_restored_from_a_dump() {
    let (cloud, world) = (Cloud::start().await, one_of(1, Postgres::shared().await, &[PREVIEW]).await);
    let (pull, id) = in_use(&world, &cloud).await;

    let (server, name) = world.service.database().unwrap();
    let (url, dump) = (server.url(&name), format!("--file={name}.sql"));
    server.run("pg_dump", &[&dump, &url]).await;
    world.service.wipe().await;
    server.run("psql", &[&dump, "--set=ON_ERROR_STOP=1", &url]).await;

    carries_on(&world, &cloud, &pull, &id).await;
}
