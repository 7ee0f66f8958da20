//! What is old goes, and what a promise rests on stays.

use super::*;
use crate::world::has;

#[tokio::test]
async fn a_year_later_only_what_is_still_needed_is_left() {
    let projects = "projects: [{dir: prod}, {dir: app, ephemeral: true}]";
    let (cloud, world) = (Cloud::start().await, World::start(Kind::GitHub, &[("furrow.yaml", projects)]).await);
    let service = &world.service;
    world.deploy("merged", &[("prod/main.tf", &cloud.resource("web"))]).await;
    // Large, and random, so that it takes room in the store.
    let filler: String = (0..20_000_u32).map(|line| format!("# {:x}\n", line.wrapping_mul(2_654_435_761))).collect();
    let closed = world.open("closed", &[("prod/more.tf", &(cloud.resource("more") + &filler))]).await;
    closed.planned().await;
    closed.ask("furrow help").await;
    closed.close().await;
    let ending = world.open("ending", &[("app/main.tf", &cloud.resource("app"))]).await;
    ending.apply().await;
    ending.close().await;
    let teardown = ending.new_id().await;
    world.at_rest().await;
    stop(service).await;

    let (audit, environments) = (world.audit().await, service.rows("SELECT address FROM environments").await.len());
    let bytes = match service.database() {
        Some(_) => "SELECT CAST(SUM(length(data)) AS TEXT) FROM blobs",
        None => "SELECT CAST(page_count * page_size AS TEXT) FROM pragma_page_count, pragma_page_size",
    };
    let size = async || service.rows(bytes).await[0].parse::<u64>().unwrap();
    let before = size().await;
    let stray = service.data_dir().join("mirrors/forge/99.git");
    std::fs::create_dir_all(&stray).unwrap();
    for (table, column) in [("subjects", "passed_at"), ("runs", "created_at"), ("blobs", "keep_until")] {
        service.execute(&format!("UPDATE {table} SET {column} = {column} - 31622400000")).await;
    }
    // The sweep would otherwise visit them all, as having changed a moment ago.
    service.execute("UPDATE repos SET swept_at = swept_at + 120000").await;
    world.restart().await;
    until("the room is given back", async || (size().await + 80_000 < before).then_some(())).await;
    let logs = "SELECT id FROM blobs WHERE id LIKE 'log/%'
        EXCEPT SELECT 'log/' || id FROM runs WHERE plan IS NOT NULL OR id IN (SELECT plan FROM runs)";
    assert_eq!(service.rows(logs).await, NOTHING);
    assert_eq!(service.rows("SELECT id FROM runs WHERE subject NOT LIKE '%/pull/3'").await, NOTHING);
    assert!(!stray.exists() && stray.parent().unwrap().read_dir().unwrap().count() == 1);
    assert_eq!(
        (world.audit().await, service.rows("SELECT address FROM environments").await.len()),
        (audit, environments)
    );

    // No old command is obeyed again, and both environments can still be destroyed.
    world.host.reopen(closed.number).await;
    has_row(service, "SELECT id FROM runs WHERE subject LIKE '%/pull/2' AND status = 'finished'").await;
    world.at_rest().await;
    assert_eq!(service.rows("SELECT key FROM messages WHERE subject LIKE '%/pull/2'").await, NOTHING);
    has(&ending.ask(&format!("furrow apply {teardown}")).await, &["**Applied**"]);
    assert!(world.cli(&["envs", "destroy", "prod", "--yes"]).await.status.success());
    assert_eq!(cloud.log()[2..], ["destroy/pr-3/app", "destroy/default/web"]);
}
