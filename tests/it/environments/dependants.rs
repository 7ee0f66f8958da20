//! What depends on an environment goes before it.

use super::*;
use crate::world::has;

pub const UP_AND_DOWN: [&str; 4] = ["create/pr-1/db", "create/pr-1/web", "destroy/pr-1/web", "destroy/pr-1/db"];

/// `web` depends on `db`, whose name would put it first.
pub async fn two_projects(keys: &str) -> World {
    let entry = |name: &str, more: &str| format!("- {{name: {name}, dir: {name}, ephemeral: true, {keys}{more}}}\n");
    world_with(&format!("projects:\n{}{}", entry("db", ""), entry("web", ", depends_on: [db]"))).await
}

pub async fn both_live<'a>(world: &'a World, cloud: &Cloud) -> Pull<'a> {
    let files = [("db/main.tf", &*cloud.resource("db")), ("web/main.tf", &*cloud.resource("web"))];
    let pull = world.open("feature", &files).await;
    cloud.sees("create/pr-1/web").await;
    world.at_rest().await;
    pull
}

#[tokio::test]
async fn a_teardown_says_what_blocks_it_and_goes_on_by_itself() {
    let (cloud, world) = (Cloud::start().await, two_projects(AUTO).await);
    let pull = both_live(&world, &cloud).await;
    cloud.hold(true);
    pull.close().await;
    cloud.sees("destroy/pr-1/web").await;
    pull.report_says("blocked by `web/pr-1`").await;
    world.envs_show("its dependants: web/pr-1").await;
    has(&pull.ask("furrow forget").await, &["Not forgotten", "`-p NAME`"]);
    cloud.hold(false);
    world.nothing_is_left().await;
    assert_eq!(cloud.log(), UP_AND_DOWN);
}

#[tokio::test]
async fn parking_waits_for_dependants_and_waking_for_what_they_need() {
    let (cloud, world) = (Cloud::start().await, two_projects(GUARDED).await);
    let pull = both_live(&world, &cloud).await;
    answer(&pull, "furrow destroy -p db", "blocked by `web/pr-1`").await;
    approve(&pull, &answer(&pull, "furrow destroy -p web", "destroy plan").await).await;
    assert_eq!(cloud.log(), UP_AND_DOWN[..3]);
    approve(&pull, &pull.is_told("Project `db` is waiting to be destroyed").await).await;
    assert_eq!(cloud.log(), UP_AND_DOWN);

    answer(&pull, "furrow up -p web", "`web`").await;
    has(&pull.report().await.unwrap(), &["`web` depends on `db`"]);
    assert_eq!(cloud.log(), UP_AND_DOWN);
    answer(&pull, "furrow up -p db", "`db`: applied").await;
    assert_eq!(cloud.log()[4..], UP_AND_DOWN[..2]);
}
